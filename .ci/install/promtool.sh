#!/bin/bash
# For the tests of packages, alert rules and Windows nodes.
set -euo pipefail
packages=(wine wine64 binutils-mingw-w64-x86-64 systemd rpm man-db logrotate zip unzip)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
fi

# Installing Debian's prometheus would start a server; only its checker is needed.
if [ ! -x "$MUSTER_TOOLS/bin/promtool" ]; then
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	apt-get download prometheus
	dpkg-deb --extract prometheus_*.deb .
	install -D usr/bin/promtool "$MUSTER_TOOLS/bin/promtool"
fi
