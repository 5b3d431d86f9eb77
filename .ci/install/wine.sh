#!/bin/bash
# Installs Wine, under which test/dist runs the Windows programs.
set -euo pipefail
packages=(wine wine64 binutils-mingw-w64-x86-64)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
fi
