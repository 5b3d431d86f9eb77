version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gochecknoinits
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        base:
          files: ["${base-path}/internal/base/**"]
          list-mode: lax
          allow: [example.org/muster/internal/base]
          deny:
            - {pkg: example.org/muster, desc: base knows nothing of Muster}
        # The packages that the client, the node and the broker share.
        shared:
          files: ["${base-path}/internal/wire/**", "${base-path}/internal/config/**", "${base-path}/internal/pki/**", "${base-path}/internal/trust/**", "${base-path}/internal/data/**", "${base-path}/internal/rollout/**", "${base-path}/security/**", "${base-path}/filter/**", "${base-path}/facts/**", "${base-path}/policies/**", "!${base-path}/policies/policytest/**", "!$test"]
          deny:
            - {pkg: "example.org/muster/internal/mco", desc: only the commands import the commands}
            - {pkg: "example.org/muster/daemon", desc: only the commands import the commands}
            - {pkg: "example.org/muster/broker", desc: the broker is above this}
            - {pkg: "github.com/nats-io/nats-server", desc: only the broker embeds the server}
            - {pkg: "example.org/muster/internal/node", desc: this must not link the node}
            - {pkg: "example.org/muster/agents/", desc: this must not link the standard agents}
            - {pkg: "example.org/muster/client", desc: the client is above this}
            - {pkg: "example.org/muster/internal/caller", desc: the client is above this}
            - {pkg: "example.org/muster/internal/agent", desc: this must not link agents}
            - {pkg: "example.org/muster/internal/legacy", desc: MCollective is above this}
        # The Go API reaches the broker only through internal/wire/transport.
        client:
          files: ["${base-path}/client/**", "!$test"]
          deny:
            - {pkg: "example.org/muster/internal/wire/bus", desc: ask through the transport}
            - {pkg: "github.com/nats-io", desc: ask through the transport}
        # What a program that imports client links.
        client-side:
          files: ["${base-path}/client/**", "${base-path}/internal/caller/**", "${base-path}/internal/legacy/*.go", "!$test"]
          list-mode: lax
          allow: [example.org/muster/internal/agent/catalog] # The standard agents' names, for a bundle's warnings.
          deny:
            - {pkg: "example.org/muster/internal/mco", desc: only the commands import the commands}
            - {pkg: "example.org/muster/daemon", desc: only the commands import the commands}
            - {pkg: "example.org/muster/broker", desc: the broker is above this}
            - {pkg: "github.com/nats-io/nats-server", desc: only the broker embeds the server}
            - {pkg: "example.org/muster/internal/node", desc: this must not link the node}
            - {pkg: "example.org/muster/agents/", desc: this must not link the standard agents}
            - {pkg: "example.org/muster/internal/agent", desc: this must not link agents}
            - {pkg: "example.org/muster/internal/legacy/listener", desc: this must not link the node}
            - {pkg: "example.org/muster/internal/legacy/rubyagent", desc: this must not link agents}
        # mco learns about agents from the nodes.
        mco:
          files: ["${base-path}/internal/mco/**", "${base-path}/internal/doctor/**", "${base-path}/internal/enrol/**", "!$test"]
          deny:
            - {pkg: "example.org/muster/internal/mcod", desc: mco does not link the daemon}
            - {pkg: "example.org/muster/daemon", desc: mco does not link the daemon}
            - {pkg: "example.org/muster/broker", desc: the broker is above this}
            - {pkg: "github.com/nats-io/nats-server", desc: only the broker embeds the server}
            - {pkg: "example.org/muster/internal/node", desc: this must not link the node}
            - {pkg: "example.org/muster/agents/", desc: this must not link the standard agents}
        # A node gets its agents from daemon.
        node:
          files: ["${base-path}/internal/node/**", "${base-path}/internal/agent/**", "${base-path}/agents/**", "!$test"]
          deny:
            - {pkg: "example.org/muster/internal/mco", desc: only the commands import the commands}
            - {pkg: "example.org/muster/daemon", desc: only the commands import the commands}
            - {pkg: "example.org/muster/broker", desc: the broker is above this}
            - {pkg: "github.com/nats-io/nats-server", desc: only the broker embeds the server}
            - {pkg: "example.org/muster/client", desc: the client is above this}
            - {pkg: "example.org/muster/internal/caller", desc: the client is above this}
        # The broker only stores and routes.
        broker:
          files: ["${base-path}/broker/**", "!$test"]
          deny:
            - {pkg: "example.org/muster/internal/mco", desc: only the commands import the commands}
            - {pkg: "example.org/muster/daemon", desc: only the commands import the commands}
            - {pkg: "example.org/muster/internal/node", desc: this must not link the node}
            - {pkg: "example.org/muster/agents/", desc: this must not link the standard agents}
            - {pkg: "example.org/muster/client", desc: the client is above this}
            - {pkg: "example.org/muster/internal/caller", desc: the client is above this}
        testkit:
          files: ["$all", "!$test", "!${base-path}/internal/testkit/**", "!${base-path}/test/**"]
          deny:
            - {pkg: example.org/muster/internal/testkit, desc: it is for tests}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Close, Flush, Remove and printing: errors that a caller cannot act on.
      # Code that writes a file it must keep checks them all the same.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
