# @summary Sets a key for mco and each muster::user.
#
# @example
#   muster::client::setting { 'default_batch_size':
#     value => '10%',
#   }
#
# @param value The value.
# @param setting The key.
# @param order Of several values for one key, that with the highest order wins.
define muster::client::setting (
  Muster::Value $value,
  Muster::Name $setting = $title,
  Muster::Order $order = 30,
) {
  muster_fragment { "muster::client::setting ${title}":
    configs  => 'client',
    order    => $order,
    settings => { $setting => $value },
  }
}
