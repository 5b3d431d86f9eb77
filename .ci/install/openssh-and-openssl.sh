#!/bin/bash
# Installs ssh-agent, ssh-add and ssh-keygen for the sshkey provider's tests, and
# openssl, with which the tests make a CA like Puppet's.
set -euo pipefail
if ! command -v ssh-agent >/dev/null || ! command -v openssl >/dev/null; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-client openssl
fi
