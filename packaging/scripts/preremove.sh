#!/bin/sh
# dpkg says "remove", and rpm 0, only when no other version takes this one's place.
set -e
case "$1" in
remove | 0)
	if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
		systemctl disable --now mcod.service muster-broker.service || true
	fi
	;;
esac
