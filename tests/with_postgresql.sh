#!/bin/sh
# Run a command beside a PostgreSQL server of its own, whose URL is in POSTGRESQL_URL.
set -eu
PATH=$PATH:$(ls -d /usr/lib/postgresql/*/bin 2>/dev/null | tail -n 1)
folder=$(mktemp -d)
owner=
if [ "$(id -u)" = 0 ]; then  # the server refuses to run as root
    chown nobody "$folder"
    owner="runuser -u nobody --"
fi
server() { (cd "$folder" && $owner "$(command -v pg_ctl)" -s -D data "$@"); }
trap 'server stop -m immediate; rm -rf "$folder"' EXIT
server init -o "-U postgres -A trust -E UTF8 --no-sync"
server start -l log -o "-c listen_addresses='' -k $folder"
POSTGRESQL_URL="postgresql+psycopg://postgres@/postgres?host=$folder" "$@"
