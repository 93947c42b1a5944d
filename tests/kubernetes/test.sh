#!/usr/bin/env bash
# Runs the tests that need a Kubernetes cluster, or says that they were skipped if none can start here.
set -euo pipefail
cd "$(dirname "$0")/../.."
skip() { echo "note: the Kubernetes tests were skipped, because $1"; exit 0; }
[ "$(id -u)" = 0 ] || skip "the cluster needs root"
command -v micromamba >/dev/null || skip "micromamba is missing"

tests=$(cargo test --test it --no-run --message-format json |
  sed -n 's/.*"executable":"\([^"]*\/deps\/it-[^"]*\)".*/\1/p')
WORK=$(tests/kubernetes/install.sh)
export WORK HARNESS=${tests%/deps/*}/harness-tui
log=$(mktemp)
trap 'rm -f "$log"' EXIT
tests/kubernetes/up.sh sh -c 'test -x "$0" && echo "the tests can start" && exec "$0" "$@"' \
  "$tests" "${1:-runs::remote::cluster}" --ignored --test-threads 2 2>&1 | tee "$log" && exit 0
grep -q "the tests can start" "$log" || skip "the cluster can't start here, or its user can't read $tests"
exit 1
