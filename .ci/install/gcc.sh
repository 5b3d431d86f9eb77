#!/bin/bash
# Installs a C compiler, which the race detector needs.
set -euo pipefail
if ! command -v gcc >/dev/null || [ ! -e /usr/include/stdlib.h ]; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends gcc libc6-dev
fi
