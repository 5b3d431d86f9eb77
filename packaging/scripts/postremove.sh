#!/bin/sh
# Keys, settings, state and the user stay, even on a purge: a CA cannot be made again.
set -e
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
