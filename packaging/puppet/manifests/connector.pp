# @summary Gives the node and mco the settings and certificates for reaching the middleware.
# @api private
class muster::connector {
  $connector = $muster::connector
  $prefix = "plugin.${connector}"
  $hosts = [$muster::middleware_hosts].flatten

  $ca = $muster::middleware_ssl_ca.lest || { if $muster::middleware_ssl { $muster::ssl_ca_cert } }
  $cert = $muster::middleware_ssl_cert.lest || { if $muster::middleware_ssl { $muster::ssl_server_public } }
  $key = $muster::middleware_ssl_key.lest || { if $muster::middleware_ssl { $muster::ssl_server_private } }
  $tls = $muster::middleware_ssl.lest || { if $ca or $cert or $muster::securityprovider == 'x509' { true } }

  if $connector == 'redis' and ($tls or $hosts.length > 1) {
    fail('muster: the connector redis takes one host, and has no TLS')
  }
  if $connector in ['activemq', 'rabbitmq'] and !$muster::middleware_password and !$cert {
    fail("muster: the connector ${connector} needs middleware_password, which has no default, or middleware_ssl_cert")
  }

  # NATS has one port, with TLS or without. STOMP servers have two.
  if !$tls {
    $port = $muster::middleware_port
    $ports = $muster::middleware_ports
  } elsif $connector == 'nats' {
    $port = $muster::middleware_ssl_port.lest || { $muster::middleware_port }
    $ports = $muster::middleware_ssl_ports ? { [] => $muster::middleware_ports, default => $muster::middleware_ssl_ports }
  } else {
    $port = $muster::middleware_ssl_port.lest || { 61614 }
    $ports = $muster::middleware_ssl_ports
  }
  if $muster::middleware_multiple_ports and $ports.length != $hosts.length {
    fail("muster: middleware_multiple_ports needs a port for each of the ${hosts.length} hosts, and has ${ports.length}")
  }

  # Each server's keys start with its prefix here. muster::user adds to them.
  $members = $hosts.map |$index, $_host| { if $connector == 'redis' { $prefix } else { "${prefix}.pool.${$index + 1}" } }

  $pool = $members.map |$index, $member| {
    [$_address, $host, $own_port] = $hosts[$index].match(/\A(.+?)(?::(\d+))?\z/)
    Hash({
        "${member}.host"     => $host,
        "${member}.port"     => $own_port.lest || { if $muster::middleware_multiple_ports { $ports[$index] } else { $port } },
        "${member}.user"     => if $muster::middleware_password and $connector != 'redis' { $muster::middleware_user },
        "${member}.password" => $muster::middleware_password,
        "${member}.ssl"      => if $connector != 'redis' { $tls },
    })
  }

  # MCollective's module turned on Base64 for ActiveMQ, and both ends must agree on it.
  $stomp = { "${prefix}.randomize" => true, "${prefix}.heartbeat_interval" => $muster::middleware_heartbeat_interval }
  $options = $connector ? {
    'nats'     => { "${prefix}.randomize" => true },
    'activemq' => $stomp + { "${prefix}.vhost" => $muster::activemq_vhost, "${prefix}.base64" => true },
    'rabbitmq' => $stomp + { "${prefix}.vhost" => $muster::rabbitmq_vhost },
    'redis'    => {},
  }

  muster_fragment { 'class muster, connector':
    configs  => ['server', 'client'],
    settings => $pool.reduce($options + { 'connector' => $connector }) |$all, $one| { $all + $one },
  }

  if $tls {
    $trust = Hash($members.map |$member| { ["${member}.ssl.ca", ['middleware-ca.pem', $ca]] })
    $pair = $members.reduce({}) |$all, $member| {
      $all + { "${member}.ssl.cert" => ['middleware.pem', $cert], "${member}.ssl.key" => ['middleware.key', $key] }
    }
    muster_fragment {
      'class muster, TLS for the node':
        configs => 'server',
        *       => muster::credential_files('credentials/server', $trust + $pair),
        ;
      'class muster, TLS for mco':
        configs => 'client',
        *       => muster::credential_files('credentials/client', $trust),
        ;
    }

    # Whoever has the key that signs the nodes' replies can answer as any node, so operators never get it.
    unless $muster::securityprovider == 'ssl' and $key == $muster::ssl_server_private {
      muster_fragment { "class muster, mco's certificate":
        configs => 'shared certificate',
        *       => muster::credential_files('credentials/client', $pair),
      }
    }
  }
}
