# @summary Fails unless the parameters give exactly one whole credential.
# @api private
class muster::credential {
  $provider = $muster::securityprovider
  $site_ca = [$muster::node_ca, $muster::caller_ca, $muster::node_cert, $muster::node_key].any |$file| { $file =~ NotUndef }
  $given = {
    'join_token'          => $muster::server and $muster::join_token =~ NotUndef,
    'puppet_certificates' => $muster::puppet_certificates,
    'node_ca'             => $site_ca,
  }.filter |$_name, $set| { $set }.keys

  if $provider != 'x509' and !$given.empty {
    fail("muster: ${given[0]} is a credential for x509, but securityprovider is ${provider}")
  }
  if $given.length > 1 {
    fail("muster: give one credential, not ${given.join(' and ')}")
  }
  if $provider == 'x509' and $given.empty and $muster::server {
    fail("muster: give a credential: join_token, puppet_certificates, psk, or securityprovider => 'sshkey'")
  }
  if $provider == 'x509' and $given.empty and $muster::client {
    fail("muster: an operator's host that is not a node needs node_ca and caller_ca, or another credential than a token")
  }
  if $muster::puppet_certificates and $muster::callers.empty {
    fail("muster: puppet_certificates needs callers, the certificate names that are operators, such as '*.ops.example.com'")
  }
  if $muster::connector != 'nats' and !($provider in ['psk', 'ssl']) {
    fail("muster: the connector ${muster::connector} needs the securityprovider psk or ssl")
  }

  $needed = $provider ? {
    'psk'   => ['psk'],
    'ssl'   => ['ssl_server_public'] + ($muster::server ? { true => ['ssl_server_private', 'ssl_client_certs'], false => [] }),
    default => $site_ca ? {
      true  => ['node_ca', 'caller_ca'] + ($muster::server ? { true => ['node_cert', 'node_key'], false => [] }),
      false => [],
    },
  }
  $needed.each |$parameter| {
    if getvar("muster::${parameter}") =~ Undef {
      fail("muster: the securityprovider ${provider} needs ${parameter}, which has no default")
    }
  }
}
