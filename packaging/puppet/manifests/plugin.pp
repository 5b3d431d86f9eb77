# @summary Installs an external agent or an MCollective plugin, from a directory or a package.
#
# @example
#   muster::plugin { 'backup':
#     source => 'puppet:///modules/site/muster/backup',
#     config => { 'volume' => 'data' },
#   }
#
# @param source A directory laid out as a libdir, as with mcollective/agent/backup and backup.json.
# @param package The package's name, or true for mcollective-TITLE-TYPE.
# @param type The TYPE in that name.
# @param has_client Whether an operator's host gets the package mcollective-TITLE-client.
# @param package_ensure The packages' version, `present`, `latest` or `absent`.
# @param config The plugin's settings on the node, which go to plugin.d/TITLE.cfg.
define muster::plugin (
  Optional[Muster::Source] $source = undef,
  Variant[Boolean, String[1]] $package = false,
  Muster::Name $type = 'agent',
  Boolean $has_client = false,
  String[1] $package_ensure = 'present',
  Muster::Settings $config = {},
) {
  include muster

  $plugin = assert_type(Muster::Name, $title)
  if ($source =~ NotUndef) == ($package != false) {
    fail("muster::plugin ${plugin}: give either source or package")
  }

  if $source {
    $libdir = "${muster::site_libdir}/${plugin}"

    # Puppet's file server does not say which files are programs, so all are executable.
    if $muster::server or $muster::client {
      file { $libdir:
        ensure  => directory,
        source  => $source,
        owner   => 'root',
        group   => 'root',
        mode    => '0755',
        recurse => true,
        purge   => true,
        force   => true,
      }
    }
  } else {
    $libdir = $muster::core_libdir.lest || {
      $facts['os']['family'] ? { 'Debian' => '/usr/share/mcollective/plugins', default => '/usr/libexec/mcollective' }
    }

    if $muster::server {
      $package_name = $package ? { true => "mcollective-${plugin}-${type}", default => $package }
      package { $package_name:
        ensure => $package_ensure,
      }
    }
    if $muster::client and $has_client {
      package { "mcollective-${plugin}-client":
        ensure => $package_ensure,
      }
    }
  }

  # A later libdir wins, so a site's own copy of a plugin replaces a package's.
  muster_fragment { "muster::plugin ${plugin}":
    configs  => ['server', 'client'],
    order    => if $source { 1 } else { 0 },
    repeated => { 'libdir' => $libdir },
  }

  unless $config.empty {
    muster_fragment { "muster::plugin ${plugin}, config":
      configs  => 'server',
      file     => "plugin.d/${plugin}.cfg",
      settings => $config,
    }
  }
}
