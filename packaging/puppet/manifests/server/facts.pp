# @summary Tells the node where its facts and classes come from.
# @api private
class muster::server::facts {
  $minutes = $muster::facts_refresh_interval
  $puppet = $facts.dig('muster_puppet', 'program').lest || { 'puppet' }

  $refresh = if $muster::yaml_fact_cron and $minutes > 0 {
    Hash({
        'facts.command'          => $muster::facts_command.lest || { "${puppet} facts show --show-legacy" },
        'facts.command.interval' => "${minutes}m",
        'facts.command.splay'    => if $muster::fact_cron_splay { $minutes * 60 / 3 } else { 0 },
    })
  } else {
    Hash([])
  }

  muster_fragment { 'class muster, facts':
    configs  => 'server',
    settings => $refresh + {
      'plugin.yaml' => $muster::fact_files.then |$files| { $files.join(':') },
      'classesfile' => $muster::classesfile,
    },
  }
}
