#!/bin/bash
# Installs the Debian packages named, without starting their services on this machine.
set -euo pipefail

if dpkg --status "$@" >/dev/null 2>&1; then
    exit 0
fi
if [ ! -e /usr/sbin/policy-rc.d ]; then
    trap 'rm /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
fi
apt-get update --quiet
DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends "$@"
