# @summary Installs a package that a node and a broker on one host may both ask for.
# @api private
# @param package The package.
# @param version Its version. Any other wins over `present`.
define muster::package (
  String[1] $package,
  String[1] $version,
) {
  if !defined(Package[$package]) {
    package { $package:
      ensure => $version,
    }
  } elsif $version != 'present' {
    Package <| title == $package |> {
      ensure => $version,
    }
  }

  Package[$package] -> Muster_config[$title]
  Package[$package] -> Muster_enrolment <| title == $title |>
}
