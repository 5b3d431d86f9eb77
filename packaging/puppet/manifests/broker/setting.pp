# @summary Sets a key for the broker.
#
# @example
#   muster::broker::setting { 'broker.forget_after':
#     value => '7d',
#   }
#
# @param value The value.
# @param setting The key.
# @param order Of several values for one key, that with the highest order wins.
define muster::broker::setting (
  Muster::Value $value,
  Muster::Name $setting = $title,
  Muster::Order $order = 30,
) {
  muster_fragment { "muster::broker::setting ${title}":
    configs  => 'broker',
    order    => $order,
    settings => { $setting => $value },
  }
}
