#!/bin/bash
# Installs the package managers that the package agent's tests run on scratch roots.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends apt-utils createrepo-c dnf rpm zypper
