#!/bin/bash
# Installs the checks that the nrpe agent's tests run.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends monitoring-plugins-basic
