name: muster-mcollectived
arch: ${ARCH}
version: ${VERSION}
release: "1"
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  Muster's node daemon under MCollective's name
  A link from mcollectived to mcod, for init scripts that name the old daemon.
depends: [muster-daemon]
conflicts: [mcollective]
contents:
  - {src: ../bin/mcod, dst: /usr/sbin/mcollectived, type: symlink}
