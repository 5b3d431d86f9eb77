# @summary Gives an agent a policy. The title is the agent, or `default`, `secrets` or `kill`.
#
# @example
#   muster::actionpolicy { 'service':
#     policies => [{ 'action' => 'allow', 'callers' => 'cert=bob', 'actions' => 'status' }],
#   }
#
# @param default What the policy decides if no rule matches. Without it, the class's `policy_default`.
# @param policies Rules as hashes. They keep their order, and count as one rule of order 100.
define muster::actionpolicy (
  Optional[Enum['allow', 'deny']] $default = undef,
  Array[Muster::Policy] $policies = [],
) {
  include muster

  $agent = assert_type(Muster::Name, $title)
  if $muster::server and $muster::policy_owner == 'bundles' {
    fail("muster: bundles own this node's policies; put ${agent}.policy in the bundle, or set policy_owner => 'puppet'")
  }

  # These two files judge secrets and kills, so what a site allows for actions must not reach them.
  $judges_actions = !($agent in ['secrets', 'kill'])

  muster_fragment { "muster::actionpolicy ${agent}":
    configs        => 'server',
    order          => 100,
    agent          => $agent,
    policy_default => $default.lest || { if $judges_actions { $muster::policy_default } else { 'deny' } },
    rules          => $policies.map |$rule| { muster::policy_line($rule) },
  }

  if $judges_actions {
    muster_fragment { "muster::site_policies for ${agent}":
      configs => 'server',
      order   => 1000,
      agent   => $agent,
      rules   => $muster::site_policies.map |$rule| { muster::policy_line($rule) },
    }
  }

  if $agent == 'default' {
    muster_fragment { 'muster::actionpolicy default, setting':
      configs  => 'server',
      settings => { 'plugin.actionpolicy.enable_default' => true },
    }
  }
}
