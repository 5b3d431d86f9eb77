#!/bin/bash
# ssh-agent, ssh-add and ssh-keygen for the sshkey tests; openssl to make a site's CA.
set -euo pipefail
if ! command -v ssh-agent >/dev/null || ! command -v openssl >/dev/null; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-client openssl
fi
