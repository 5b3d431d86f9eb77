# This is Muster's client library for Ruby. It has the names of MCollective's client API, and makes
# each call by running Muster's mco. docs/ruby-clients.md says what it covers.
#
# The files under mcollective/muster have no counterpart in MCollective, and are not for scripts.

# Scripts count on MCollective to load these.
%w[digest/md5 erb json optparse pp rbconfig shellwords singleton socket stringio tempfile timeout tmpdir yaml]
  .each { |name| require name }

module MCollective
  # VERSION is the release of MCollective whose API this library follows.
  VERSION = "2.12.5".freeze

  def self.version
    VERSION
  end
end

%w[
  exceptions muster/bridge muster/reply_word muster/reply_hash muster/selection muster/unanswered muster/call
  config log util pluginmanager matcher ddl aggregate optionparser
  rpc rpc/result rpc/stats rpc/helpers rpc/client application applications monkey_patches
].each { |name| require_relative "mcollective/#{name}" }
