#!/bin/bash
# Installs what the tests tagged "legacy" run: Debian's MCollective and its three
# kinds of middleware. The tests start their own copies on loopback, so the
# packages' services must stay stopped. test/netns runs Redis too.
set -euo pipefail

packages=(mcollective mcollective-client activemq rabbitmq-server redis-server)
installed=$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed || true)
[ "$installed" = "${#packages[@]}" ] && exit 0

# Debian's packages ask this program before starting a service; 101 means no.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
	trap 'rm -f "$policy"' EXIT
	printf '#!/bin/sh\nexit 101\n' >"$policy"
	chmod +x "$policy"
fi
answer=0
"$policy" mcollective start || answer=$?
if [ "$answer" != 101 ]; then
	echo "$policy lets packages start their services; install ${packages[*]} yourself and stop them" >&2
	exit 1
fi

# The packages' scripts write sample configurations that name a host "stomp1", which
# mco and mcod would read by default. Only files that this run creates are set aside.
samples=()
for file in /etc/mcollective/{client,server}.cfg; do
	[ -e "$file" ] || samples+=("$file")
done
status=0
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}" || status=$?
for file in "${samples[@]}"; do
	[ ! -e "$file" ] || mv "$file" "$file.dpkg-dist"
done
exit "$status"
