#!/bin/sh
# Install what the tests need besides Python packages. Only as root on Debian is a failure an error: elsewhere,
# tests that lack something skip and say why.
set -eu
cd "$(dirname "$0")/.."

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    scripts/install-opentofu.sh || true
    exit
fi

scripts/install-opentofu.sh &
opentofu=$!
wanted="bwrap=bubblewrap chromium=chromium debootstrap=debootstrap"
docker info >/dev/null 2>&1 || wanted="$wanted dockerd=docker.io"
python3 scripts/services.py $wanted
scripts/sandbox-fixtures.sh base
wait $opentofu
