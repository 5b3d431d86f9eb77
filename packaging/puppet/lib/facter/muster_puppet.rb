# frozen_string_literal: true

# This fact says where the agent keeps its files. A manifest's $settings are the server's.
Facter.add(:muster_puppet) do
  confine { defined?(Puppet) && Puppet.settings.app_defaults_initialized? }
  setcode do
    {
      'program' => Puppet::Util.which('/opt/puppetlabs/bin/puppet') || Puppet::Util.which('puppet'),
      'classfile' => Puppet[:classfile],
      'cert' => Puppet[:hostcert],
      'key' => Puppet[:hostprivkey],
      'ca' => Puppet[:localcacert],
      'crl' => (Puppet[:hostcrl] if File.exist?(Puppet[:hostcrl])),
    }.compact
  end
end
