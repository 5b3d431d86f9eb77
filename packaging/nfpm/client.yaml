name: muster-client
arch: ${ARCH}
version: ${VERSION}
release: "1"
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
umask: 0o022
description: |
  Run actions on a fleet, and account for every node
  This package has mco, the operator's command.
# Both packages install /usr/bin/mco.
conflicts: [mcollective-client]
contents:
  - {src: "${FROM}/mco", dst: /usr/bin/mco, expand: true}
  - {src: bin/share/man/man1/mco.1.gz, dst: /usr/share/man/man1/mco.1.gz}
  - {src: "bin/share/man/man1/mco-*", dst: /usr/share/man/man1/}
  - {src: bin/share/bash-completion/completions/mco, dst: /usr/share/bash-completion/completions/mco}
  - {src: bin/share/fish/vendor_completions.d/mco.fish, dst: /usr/share/fish/vendor_completions.d/mco.fish}
  - {src: bin/share/zsh/site-functions/_mco, dst: /usr/share/zsh/vendor-completions/_mco, packager: deb}
  - {src: bin/share/zsh/site-functions/_mco, dst: /usr/share/zsh/site-functions/_mco, packager: rpm}
  - {src: bin/share/muster/schemas/playbook.schema.json, dst: /usr/share/muster/schemas/playbook.schema.json}
  - {src: bin/share/muster/ruby, dst: /usr/share/muster/ruby, type: tree}
  - {src: LICENSE, dst: /usr/share/doc/muster-client/copyright}
  - {src: "docs/*.md", dst: /usr/share/doc/muster-client/docs/}
