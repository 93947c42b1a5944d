#!/usr/bin/env bash
# Installs pnpm and uv for the sandbox's tests, unless they are there already, and prints their folder.
set -euo pipefail
dir=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-package-managers/$(cksum <"$0" | cut -d' ' -f1)

if [ ! -x "$dir/bin/uv" ]; then
  npm install --global --prefix "$dir" --ignore-scripts --no-audit --no-fund pnpm@10.34.11 >&2
  python3 -m venv "$dir/uv"
  "$dir/uv/bin/pip" install --quiet uv==0.14.0 >&2
  ln -sf ../uv/bin/uv "$dir/bin/uv"
fi
echo "$dir/bin"
