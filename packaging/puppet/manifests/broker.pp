# @summary Makes this host a broker, alone or as a member of a cluster.
#
# The class does not need the class muster, and a host may have both.
#
# @example A member of a cluster, with Puppet's certificates
#   class { 'muster::broker':
#     puppet_certificates => true,
#     callers             => ['*.ops.example.com'],
#     admins              => ['alice.ops.example.com'],
#     cluster_members     => ['b1.example.com', 'b2.example.com', 'b3.example.com'],
#   }
#
# @param setup The broker.setup of `mco init`, for a fleet whose nodes join with tokens. It needs `admins`.
# @param puppet_certificates Whether to use copies of the Puppet agent's certificate, key, CA and CRL. It needs `callers`.
# @param callers The certificate names that are operators, where one CA issues to nodes and operators.
# @param tls_cert The broker's certificate, if it has neither of those credentials.
# @param tls_key Its private key.
# @param node_ca The CAs whose certificates log in as nodes.
# @param node_ca_key The node CA's key, with which the broker enrols nodes.
# @param caller_ca The CAs whose certificates log in as operators.
# @param logins Logins with passwords, by name. A node's is its identity.
# @param middleware_user The login that goes with `middleware_password`.
# @param middleware_password The password of one login that all hosts share, which is therefore not confined.
# @param admins The operators who may issue tokens, revoke, forget nodes and free locks.
# @param auditors The operators who may read every job, proposal and node's facts.
# @param identity The broker's name, which must differ from those of the other members.
# @param host The address to listen on.
# @param port The port for nodes and operators.
# @param cluster_members Every broker of the cluster, this one included: three or five.
# @param cluster_port The port for the other members.
# @param server_loglevel The least severe messages that the broker logs.
# @param secret_stores The secret stores that its settings refer to, by profile.
# @param config More settings. muster::broker::setting wins over them.
# @param manage_packages Whether to install the package.
# @param version Its version, `present` or `latest`.
# @param server_package The package with mcod.
# @param bindir Where mcod is.
# @param manage_service Whether to start, reload and restart the broker's service.
# @param service_name That service's systemd unit.
# @param service_ensure Whether it runs.
# @param service_enable Whether it starts at boot.
class muster::broker (
  Optional[Muster::Secret] $setup = undef,
  Boolean $puppet_certificates = false,
  Muster::Callers $callers = [],
  Optional[Muster::Source] $tls_cert = undef,
  Optional[Muster::Source] $tls_key = undef,
  Optional[Muster::Source] $node_ca = undef,
  Optional[Muster::Source] $node_ca_key = undef,
  Optional[Muster::Source] $caller_ca = undef,
  Hash[Muster::Name, Muster::Login] $logins = {},
  Muster::Name $middleware_user = 'mcollective',
  Optional[Muster::Secret] $middleware_password = undef,
  Array[Muster::Name] $admins = [],
  Array[Muster::Name] $auditors = [],

  Muster::Name $identity = $facts['networking']['fqdn'],
  Pattern[/\A[\w.:-]+\z/] $host = '0.0.0.0',
  Muster::Port $port = 4222,
  Array[Muster::Address] $cluster_members = [],
  Muster::Port $cluster_port = 6222,
  Muster::Loglevel $server_loglevel = 'info',
  Hash[Pattern[/\A[\w-]+\z/], Muster::Secretstore] $secret_stores = {},
  Muster::Settings $config = {},

  Boolean $manage_packages = true,
  String[1] $version = 'present',
  String[1] $server_package = 'muster-daemon',
  Muster::Path $bindir = '/usr/bin',
  Boolean $manage_service = true,
  Muster::Name $service_name = 'muster-broker',
  Enum['running', 'stopped'] $service_ensure = 'running',
  Boolean $service_enable = true,
) {
  include muster::confdir

  if $manage_packages {
    muster::package { 'broker':
      package => $server_package,
      version => $version,
    }
  }

  contain muster::broker::credential

  muster_fragment { 'class muster::broker':
    configs  => 'broker',
    settings => muster::secret_store_settings($secret_stores) + {
      'identity'               => $identity,
      'statedir'               => '/var/lib/muster-broker',
      'loglevel'               => $server_loglevel,
      'broker.host'            => $host,
      'broker.port'            => $port,
      'broker.admins'          => unless $admins.empty { $admins },
      'broker.auditors'        => unless $auditors.empty { $auditors },
      'broker.cluster.members' => unless $cluster_members.empty { $cluster_members },
      'broker.cluster.port'    => unless $cluster_members.empty { $cluster_port },
    },
  }

  muster_fragment { 'muster::broker::config':
    configs  => 'broker',
    order    => 2,
    settings => $config,
  }

  # The check runs as the service's user, so that it finds a key which that user cannot read.
  muster_config { 'broker':
    collects    => 'broker',
    dir         => $muster::confdir::path,
    main        => 'broker.cfg',
    owner       => 'root',
    group       => 'muster',
    secret_mode => '0640',
    purge       => 'credentials/broker/*',
    check       => ["${bindir}/mcod", 'broker', '--check'],
    check_as    => 'muster',
    daemon      => $manage_service,
  }

  if $manage_service {
    muster::service { 'broker':
      ensure => $service_ensure,
      unit   => $service_name,
      enable => $service_enable,
    }

    # A node on this host may join through this broker.
    Service[$service_name] -> Muster_enrolment <| title == 'server' |>
  }
}
