# @summary Sets a key for the node, mco and each muster::user.
#
# @example
#   muster::common::setting { 'plugin.nats.randomize':
#     value => false,
#   }
#
# @param value The value.
# @param setting The key.
# @param order Of several values for one key, that with the highest order wins.
define muster::common::setting (
  Muster::Value $value,
  Muster::Name $setting = $title,
  Muster::Order $order = 10,
) {
  muster_fragment { "muster::common::setting ${title}":
    configs  => ['server', 'client'],
    order    => $order,
    settings => { $setting => $value },
  }
}
