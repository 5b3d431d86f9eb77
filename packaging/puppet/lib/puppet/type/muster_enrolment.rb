# frozen_string_literal: true

require 'fileutils'
require 'open3'
require 'openssl'
require_relative '../../puppet_x/muster/value'

Puppet::Type.newtype(:muster_enrolment) do
  @doc = <<-DOC
    @summary Runs `mcod join` or `mcod init` while the host lacks a valid certificate.
    The secret goes to standard input, so it is in no file and on no command line.
    @api private
  DOC

  {
    command: 'The program and its arguments.',
    input: 'The secret.',
    certificate: 'The certificate that the command makes.',
    key: 'Its private key.',
    common_name: 'The name that the certificate must have, if any.',
    note: 'A file to make once the command has run, which has muster::service restart the daemon.',
  }.each do |name, text|
    newparam(name) { desc text }
  end

  newparam(:name, namevar: true) do
    desc 'The configuration that needs the certificate: server or broker.'
  end

  newproperty(:state) do
    desc 'Whether the host has its certificate.'
    defaultto 'enrolled'

    def retrieve
      return 'absent' unless File.exist?(resource[:certificate]) && File.exist?(resource[:key])

      certificate = OpenSSL::X509::Certificate.new(File.binread(resource[:certificate]))
      return 'expired' if certificate.not_after < Time.now

      name = certificate.subject.to_a.assoc('CN')&.at(1)
      [name, nil].include?(resource[:common_name]) ? 'enrolled' : "enrolled as #{name}"
    rescue OpenSSL::X509::CertificateError
      'damaged'
    end

    def sync
      secret = PuppetX::Muster::Value.new(resource[:input], secret: true)
      output, status = Open3.capture2e(*resource[:command], stdin_data: secret.text, umask: 0o022)
      raise Puppet::Error, secret.redact(output.strip) unless status.success?

      state = retrieve
      raise Puppet::Error, "#{resource[:certificate]} is still #{state}: #{output.strip}" unless state == 'enrolled'

      FileUtils.touch(resource[:note]) if resource[:note]
      nil
    end
  end

  # Puppet can redact only properties, and warns of a Sensitive parameter. This one is never logged.
  def set_sensitive_parameters(names)
    super(names - [:input])
  end
end
