name: muster-daemon
arch: ${ARCH}
version: ${VERSION}
release: "1"
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
umask: 0o022
description: |
  Muster's node daemon and broker
  This package has mcod, and the services mcod and muster-broker.
  Neither is enabled until you enable it.
# No file under /etc/muster or /var/lib belongs to the package, so that no
# upgrade or removal can touch a host's keys, settings or state.
contents:
  - {src: "${FROM}/mcod", dst: /usr/bin/mcod, expand: true}
  - {src: bin/share/man/man1/mcod.1.gz, dst: /usr/share/man/man1/mcod.1.gz}
  - {src: "bin/share/man/man1/mcod-*", dst: /usr/share/man/man1/}
  - {src: bin/share/bash-completion/completions/mcod, dst: /usr/share/bash-completion/completions/mcod}
  - {src: bin/share/fish/vendor_completions.d/mcod.fish, dst: /usr/share/fish/vendor_completions.d/mcod.fish}
  - {src: bin/share/zsh/site-functions/_mcod, dst: /usr/share/zsh/vendor-completions/_mcod, packager: deb}
  - {src: bin/share/zsh/site-functions/_mcod, dst: /usr/share/zsh/site-functions/_mcod, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/muster-daemon/copyright}
  - {src: "docs/*.md", dst: /usr/share/doc/muster-daemon/docs/}
  - {src: "packaging/systemd/*.service", dst: /usr/lib/systemd/system/}
  - {src: packaging/muster.logrotate, dst: /etc/logrotate.d/muster, type: config|noreplace}
  - {src: examples/prometheus/alerts.yaml, dst: /usr/share/doc/muster-daemon/examples/alerts.yaml}
scripts:
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh
overrides:
  deb:
    depends: [passwd]
    suggests: [logrotate]
  rpm:
    depends: [/usr/sbin/useradd]
