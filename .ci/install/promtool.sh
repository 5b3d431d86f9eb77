#!/bin/bash
# Installs promtool, which checks the metrics and the alert rules. The package is
# only unpacked, because installing it would start a Prometheus server.
set -euo pipefail

if [ ! -x "$MUSTER_TOOLS/bin/promtool" ]; then
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	apt-get download prometheus
	dpkg-deb --extract prometheus_*.deb .
	install -D usr/bin/promtool "$MUSTER_TOOLS/bin/promtool"
fi
