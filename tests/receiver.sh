#!/usr/bin/env bash
# Installs otel-tui, a real OpenTelemetry receiver, unless it is there already, and prints its path.
# It needs micromamba.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-receiver
[ -x "$folder/bin/otel-tui" ] ||
  micromamba create -q -y -p "$folder" -c conda-forge --override-channels otel-tui=0.7.1 >&2
echo "$folder/bin/otel-tui"
