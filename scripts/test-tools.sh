#!/bin/sh
# Install what the tests need besides Python packages. Only as root on Debian is a failure an error: elsewhere,
# tests that lack something skip and say why.
set -eu
cd "$(dirname "$0")/.."

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    scripts/install-opentofu.sh || true
    scripts/test-pythons.sh || true
    exit
fi

# One after the other, since they share a package cache.
(scripts/install-opentofu.sh && scripts/test-pythons.sh) &
conda=$!
wanted="bwrap=bubblewrap chromium=chromium debootstrap=debootstrap java=default-jre-headless podman=podman"
# MariaDB's core package has no plugins, and a test needs the one for federated tables.
wanted="$wanted pg_ctlcluster=postgresql mariadbd-safe=mariadb-server"
docker info >/dev/null 2>&1 || wanted="$wanted dockerd=docker.io"
python3 scripts/services.py $wanted
scripts/sandbox-fixtures.sh base
wait $conda
python3 scripts/cluster.py --install
