#!/bin/bash
# Network namespaces and a second view of the kernel's rules, for the firewall;
# real checks, for nrpe; and what the generated external agents use.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends iproute2 nftables monitoring-plugins-basic python3 jq
