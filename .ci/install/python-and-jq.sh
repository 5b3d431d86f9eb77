#!/bin/bash
# Installs the programs that the generated external agents use.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 jq
