# @summary Makes this host a Muster node, an operator's host, or both.
#
# @example A node that joins with a token
#   class { 'muster':
#     middleware_hosts => ['broker.example.com'],
#     join_token       => Sensitive(lookup('muster_token')),
#   }
#
# @param middleware_hosts The brokers, or the servers of MCollective's middleware. A host may have its own :PORT.
# @param server Whether the host is a node.
# @param client Whether the host gets mco and /etc/muster/client.cfg.
# @param manage_packages Whether to install the packages.
# @param version Their version, `present` or `latest`.
# @param server_package The package with mcod.
# @param client_package The package with mco.
# @param bindir Where those programs are.
# @param manage_service Whether to start, reload and restart the node's service.
# @param service_name That service's systemd unit.
# @param service_ensure Whether it runs.
# @param service_enable Whether it starts at boot.
# @param join_token A token from `mco token create`. It is used only while the node has no valid certificate.
# @param puppet_certificates Whether to use the Puppet agent's certificate and CA. It needs `callers`.
# @param callers The certificate names that are operators, where one CA issues to nodes and operators.
# @param node_ca The CAs of nodes and brokers, on a host that has neither a token nor Puppet's certificates.
# @param caller_ca The CAs of operators, on such a host.
# @param node_cert The node's certificate, from a site's own CA.
# @param node_key Its private key.
# @param psk The key that all nodes and operators share under `psk`.
# @param securityprovider How requests and replies are signed.
# @param sshkey_server_private_key The node's host key. Without it, the node finds one in /etc/ssh.
# @param sshkey_server_authorized_keys The callers' keys, with %u for the user.
# @param sshkey_server_learn_public_keys Whether the node stores the first key that signs as each caller.
# @param sshkey_server_overwrite_stored_keys Whether a later key replaces it, so that anyone can take any name.
# @param sshkey_server_publickey_dir The folder of callers' keys. A node that learns keys has /etc/muster/sshkey_pubkeys.
# @param sshkey_server_send_key Whether the node sends its public key for callers to learn. A path means true.
# @param ssl_ca_cert The default of `middleware_ssl_ca`, if `middleware_ssl` is true.
# @param ssl_server_public Under `ssl`, the nodes' public key. It is also the default of `middleware_ssl_cert`.
# @param ssl_server_private Under `ssl`, the nodes' private key. It is also the default of `middleware_ssl_key`.
# @param ssl_client_certs Under `ssl`, a directory with each caller's NAME.pem.
# @param ssl_client_certs_dir Where that directory is copied to. Other files there are removed.
# @param identity The node's name: Puppet's certname with Puppet's certificates, and otherwise the FQDN.
# @param collectives The collectives that the node belongs to.
# @param main_collective The collective that mco addresses. Without it, the first.
# @param connector The middleware. All but `nats` speak MCollective's protocol, and need `psk` or `ssl`.
# @param middleware_user The login that goes with `middleware_password`.
# @param middleware_password The password, where the middleware takes one.
# @param middleware_port The port. Without it, the connector's usual one.
# @param middleware_ssl_port The port with TLS. Without it, 61614 for STOMP, and `middleware_port` for NATS.
# @param middleware_multiple_ports Whether each host takes its port from one of the next two lists.
# @param middleware_ports A port for each host.
# @param middleware_ssl_ports A port for each host, with TLS.
# @param middleware_ssl Whether to use TLS. Without it, a CA or a certificate turns TLS on, and so does a password on NATS.
# @param middleware_ssl_ca The CAs that the middleware's certificate is checked against.
# @param middleware_ssl_cert The certificate to present to the middleware.
# @param middleware_ssl_key Its private key.
# @param middleware_heartbeat_interval The seconds between STOMP's heartbeats.
# @param rabbitmq_vhost RabbitMQ's virtual host.
# @param activemq_vhost ActiveMQ's virtual host.
# @param yaml_fact_cron Whether the node gathers Puppet's facts regularly. The node does so itself, without cron.
# @param facts_command The command that prints them. Without it, `puppet facts show --show-legacy`.
# @param facts_refresh_interval The minutes between its runs; 0 turns it off.
# @param fact_cron_splay Whether each run is delayed at random, by up to a third of the interval.
# @param fact_files Files with more facts. Without it, /etc/muster/facts.yaml.
# @param classesfile The file that lists the node's classes.
# @param server_loglevel The least severe messages that the node logs.
# @param server_logfile The node's log. Without it, the journal.
# @param server_logger_type Where the node logs, if `server_logfile` does not decide it.
# @param rpcaudit Whether the node keeps an audit log.
# @param rpcauditlogfile That log. Without it, /var/lib/muster/audit.log.
# @param rpcaudit_group The group that may read it.
# @param secret_stores The node's secret stores, by profile.
# @param client_secret_stores Those of mco, for settings that refer to secrets.
# @param client_group The group that may read client.cfg and its keys while they hold secrets.
# @param policy_owner Who gives the node its policies: bundles for a node with a token, and otherwise Puppet.
# @param bundle_pushers Where bundles own the policies, the callers who may push the node's first one.
# @param policy_default What a policy decides if no rule matches.
# @param policies Rules by agent. Each entry declares a muster::actionpolicy.
# @param rpcutil_policies The same for the rpcutil agent.
# @param site_policies Rules that end each agent's policy, and judge the agents that have none.
# @param policy_groups Groups of callers that rules can name.
# @param allowunconfigured Whether every caller may use an agent that has no policy.
# @param site_libdir Where muster::plugin copies plugins to. Other files there are removed.
# @param core_libdir Where packages install plugins. Without it, the distribution's directory.
# @param common_config More settings for the node and mco. Each defined type for settings wins over them.
# @param server_config The same for the node alone.
# @param client_config The same for mco alone.
class muster (
  Variant[Muster::Address, Array[Muster::Address, 1]] $middleware_hosts,
  Boolean $server = true,
  Boolean $client = false,

  Boolean $manage_packages = true,
  String[1] $version = 'present',
  String[1] $server_package = 'muster-daemon',
  String[1] $client_package = 'muster-client',
  Muster::Path $bindir = '/usr/bin',
  Boolean $manage_service = true,
  Muster::Name $service_name = 'mcod',
  Enum['running', 'stopped'] $service_ensure = 'running',
  Boolean $service_enable = true,

  Optional[Muster::Secret] $join_token = undef,
  Boolean $puppet_certificates = false,
  Muster::Callers $callers = [],
  Optional[Muster::Source] $node_ca = undef,
  Optional[Muster::Source] $caller_ca = undef,
  Optional[Muster::Source] $node_cert = undef,
  Optional[Muster::Source] $node_key = undef,
  Optional[Muster::Secret] $psk = undef,
  Enum['x509', 'psk', 'sshkey', 'ssl'] $securityprovider = $psk ? { undef => 'x509', default => 'psk' },

  Optional[Muster::Path] $sshkey_server_private_key = undef,
  Optional[Muster::Path] $sshkey_server_authorized_keys = undef,
  Boolean $sshkey_server_learn_public_keys = false,
  Boolean $sshkey_server_overwrite_stored_keys = false,
  Optional[Muster::Path] $sshkey_server_publickey_dir = undef,
  Variant[Boolean, Muster::Path] $sshkey_server_send_key = false,

  Optional[Muster::Source] $ssl_ca_cert = undef,
  Optional[Muster::Source] $ssl_server_public = undef,
  Optional[Muster::Source] $ssl_server_private = undef,
  Optional[Muster::Source] $ssl_client_certs = undef,
  Muster::Path $ssl_client_certs_dir = '/etc/muster/ssl_clients',

  Muster::Name $identity = $puppet_certificates ? { true => $trusted['certname'], false => $facts['networking']['fqdn'] },
  Variant[Muster::Name, Array[Muster::Name, 1]] $collectives = 'mcollective',
  Optional[Muster::Name] $main_collective = undef,

  Enum['nats', 'activemq', 'rabbitmq', 'redis'] $connector = 'nats',
  Muster::Line $middleware_user = 'mcollective',
  Optional[Muster::Secret] $middleware_password = undef,
  Optional[Muster::Port] $middleware_port = undef,
  Optional[Muster::Port] $middleware_ssl_port = undef,
  Boolean $middleware_multiple_ports = false,
  Array[Muster::Port] $middleware_ports = [],
  Array[Muster::Port] $middleware_ssl_ports = [],
  Optional[Boolean] $middleware_ssl = undef,
  Optional[Muster::Source] $middleware_ssl_ca = undef,
  Optional[Muster::Source] $middleware_ssl_cert = undef,
  Optional[Muster::Source] $middleware_ssl_key = undef,
  Variant[Integer[0], Pattern[/\A\d+\z/]] $middleware_heartbeat_interval = 30,
  Muster::Line $rabbitmq_vhost = '/mcollective',
  Optional[Muster::Line] $activemq_vhost = undef,

  Boolean $yaml_fact_cron = true,
  Optional[Muster::Line] $facts_command = undef,
  Integer[0] $facts_refresh_interval = 15,
  Boolean $fact_cron_splay = true,
  Optional[Array[Muster::Path, 1]] $fact_files = undef,
  Optional[Muster::Path] $classesfile = $facts.dig('muster_puppet', 'classfile'),

  Muster::Loglevel $server_loglevel = 'info',
  Optional[Muster::Path] $server_logfile = undef,
  Optional[Enum['console', 'file', 'syslog']] $server_logger_type = undef,
  Boolean $rpcaudit = true,
  Optional[Muster::Path] $rpcauditlogfile = undef,
  Optional[Muster::Name] $rpcaudit_group = undef,

  Hash[Pattern[/\A[\w-]+\z/], Muster::Secretstore] $secret_stores = {},
  Hash[Pattern[/\A[\w-]+\z/], Muster::Secretstore] $client_secret_stores = {},
  String[1] $client_group = 'root',

  Enum['puppet', 'bundles'] $policy_owner = $join_token ? { undef => 'puppet', default => 'bundles' },
  Array[Muster::Callerid] $bundle_pushers = [],
  Enum['allow', 'deny'] $policy_default = 'deny',
  Hash[Muster::Name, Array[Muster::Policy]] $policies = {},
  Array[Muster::Policy] $rpcutil_policies = [],
  Array[Muster::Policy] $site_policies = [],
  Hash[Muster::Name, Array[Muster::Callerid]] $policy_groups = {},
  Variant[Boolean, Enum['0', '1']] $allowunconfigured = false,

  Muster::Path $site_libdir = '/usr/local/lib/muster',
  Optional[Muster::Path] $core_libdir = undef,

  Muster::Settings $common_config = {},
  Muster::Settings $server_config = {},
  Muster::Settings $client_config = {},
) {
  contain muster::credential

  if $server or $client {
    include muster::confdir
    contain muster::common
  }
  if $server {
    contain muster::server
  }
  if $client {
    contain muster::client
  }
}
