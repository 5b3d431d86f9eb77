#!/bin/sh
# Both dpkg and rpm run this script. dpkg sets DPKG_ROOT when it installs into another root.
set -e
if [ -n "${DPKG_ROOT:-}" ]; then
	grep -q '^muster:' "$DPKG_ROOT/etc/passwd" && exit 0
	set -- --prefix "$DPKG_ROOT"
else
	set --
fi
if [ $# -gt 0 ] || ! getent passwd muster >/dev/null; then
	useradd "$@" --system --user-group --no-create-home --home-dir /var/lib/muster-broker \
		--shell /usr/sbin/nologin --comment 'Muster broker' muster
fi
if [ $# -eq 0 ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	# It must not wait: the node may be what is running this upgrade.
	systemctl --no-block try-restart muster-broker.service mcod.service || true
fi
