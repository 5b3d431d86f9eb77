# @summary Adds a rule to a muster::actionpolicy. The first rule that matches a call decides it.
#
# @example
#   muster::actionpolicy::rule { 'nobody stops a database':
#     agent       => 'service',
#     action      => 'deny',
#     actions     => 'stop restart',
#     fact_filter => 'role=db',
#     order       => 10,
#   }
#
# @param agent The title of the muster::actionpolicy.
# @param action `allow`, `deny`, or a form such as `allow with 1 of sre`.
# @param callerid The callers, groups or patterns, between spaces.
# @param actions The actions, between spaces.
# @param fact_filter The facts or inputs that must hold.
# @param classes The classes that the node must have.
# @param order Rules are written from the lowest order up. Within one order, `deny` comes first and plain `allow` last.
define muster::actionpolicy::rule (
  Muster::Name $agent,
  Muster::Decision $action = 'allow',
  Muster::Field $callerid = '*',
  Muster::Field $actions = '*',
  Muster::Field $fact_filter = '*',
  Muster::Field $classes = '*',
  Muster::Order $order = 50,
) {
  include muster

  if $muster::server and $muster::policy_owner == 'bundles' {
    fail("muster: bundles own this node's policies; put the rule '${title}' in the bundle, or set policy_owner => 'puppet'")
  }

  $rule = { 'action' => $action, 'callers' => $callerid, 'actions' => $actions, 'facts' => $fact_filter, 'classes' => $classes }

  muster_fragment { "muster::actionpolicy::rule ${title}":
    configs => 'server',
    order   => $order,
    agent   => $agent,
    rules   => muster::policy_line($rule),
  }
}
