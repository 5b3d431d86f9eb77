# mco playbook run rolling-restart.yaml service=nginx batch=25%
version: 1
name: Rolling restart
description: >
  Restarts a service a few nodes at a time. A node that does not come back
  healthy stays drained, and no further batch starts.

inputs:
  service:
    description: The service to restart
  role:
    description: The role fact of the nodes
    default: web
  batch:
    description: How many nodes are out of service at once, N or N%
    default: 1
  drain:
    description: A command that takes the node out of its load balancer
    default: touch "/run/$SERVICE.drain"
  undrain:
    description: A command that puts it back
    default: rm -f "/run/$SERVICE.drain"
  health:
    description: A command that succeeds once the service works
    default: curl --fail --silent --max-time 5 http://localhost/health
  tries:
    description: How many more times to ask for its health
    type: integer
    default: 30
  pause:
    description: The time between those
    default: 2s

nodes:
  servers:
    facts: role=${{ inputs.role }}

steps:
  - name: roll
    nodes: servers
    batch: ${{ inputs.batch }}
    steps:
      - name: drain
        action: shell.run
        inputs:
          command: ${{ inputs.drain }}
          env: &env
            SERVICE: ${{ inputs.service }}
            NODE: ${{ node.identity }}

      - name: restart
        action: service.restart
        inputs:
          service: ${{ inputs.service }}

      - name: healthy
        action: shell.run
        inputs:
          command: ${{ inputs.health }}
          env: *env
        retry:
          count: ${{ inputs.tries }}
          delay: ${{ inputs.pause }}

      - name: undrain
        action: shell.run
        inputs:
          command: ${{ inputs.undrain }}
          env: *env
