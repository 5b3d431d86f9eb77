#!/bin/bash
# Installs the programs that build the archives and that check the packages' files.
set -euo pipefail
packages=(systemd rpm man-db logrotate zip unzip)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
fi
