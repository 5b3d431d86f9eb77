# @summary Gives the node and mco the settings that they share.
# @api private
class muster::common {
  muster_fragment { 'class muster':
    configs  => ['server', 'client'],
    settings => {
      'identity'            => $muster::identity,
      'collectives'         => $muster::collectives,
      'main_collective'     => $muster::main_collective,
      'securityprovider'    => $muster::securityprovider,
      'plugin.psk'          => if $muster::securityprovider == 'psk' { $muster::psk },
      'plugin.x509.callers' => unless $muster::callers.empty { $muster::callers },
    },
    repeated => { 'libdir' => $muster::core_libdir },
  }

  muster_fragment { 'muster::common_config':
    configs  => ['server', 'client'],
    order    => 1,
    settings => $muster::common_config,
  }

  contain muster::connector

  file { $muster::site_libdir:
    ensure  => directory,
    owner   => 'root',
    group   => 'root',
    mode    => '0755',
    recurse => true,
    purge   => true,
    force   => true,
  }
}
