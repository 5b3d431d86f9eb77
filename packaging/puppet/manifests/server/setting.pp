# @summary Sets a key for the node.
#
# @example
#   muster::server::setting { 'soft_shutdown':
#     value => true,
#   }
#
# @param value The value.
# @param setting The key.
# @param order Of several values for one key, that with the highest order wins.
define muster::server::setting (
  Muster::Value $value,
  Muster::Name $setting = $title,
  Muster::Order $order = 30,
) {
  muster_fragment { "muster::server::setting ${title}":
    configs  => 'server',
    order    => $order,
    settings => { $setting => $value },
  }
}
