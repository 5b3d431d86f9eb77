# @summary Turns secret stores' profiles into settings.
# @api private
# @param profiles The profiles, by name.
# @return The settings, by key.
function muster::secret_store_settings(Hash[String, Muster::Secretstore] $profiles) >> Muster::Settings {
  $profiles.reduce({}) |$settings, $profile| {
    $settings + Hash($profile[1].map |$key, $value| { ["plugin.sdb.${profile[0]}.${key}", $value] })
  }
}
