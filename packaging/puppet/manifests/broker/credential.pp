# @summary Gives the broker its certificate, and the CAs and logins that it admits.
# @api private
class muster::broker::credential {
  $dir = $muster::confdir::path
  $folder = 'credentials/broker'

  $own_files = {
    'broker.tls.cert'    => ['broker.pem', $muster::broker::tls_cert],
    'broker.tls.key'     => ['broker.key', $muster::broker::tls_key],
    'broker.node_ca'     => ['node-ca.pem', $muster::broker::node_ca],
    'broker.node_ca_key' => ['node-ca.key', $muster::broker::node_ca_key],
    'broker.caller_ca'   => ['caller-ca.pem', $muster::broker::caller_ca],
  }
  $given = {
    'setup'               => $muster::broker::setup =~ NotUndef,
    'puppet_certificates' => $muster::broker::puppet_certificates,
    'files of your own'   => $own_files.any |$_setting, $file| { $file[1] =~ NotUndef },
  }.filter |$_name, $set| { $set }.keys

  if $given.length > 1 {
    fail("muster::broker: give one credential, not ${given.join(' and ')}")
  }
  $takes_certificates = $muster::broker::setup or $muster::broker::puppet_certificates or $muster::broker::node_ca
  if !$takes_certificates and $muster::broker::logins.empty and !$muster::broker::middleware_password {
    fail('muster::broker: give a credential: setup, puppet_certificates, node_ca and caller_ca, logins or middleware_password')
  }

  if $muster::broker::setup {
    if $muster::broker::admins.empty {
      fail('muster::broker: setup needs admins, such as the --operator of mco init; nobody else can issue tokens')
    }
    muster_enrolment { 'broker':
      command     => ["${muster::broker::bindir}/mcod", 'init', '--from', '-', '--dir', $dir],
      input       => $muster::broker::setup,
      certificate => "${dir}/broker/broker.pem",
      key         => "${dir}/broker/broker.key",
      require     => File[$dir],
      before      => Muster_config['broker'],
    }
    $fragment = {
      'settings' => {
        'broker.tls.cert'    => 'broker/broker.pem',
        'broker.tls.key'     => 'broker/broker.key',
        'broker.node_ca'     => 'ca/node-ca.pem',
        'broker.node_ca_key' => 'broker/node-ca.key',
        'broker.caller_ca'   => 'ca/caller-ca.pem',
      },
    }
  } elsif $muster::broker::puppet_certificates {
    if $muster::broker::callers.empty {
      fail("muster::broker: puppet_certificates needs callers, the certificate names that are operators, such as '*.ops.example.com'")
    }
    # The broker's user cannot read Puppet's ssldir, so it gets copies.
    $puppet = $facts['muster_puppet']
    $fragment = muster::credential_files($folder, {
        'broker.tls.cert'  => ['broker.pem', $puppet['cert']],
        'broker.tls.key'   => ['broker.key', $puppet['key']],
        'broker.node_ca'   => ['ca.pem', $puppet['ca']],
        'broker.caller_ca' => ['ca.pem', $puppet['ca']],
        'plugin.x509.crl'  => ['crl.pem', $puppet['crl']],
    })
  } else {
    $fragment = muster::credential_files($folder, $own_files)
  }

  muster_fragment { 'class muster::broker, certificates':
    configs => 'broker',
    *       => $fragment,
  }

  $logins = $muster::broker::logins.map |$login, $details| {
    $password = $details['password'].unwrap
    if $password !~ /\A[[:graph:]]+\z/ {
      fail("muster::broker: the password of ${login} has a space, a line break or another control character")
    }
    "${details['kind']} ${login} ${password}\n"
  }

  muster_fragment { 'class muster::broker, logins':
    configs  => 'broker',
    settings => {
      'plugin.x509.callers' => unless $muster::broker::callers.empty { $muster::broker::callers },
      'broker.logins'       => unless $logins.empty { "${folder}/logins" },
      'broker.user'         => if $muster::broker::middleware_password { $muster::broker::middleware_user },
      'broker.password'     => $muster::broker::middleware_password,
    },
    files    => unless $logins.empty { Hash({ "${folder}/logins" => { 'content' => Sensitive($logins.join), 'secret' => true } }) },
  }
}
