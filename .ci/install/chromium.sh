#!/bin/bash
# Installs the browser in which the console is tested, and the fonts of its screenshots.
set -euo pipefail
packages=(chromium fonts-inter fonts-liberation)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
fi
