#!/usr/bin/env bash
# Installs the package managers for the sandbox's tests, unless they are there already, and prints their folder.
set -euo pipefail
dir=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-package-managers/$(cksum <"$0" | cut -d' ' -f1)

if [ ! -x "$dir/bin/uv" ]; then
  npm install --global --prefix "$dir" --ignore-scripts --no-audit --no-fund pnpm@10.34.11 yarn@1.22.22 >&2
  npm install --global --prefix "$dir" --no-audit --no-fund bun@1.5.0 >&2
  python3 -m venv "$dir/uv"
  "$dir/uv/bin/pip" install --quiet uv==0.14.0 poetry==2.5.4 pdm==2.29.4 hishel==1.4.0 >&2
  for tool in poetry pdm uv; do ln -sf "../uv/bin/$tool" "$dir/bin/$tool"; done
fi
echo "$dir/bin"
