# mco playbook run maintenance.yaml role=db command=/usr/local/sbin/compact
version: 1
name: Maintenance
description: >
  Runs a command while Puppet is suspended, then resumes Puppet whatever
  happened, and only where this run suspended it.

inputs:
  role:
    description: The role fact of the nodes
  command:
    description: The work to do, with the node's identity in $NODE

nodes:
  servers:
    facts: role=${{ inputs.role }}

steps:
  # Where Puppet is disabled already, the first message stays.
  - name: suspend
    nodes: servers
    action: puppet.disable
    inputs: &lock
      message: maintenance ${{ run.id }}

  - name: idle
    nodes: {from: suspend}
    action: puppet.status
    until: applying=false
    retry: {count: 120, delay: 5s}

  - name: work
    nodes: {from: idle}
    batch: 1
    action: shell.run
    inputs:
      command: ${{ inputs.command }}
      env.NODE: ${{ node.identity }}

always:
  # A silent node may have been suspended too. With a message, enable leaves
  # anyone else's lock alone.
  - name: resume
    nodes: {from: suspend, outcomes: [ok, silent]}
    action: puppet.enable
    inputs: *lock
    retry: {count: 3, delay: 5s}
