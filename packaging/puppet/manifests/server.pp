# @summary Installs, configures and runs the node.
# @api private
class muster::server {
  $dir = $muster::confdir::path
  $mcod = "${muster::bindir}/mcod"

  if $muster::manage_packages {
    muster::package { 'server':
      package => $muster::server_package,
      version => $muster::version,
    }
  }

  contain muster::server::credential
  contain muster::server::facts
  contain muster::server::policies

  muster_fragment { 'class muster, node':
    configs  => 'server',
    settings => muster::secret_store_settings($muster::secret_stores) + {
      'loglevel'                => $muster::server_loglevel,
      'logfile'                 => $muster::server_logfile,
      'logger_type'             => $muster::server_logger_type,
      'rpcaudit'                => $muster::rpcaudit,
      'plugin.rpcaudit.logfile' => $muster::rpcauditlogfile,
      'plugin.rpcaudit.group'   => $muster::rpcaudit_group,
    },
  }

  muster_fragment { 'muster::server_config':
    configs  => 'server',
    order    => 2,
    settings => $muster::server_config,
  }

  # The file that mcod join leaves in server.cfg.d would override the brokers and the keys.
  $purge = ['credentials/server/*', 'server.cfg.d/00-join.cfg']
  $policies = $muster::policy_owner ? { 'puppet' => ['policies/*'], 'bundles' => [] }

  muster_config { 'server':
    collects    => 'server',
    dir         => $dir,
    main        => 'server.cfg',
    owner       => 'root',
    group       => 'root',
    secret_mode => '0600',
    directories => $muster::server::credential::directories,
    purge       => $purge + $policies,
    purge_own   => ['plugin.d/*.cfg', 'policies/*'],
    check       => [$mcod, '--check'],
    daemon      => $muster::manage_service,
  }

  if $muster::manage_service {
    muster::service { 'server':
      ensure => $muster::service_ensure,
      unit   => $muster::service_name,
      enable => $muster::service_enable,
    }
  }
}
