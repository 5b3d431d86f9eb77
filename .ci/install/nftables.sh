#!/bin/bash
# Installs ip and nft. The firewall's tests use them to make network namespaces
# and to read the kernel's rules.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends iproute2 nftables
