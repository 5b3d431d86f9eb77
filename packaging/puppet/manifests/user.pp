# @summary Gives an operator's account a ~/.muster, with mco's settings and that operator's own keys.
#
# The account and its home must exist, or be declared elsewhere.
#
# @example
#   muster::user { 'alice':
#     certificate => 'puppet:///modules/site/muster/alice.pem',
#     private_key => '/home/alice/alice.key',
#   }
#
# @param username The account.
# @param callerid The operator's name under `sshkey` and `ssl`. Under `x509` the certificate gives it.
# @param group The group of the files.
# @param homedir The account's home.
# @param certificate The operator's certificate, or under `ssl` a public key.
# @param certificate_content The same, as text.
# @param private_key The operator's private key. Under `sshkey`, ssh-agent signs without it.
# @param private_key_content The same, as text.
# @param middleware_user The login that goes with `middleware_password`.
# @param middleware_password The password of the operator's own login to the middleware.
# @param middleware_ssl_cert The operator's certificate for the middleware, if the class has one. Without it, `certificate`.
# @param middleware_ssl_key Its private key.
# @param sshkey_learn_public_keys Whether mco stores the first key that signs as each node.
# @param sshkey_overwrite_stored_keys Whether a later key replaces it, so that anyone can take any name.
# @param sshkey_publickey_dir The folder of nodes' keys. An operator who learns keys has ~/.muster/sshkey_pubkeys.
# @param sshkey_known_hosts The file of nodes' keys, if there is no such folder. Without it, ~/.ssh/known_hosts.
# @param sshkey_enable_send_key Whether mco sends its public key for nodes to learn.
define muster::user (
  String[1] $username = $title,
  Muster::Name $callerid = $title,
  String[1] $group = $username,
  Muster::Path $homedir = $username ? { 'root' => '/root', default => "/home/${username}" },
  Optional[Muster::Source] $certificate = undef,
  Optional[String[1]] $certificate_content = undef,
  Optional[Muster::Source] $private_key = undef,
  Optional[Muster::Secret] $private_key_content = undef,
  Muster::Line $middleware_user = $callerid,
  Optional[Muster::Secret] $middleware_password = undef,
  Optional[Muster::Source] $middleware_ssl_cert = undef,
  Optional[Muster::Source] $middleware_ssl_key = undef,
  Boolean $sshkey_learn_public_keys = false,
  Boolean $sshkey_overwrite_stored_keys = false,
  Optional[Muster::Path] $sshkey_publickey_dir = undef,
  Optional[Muster::Path] $sshkey_known_hosts = undef,
  Boolean $sshkey_enable_send_key = false,
) {
  include muster

  $provider = $muster::securityprovider
  $config = "user ${username}"
  $dir = "${homedir}/.muster"

  unless $muster::client {
    fail("muster::user ${title}: the class muster needs client => true")
  }
  if ($certificate and $certificate_content) or ($private_key and $private_key_content) {
    fail("muster::user ${title}: give a certificate or a key as a source or as content, not both")
  }

  # Under ssl, the name of the public key's file is the caller's id.
  $cert_path = if $certificate or $certificate_content { "credentials/user/${callerid}.pem" }
  $key_path = if $private_key or $private_key_content { "credentials/user/${callerid}.key" }
  if $provider in ['x509', 'ssl'] and !($cert_path and $key_path) {
    fail("muster::user ${title}: the securityprovider ${provider} needs the operator's certificate and private_key")
  }

  # The host's key for the middleware may be the one that Puppet knows it by, so no operator gets a copy.
  if $middleware_ssl_cert and $middleware_ssl_key {
    [$tls_cert, $tls_key] = ['credentials/client/middleware.pem', 'credentials/client/middleware.key']
  } elsif $middleware_ssl_cert or $middleware_ssl_key {
    fail("muster::user ${title}: give both middleware_ssl_cert and middleware_ssl_key")
  } elsif $muster::connector::cert and $cert_path and $key_path and $provider != 'sshkey' {
    [$tls_cert, $tls_key] = [$cert_path, $key_path]
  } elsif $muster::connector::cert and !$middleware_password {
    fail("muster::user ${title}: give the operator's own middleware_ssl_cert and middleware_ssl_key, or middleware_password")
  } else {
    [$tls_cert, $tls_key] = [undef, undef]
  }

  $files = [
    [if $middleware_ssl_cert { $tls_cert }, { 'source' => $middleware_ssl_cert }],
    [if $middleware_ssl_key { $tls_key }, { 'source' => $middleware_ssl_key, 'secret' => true }],
    [$cert_path, { 'source' => $certificate, 'content' => $certificate_content }],
    [$key_path, { 'source' => $private_key, 'content' => $private_key_content, 'secret' => true }],
  ].filter |$file| { $file[0] =~ NotUndef }

  $learned_keys = $sshkey_publickey_dir.lest || { if $sshkey_learn_public_keys { "${dir}/sshkey_pubkeys" } }
  $keys = $provider ? {
    'x509'   => { 'plugin.x509.cert' => $cert_path, 'plugin.x509.key' => $key_path },
    'ssl'    => { 'plugin.ssl_client_public' => $cert_path, 'plugin.ssl_client_private' => $key_path },
    'psk'    => {},
    'sshkey' => {
      'plugin.sshkey.client.user'                  => $callerid,
      'plugin.sshkey.client.private_key'           => $key_path,
      'plugin.sshkey.client.known_hosts'           => unless $learned_keys { $sshkey_known_hosts },
      'plugin.sshkey.client.publickey_dir'         => $learned_keys,
      'plugin.sshkey.client.learn_public_keys'     => $sshkey_learn_public_keys,
      'plugin.sshkey.client.overwrite_stored_keys' => $sshkey_overwrite_stored_keys,
      'plugin.sshkey.client.send_key'              => $sshkey_enable_send_key,
    },
  }

  $settings = $muster::connector::members.reduce($keys) |$all, $member| {
    $all + {
      "${member}.user"     => if $middleware_password and $muster::connector != 'redis' { $middleware_user },
      "${member}.password" => $middleware_password,
      "${member}.ssl.cert" => $tls_cert,
      "${member}.ssl.key"  => $tls_key,
    }
  }

  muster_fragment { "muster::user ${title}":
    configs  => $config,
    order    => 60,
    settings => $settings,
    files    => Hash($files),
  }

  muster_config { $config:
    collects    => ['client', $config],
    dir         => $dir,
    main        => 'client.cfg',
    owner       => $username,
    group       => $group,
    secret_mode => '0600',
    personal    => true,
    directories => if $provider == 'sshkey' { $learned_keys },
    purge       => ['credentials/client/*', 'credentials/user/*'],
    check       => $muster::client::check,
    require     => Muster_config['client'],
  }
}
