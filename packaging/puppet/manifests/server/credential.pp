# @summary Gives the node the keys that it signs with, and those that it checks callers against.
# @api private
class muster::server::credential {
  $dir = $muster::confdir::path
  $folder = 'credentials/server'

  $learned_keys = $muster::sshkey_server_publickey_dir.lest || {
    if $muster::sshkey_server_learn_public_keys { "${dir}/sshkey_pubkeys" }
  }
  $directories = if $muster::securityprovider == 'sshkey' and $learned_keys { [$learned_keys] } else { [] }

  if $muster::join_token {
    muster_enrolment { 'server':
      command     => ["${muster::bindir}/mcod", 'join', '-', '--dir', $dir, '--identity', $muster::identity],
      input       => $muster::join_token,
      certificate => "${dir}/node/node.pem",
      key         => "${dir}/node/node.key",
      common_name => $muster::identity,
      note        => if $muster::manage_service { "${dir}/.server.cfg.restart" },
      require     => File[$dir],
      before      => Muster_config['server'],
    }
    $fragment = {
      'settings' => {
        'plugin.x509.cert'      => 'node/node.pem',
        'plugin.x509.key'       => 'node/node.key',
        'plugin.x509.node_ca'   => 'ca/node-ca.pem',
        'plugin.x509.caller_ca' => 'ca/caller-ca.pem',
        'plugin.x509.renew'     => true,
      },
    }
  } elsif $muster::puppet_certificates {
    # The node reads Puppet's own files, so it sees a new certificate or CRL at once.
    $puppet = $facts['muster_puppet']
    $fragment = {
      'settings' => {
        'plugin.x509.cert'      => $puppet['cert'],
        'plugin.x509.key'       => $puppet['key'],
        'plugin.x509.node_ca'   => $puppet['ca'],
        'plugin.x509.caller_ca' => $puppet['ca'],
        'plugin.x509.crl'       => $puppet['crl'],
      },
    }
  } elsif $muster::securityprovider == 'x509' {
    $fragment = muster::credential_files($folder, {
        'plugin.x509.cert'      => ['node.pem', $muster::node_cert],
        'plugin.x509.key'       => ['node.key', $muster::node_key],
        'plugin.x509.node_ca'   => ['node-ca.pem', $muster::node_ca],
        'plugin.x509.caller_ca' => ['caller-ca.pem', $muster::caller_ca],
    })
  } elsif $muster::securityprovider == 'sshkey' {
    $fragment = {
      'settings' => {
        'plugin.sshkey.server.private_key'           => $muster::sshkey_server_private_key,
        'plugin.sshkey.server.authorized_keys'       => $muster::sshkey_server_authorized_keys,
        'plugin.sshkey.server.publickey_dir'         => $learned_keys,
        'plugin.sshkey.server.learn_public_keys'     => $muster::sshkey_server_learn_public_keys,
        'plugin.sshkey.server.overwrite_stored_keys' => $muster::sshkey_server_overwrite_stored_keys,
        'plugin.sshkey.server.send_key'              => $muster::sshkey_server_send_key != false,
      },
    }
  } elsif $muster::securityprovider == 'ssl' {
    file { $muster::ssl_client_certs_dir:
      ensure  => directory,
      source  => $muster::ssl_client_certs,
      owner   => 'root',
      group   => 'root',
      mode    => '0644',
      recurse => true,
      purge   => true,
      before  => Muster_config['server'],
    }
    $keys = muster::credential_files($folder, {
        'plugin.ssl_server_public'  => ['server.pem', $muster::ssl_server_public],
        'plugin.ssl_server_private' => ['server.key', $muster::ssl_server_private],
    })
    $fragment = $keys + { 'settings' => $keys['settings'] + { 'plugin.ssl_client_cert_dir' => $muster::ssl_client_certs_dir } }
  } else {
    $fragment = {}
  }

  muster_fragment { "class muster, the node's credential":
    configs => 'server',
    *       => $fragment,
  }
}
