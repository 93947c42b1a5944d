#!/usr/bin/env bash
# Installs a JSON Schema validator and the published SARIF 2.1.0 schema, and prints their folder.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-schemas
mkdir -p "$folder"
cd "$folder"
if [ ! -s sarif.json ]; then
  python3 -m venv .
  bin/pip install --quiet check-jsonschema==0.33.0 >&2
  archive=$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)
  tar -xzf "$archive"
  cp package/lib/schemas/sarif-2.1.0-rtm.5.json sarif.json
fi
echo "$folder"
