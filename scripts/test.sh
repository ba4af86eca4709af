#!/bin/sh
# Prepare what some tests need, then run pytest with these arguments. TEST_BACKENDS is set where the machine
# can have everything; elsewhere a step may fail, and the tests that need it skip and say why.
set -eu
cd "$(dirname "$0")/.."

steps=
for step in "labextension.sh install" install-opentofu.sh sandbox-fixtures.sh; do
    scripts/$step &
    steps="$steps $!"
done
for step in $steps; do
    wait "$step" || [ -z "${TEST_BACKENDS:-}" ]
done
exec pytest -n 2 --dist loadfile "$@"
