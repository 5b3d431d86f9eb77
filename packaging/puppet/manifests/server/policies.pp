# @summary Gives the node's policies to their one owner, and declares those of the class's parameters.
# @api private
class muster::server::policies {
  $bundles = $muster::policy_owner == 'bundles'

  muster_fragment { 'muster::policy_owner':
    configs  => 'server',
    settings => { 'bundle.enabled' => $bundles },
    fixed_by => 'the parameter policy_owner',
  }

  # The policies of a token and of the first bundle rely on default.policy.
  muster_fragment { 'class muster, policies':
    configs  => 'server',
    settings => {
      'plugin.actionpolicy.allow_unconfigured' => $muster::allowunconfigured in [true, '1'],
      'plugin.actionpolicy.enable_default'     => if $bundles { true },
    },
  }

  $rpcutil = $muster::rpcutil_policies + $muster::policies['rpcutil'].lest || { [] }
  $implied = {
    'default' => if !$muster::site_policies.empty or $muster::policy_default == 'allow' { [] },
    'rpcutil' => unless $rpcutil.empty { $rpcutil },
  }.filter |$_agent, $rules| { $rules =~ NotUndef }

  ($implied + ($muster::policies - ($implied.keys - 'default'))).each |$agent, $rules| {
    muster::actionpolicy { $agent:
      policies => $rules,
    }
  }

  unless $muster::policy_groups.empty {
    if $bundles {
      fail("muster: bundles own this node's policies; put policy_groups in the bundle, or set policy_owner => 'puppet'")
    }
    $groups = $muster::policy_groups.map |$group, $members| { ([$group] + $members).join(' ') }
    $header = "# Written by Puppet's muster module, which undoes any change."
    muster_fragment { 'muster::policy_groups':
      configs => 'server',
      files   => { 'policies/groups' => { 'content' => ([$header] + $groups + ['']).join("\n"), 'secret' => true } },
    }
  }

  unless $muster::bundle_pushers.empty {
    unless $bundles {
      fail("muster: bundle_pushers needs policy_owner => 'bundles'")
    }
    muster_fragment { 'muster::bundle_pushers':
      configs        => 'server',
      agent          => 'bundle',
      policy_default => 'deny',
      rules          => muster::policy_line({ 'action' => 'allow', 'callers' => $muster::bundle_pushers.join(' '), 'actions' => '*' }),
    }
  }
}
