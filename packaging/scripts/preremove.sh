#!/bin/sh
# dpkg passes "remove", and rpm passes 0, on a removal but not on an upgrade.
set -e
case "$1" in
remove | 0)
	if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
		systemctl disable --now mcod.service muster-broker.service || true
	fi
	;;
esac
