# This script compiles each manifest of the JSON list in the file that it is given, and prints the
# list of their errors. One process serves them all, because Puppet takes seconds to start.
require 'json'
require 'puppet'
require 'puppet_pal'

Puppet.initialize_settings
Puppet[:strict] = 'error'
Puppet[:strict_variables] = true
facts = { 'kernel' => 'Linux', 'networking' => { 'fqdn' => 'node.example.test' }, 'os' => { 'family' => 'Debian' } }

errors = JSON.parse(File.read(ARGV[0])).map do |manifest|
  Puppet::Pal.in_tmp_environment('test', modulepath: ['/modules'], facts: facts.dup) do |pal|
    pal.with_catalog_compiler do |compiler|
      compiler.evaluate_string(manifest)
      compiler.compile_additions
      compiler.validate
    end
  end
  ''
rescue Puppet::Error => e
  e.message
end
puts JSON.generate(errors)
