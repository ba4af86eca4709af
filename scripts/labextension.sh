#!/bin/sh
# scripts/labextension.sh install   build the Lab extension, and have .venv serve it and the server extension
# scripts/labextension.sh check     type-check and lint it
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
cd "$root/labextension"

case ${1:-} in
install | check) ;;
*) echo "usage: $0 install | check" >&2 && exit 2 ;;
esac

if [ ! -f node_modules/.package-lock.json ] || [ -n "$(find package-lock.json -newer node_modules/.package-lock.json)" ]; then
    npm ci --ignore-scripts --no-audit --no-fund
fi
[ "$1" = check ] && exec npm run --silent check

if [ ! -f dist/package.json ] || [ -n "$(find ./*.json src style ../agentnb/render/*.css -newer dist/package.json)" ]; then
    npm run --silent build
fi
served=$venv/share/jupyter/labextensions/jupyter-agentnb
config=$venv/etc/jupyter/jupyter_server_config.d
rm -rf "$served"
mkdir -p "$(dirname "$served")" "$config"
cp -R dist "$served"
cp jupyter-config/agentnb.json "$config"
