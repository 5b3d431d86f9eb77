#!/bin/bash
# Installs ansible-inventory and ansible-playbook, which read the inventory of mco nodes.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ansible-core
