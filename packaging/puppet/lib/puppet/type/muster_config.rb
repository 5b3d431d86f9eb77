# frozen_string_literal: true

require 'puppet/parameter/boolean'
require_relative '../../puppet_x/muster/update'

Puppet::Type.newtype(:muster_config) do
  @doc = <<-DOC
    @summary Installs one program's settings, keys and policies, after Muster has checked them together.
    @api private
  DOC

  newparam(:name, namevar: true) do
    desc 'The configuration: server, client, broker or "user NAME".'
  end

  {
    dir: 'The configuration directory.',
    main: 'The name of the main file.',
    owner: 'The owner of the files.',
    group: 'Their group.',
    secret_mode: 'The mode of those that are not for everyone.',
    check_as: 'The user who runs the check, if not the owner.',
  }.each do |name, text|
    newparam(name) { desc text }
  end

  {
    collects: 'The configurations whose fragments it takes.',
    check: 'The command that checks the file given to it with --config.',
    directories: 'Directories that the program writes to, which are made if they are missing.',
    purge: 'Patterns of relative paths. A file that matches, and that no fragment has, is removed.',
    purge_own: 'The same, but only for files that this type wrote.',
  }.each do |name, text|
    newparam(name) do
      desc text
      defaultto { [] }
      munge { |value| Array(value) }
    end
  end

  {
    public: 'Whether everyone may read the main file while it has no secret.',
    personal: "Whether the directory is in a user's home.",
    daemon: 'Whether to leave the note .MAIN.reload or .MAIN.restart for muster::service.',
  }.each do |name, text|
    newparam(name, boolean: true, parent: Puppet::Parameter::Boolean) { desc text }
  end

  newproperty(:files) do
    desc 'The state of the files. Logs and reports get only the names of files and keys.'
    defaultto 'current'

    def retrieve
      @update = PuppetX::Muster::Update.new(resource)
      @update.changes.empty? ? 'current' : @update.changes.join(', ')
    end

    def sync
      @update.apply
      nil
    end

    def change_to_s(changes, _current)
      changes
    end
  end

  autorequire(:user) { [self[:owner], self[:check_as]].compact }
  autorequire(:group) { [self[:group]] }
  autorequire(:file) { [self[:dir], File.dirname(self[:dir]), *self[:directories]] }
end
