#!/bin/bash
# Makes the Debian system, with Puppet and puppet-lint, that the tests tagged "puppet" run in.
# The system comes from this machine's Debian mirror, and is kept for later runs.
#
# Facter asks cloud metadata addresses for some facts. So Puppet is never installed on this
# machine itself, those facts are blocked, and nothing in the system runs with a network.
set -euo pipefail

if ! dpkg -s debootstrap >/dev/null 2>&1; then
	DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends debootstrap
fi

release=bookworm
include=puppet-agent,puppet-lint,iproute2,cron,openssl,openssh-client,procps
blocklist='facts : { blocklist : [ "ec2_metadata", "ec2_userdata", "az_metadata", "gce", "cloud" ] }'
puppet=${MUSTER_TOOLS:?}/puppet
if [ "$(cat "$puppet/contents" 2>/dev/null)" = "$release $include $blocklist" ]; then
	exit 0
fi

mirror=$("$(dirname "$0")/../debian-mirror")
rm -rf "$puppet"
mkdir -p "$puppet"
# The first stage downloads and unpacks, and runs no package's script.
unshare --mount --pid --fork \
	debootstrap --foreign --variant=minbase --include="$include" "$release" "$puppet/root" "$mirror"

# Debian's Facter reads the first directory, and Puppet's own packages read the second.
for directory in etc/facter etc/puppetlabs/facter; do
	mkdir -p "$puppet/root/$directory"
	echo "$blocklist" >"$puppet/root/$directory/facter.conf"
done

# The namespaces take the network away, and end what the packages' scripts mount or start.
unshare --net --mount --pid --fork chroot "$puppet/root" /debootstrap/debootstrap --second-stage
rm -rf "$puppet"/root/var/cache/apt/archives/*.deb "$puppet"/root/var/lib/apt/lists/*_*
echo "$release $include $blocklist" >"$puppet/contents"
