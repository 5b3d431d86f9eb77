# @summary Sets a key for one muster::user.
#
# @example
#   muster::user::setting { 'no colour for alice':
#     username => 'alice',
#     setting  => 'color',
#     value    => false,
#   }
#
# @param username The user's account.
# @param setting The key.
# @param value The value.
# @param order Of several values for one key, that with the highest order wins.
define muster::user::setting (
  String[1] $username,
  Muster::Name $setting,
  Muster::Value $value,
  Muster::Order $order = 70,
) {
  muster_fragment { "muster::user::setting ${title}":
    configs  => "user ${username}",
    order    => $order,
    settings => { $setting => $value },
    before   => Muster_config["user ${username}"],
  }
}
