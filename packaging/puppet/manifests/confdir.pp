# @summary Makes the directory that the packages' services read.
# @api private
class muster::confdir {
  if $facts['kernel'] != 'Linux' {
    fail("muster: the module supports Linux, not ${facts['kernel']}")
  }

  $path = '/etc/muster'

  file { $path:
    ensure => directory,
    owner  => 'root',
    group  => 'root',
    mode   => '0755',
  }
}
