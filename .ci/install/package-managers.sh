#!/bin/bash
# Installs the package managers that the package agent's tests run on scratch
# roots. OpenRC is only unpacked: installed, it would take over the host's boot.
set -euo pipefail

DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends \
	apt-utils createrepo-c dnf rpm zypper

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
