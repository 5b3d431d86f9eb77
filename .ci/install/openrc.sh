#!/bin/bash
# Installs OpenRC for the service agent's tests. The packages are only unpacked,
# because installing them would replace the host's init system.
set -euo pipefail

openrc=${MUSTER_TOOLS:?}/openrc
if [ ! -x "$openrc/sbin/rc-service" ]; then
	debs=$(mktemp -d)
	trap 'rm -rf "$debs"' EXIT
	(cd "$debs" && apt-get download --quiet --option APT::Sandbox::User=root openrc librc1 libeinfo1)
	mkdir -p "$openrc"
	for deb in "$debs"/*.deb; do
		dpkg-deb --extract "$deb" "$openrc"
	done
fi
