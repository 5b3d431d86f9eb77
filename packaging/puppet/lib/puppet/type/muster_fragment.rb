# frozen_string_literal: true

Puppet::Type.newtype(:muster_fragment) do
  @doc = <<-DOC
    @summary Holds settings, rules or files for a muster_config, and changes nothing by itself.
    @api private
  DOC

  newparam(:name, namevar: true) do
    desc 'What error messages call the fragment.'
  end

  newparam(:configs) do
    desc 'The configurations that it is part of: server, client, broker, "user NAME" or "shared certificate".'
    munge { |value| Array(value) }
  end

  newparam(:order) do
    desc 'The setting with the highest order wins. Rules are written from the lowest order up.'
    defaultto 0
    munge { |value| Integer(value.to_s, 10) }
  end

  newparam(:settings) do
    desc 'Values by key. An undefined value is left out.'
    defaultto { {} }
  end

  newparam(:repeated) do
    desc 'Values by key, for keys whose repeats add up.'
    defaultto { {} }
  end

  newparam(:fixed_by) do
    desc 'The parameter that decides these settings, if no other fragment may.'
  end

  newparam(:file) do
    desc 'The file for the settings, if it is not the main one.'
  end

  newparam(:files) do
    desc 'Whole files by relative path. Each is a hash with "source" or "content", and perhaps "secret".'
    defaultto { {} }
  end

  newparam(:agent) do
    desc 'The agent whose policy has the rules.'
  end

  newparam(:policy_default) do
    desc 'What that policy decides if no rule matches.'
  end

  newparam(:rules) do
    desc 'Lines of that policy.'
    defaultto { [] }
    munge { |value| Array(value) }
  end
end
