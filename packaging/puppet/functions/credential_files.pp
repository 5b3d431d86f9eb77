# @summary Describes the copies of keys and certificates that settings refer to.
# @api private
# @param folder Where the copies go, relative to the configuration directory.
# @param sources For each setting, the name of the copy and its source. One with no source is left out.
# @return The `settings` and `files` of a muster_fragment. A copy whose name ends in .key is secret.
function muster::credential_files(String $folder, Hash[String, Tuple[String, Optional[String]]] $sources) >> Hash {
  $given = $sources.filter |$_setting, $file| { $file[1] =~ NotUndef }
  $settings = $given.map |$setting, $file| { [$setting, "${folder}/${file[0]}"] }
  $files = $given.map |$_setting, $file| { ["${folder}/${file[0]}", { 'source' => $file[1], 'secret' => $file[0] =~ /\.key\z/ }] }
  Hash({ 'settings' => Hash($settings), 'files' => Hash($files) })
}
