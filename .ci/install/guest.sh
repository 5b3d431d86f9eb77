#!/bin/bash
# Installs qemu, and makes the Debian system that the tests tagged "guest" boot in it.
# The system comes from this machine's Debian mirror, and is kept for later runs.
set -euo pipefail

packages=(debootstrap qemu-system-x86 e2fsprogs apt-utils socat)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
fi

release=bookworm
include=systemd,systemd-sysv,udev,dbus,iproute2,procps,nginx-light,linux-image-cloud-amd64
guest=${MUSTER_TOOLS:?}/guest
if [ "$(cat "$guest/contents" 2>/dev/null)" = "$release $include" ]; then
	exit 0
fi

mirror=$("$(dirname "$0")/../debian-mirror")
rm -rf "$guest"
mkdir -p "$guest"
# The namespaces end what debootstrap mounts, and any service that a package starts.
unshare --mount --pid --fork \
	debootstrap --arch=amd64 --variant=minbase --include="$include" "$release" "$guest/root" "$mirror"
rm -rf "$guest"/root/var/cache/apt/archives/*.deb "$guest"/root/var/lib/apt/lists/*_*
echo "$release $include" >"$guest/contents"
