#!/bin/bash
# Installs Vault, which test/secrets runs as a development server on loopback.
# Debian has no package of it.
set -euo pipefail

version=2.0.1
prefix=${MUSTER_TOOLS:?}/vault-$version

if [ ! -x "$prefix/bin/vault" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is needed to install Vault from conda-forge" >&2
		exit 1
	fi
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "vault=$version"
fi
mkdir -p "$MUSTER_TOOLS/bin"
ln -sf "$prefix/bin/vault" "$MUSTER_TOOLS/bin/vault"
