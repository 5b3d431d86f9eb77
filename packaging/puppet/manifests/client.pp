# @summary Installs and configures mco.
# @api private
class muster::client {
  $dir = $muster::confdir::path

  if $muster::manage_packages {
    muster::package { 'client':
      package => $muster::client_package,
      version => $muster::version,
    }
  }

  # Operators may not be able to read Puppet's ssldir, so they get copies.
  $sources = if $muster::puppet_certificates {
    Hash({
        'plugin.x509.node_ca'   => ['ca.pem', $facts['muster_puppet']['ca']],
        'plugin.x509.caller_ca' => ['ca.pem', $facts['muster_puppet']['ca']],
        'plugin.x509.crl'       => ['crl.pem', $facts['muster_puppet']['crl']],
    })
  } else {
    Hash({
        'plugin.x509.node_ca'      => ['node-ca.pem', $muster::node_ca],
        'plugin.x509.caller_ca'    => ['caller-ca.pem', $muster::caller_ca],
        'plugin.ssl_server_public' => ['server.pem', if $muster::securityprovider == 'ssl' { $muster::ssl_server_public }],
    })
  }

  muster_fragment { "class muster, mco's trust":
    configs => 'client',
    *       => muster::credential_files('credentials/client', $sources),
  }

  $joined = $muster::server and $muster::join_token =~ NotUndef
  muster_fragment { 'class muster, mco':
    configs  => 'client',
    settings => muster::secret_store_settings($muster::client_secret_stores) + {
      'plugin.x509.node_ca'   => if $joined { "${dir}/ca/node-ca.pem" },
      'plugin.x509.caller_ca' => if $joined { "${dir}/ca/caller-ca.pem" },
    },
  }

  muster_fragment { 'muster::client_config':
    configs  => 'client',
    order    => 2,
    settings => $muster::client_config,
  }

  $check = ["${muster::bindir}/mco", 'config', 'show']

  muster_config { 'client':
    collects    => ['client', 'shared certificate'],
    dir         => $dir,
    main        => 'client.cfg',
    owner       => 'root',
    group       => $muster::client_group,
    secret_mode => '0640',
    public      => true,
    purge       => 'credentials/client/*',
    check       => $check,
  }
}
