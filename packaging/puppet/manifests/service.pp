# @summary Runs a daemon, and reloads or restarts it as the notes of its muster_config say.
#
# A note stays until it has been acted on, so a run that fails part-way loses no restart.
#
# @api private
# @param unit The systemd unit.
# @param ensure Whether it runs.
# @param enable Whether it starts at boot.
define muster::service (
  Muster::Name $unit,
  Enum['running', 'stopped'] $ensure,
  Boolean $enable,
) {
  $note = "${muster::confdir::path}/.${title}.cfg"

  # A daemon that is starting, as after an upgrade, may have read the old files. "start" waits for it.
  $stopped = "systemctl is-active ${unit} | grep -qxE 'inactive|failed'"
  $reload = "if ! ${stopped}; then systemctl start ${unit} && systemctl reload ${unit}; fi"

  # A broker's restart lasts until it has copied its cluster's store, so there is no timeout.
  exec {
    default:
      path     => ['/usr/bin', '/bin'],
      provider => shell,
      timeout  => 0,
      ;
    "restart ${unit}":
      command => "systemctl try-restart ${unit} && rm -f ${note}.restart ${note}.reload",
      onlyif  => "test -e ${note}.restart",
      require => Muster_config[$title],
      ;
    "reload ${unit}":
      command => "${reload} && rm -f ${note}.reload",
      onlyif  => "test -e ${note}.reload",
      require => Exec["restart ${unit}"],
      ;
  }

  service { $unit:
    ensure  => $ensure,
    enable  => $enable,
    require => Exec["reload ${unit}"],
  }
}
