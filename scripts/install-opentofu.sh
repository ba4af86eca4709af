#!/bin/sh
# Install OpenTofu from conda-forge into .cache/opentofu, for the tests of `agentnb fix --tool`.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/.cache/opentofu
[ -x "$prefix/bin/tofu" ] && exit 0

for installer in micromamba mamba conda; do
    if command -v "$installer" >/dev/null; then
        rm -rf "$prefix" # what an interrupted install left
        exec "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge opentofu
    fi
done
echo "OpenTofu is installed with micromamba, mamba or conda. Put one of them on PATH." >&2
exit 1
