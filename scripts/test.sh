#!/bin/sh
# Run pytest with these arguments, after the set-up that needs .venv. TEST_BACKENDS is set where the machine can
# have everything; elsewhere a step may fail, and the tests that need it skip and say why.
set -eu
cd "$(dirname "$0")/.."

for step in "labextension.sh install" "sandbox-fixtures.sh wheels"; do
    scripts/$step || [ -z "${TEST_BACKENDS:-}" ]
done
# Two workers a core, since tests wait for kernels, containers and time limits.
# Files start in the order that tests/conftest.py gives them.
exec ${TEST_BACKENDS:+python scripts/cluster.py} pytest -n 4 --dist loadfile --no-loadscope-reorder "$@"
