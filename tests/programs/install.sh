#!/usr/bin/env bash
# Installs the pinned agent programs, unless they are there already, and prints the folder of their commands.
# Usage: tests/programs/install.sh [DIR]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
pins=$(cat "$here/package-lock.json" "$here/install.sh" | cksum | cut -d' ' -f1)
dir=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-programs/$pins}

if [ ! -x "$dir/bin/opencode" ]; then
  mkdir -p "$dir/bin"
  cd "$dir"
  cp "$here/package.json" "$here/package-lock.json" .
  # Their install scripts only put the native binaries in place, which the links below do too.
  npm ci --ignore-scripts --no-audit --no-fund >&2
  platform=$(node -p 'process.platform + "-" + process.arch')
  pinned=$PWD/node_modules/node-$platform/bin/node
  ln -sf "$([ -x "$pinned" ] && echo "$pinned" || command -v node)" bin/node
  ln -sf "../node_modules/@anthropic-ai/claude-code-$platform/claude" bin/claude
  ln -sf ../node_modules/@openai/codex/bin/codex.js bin/codex
  ln -sf ../node_modules/@google/gemini-cli/bundle/gemini.js bin/gemini
  ln -sf "../node_modules/opencode-$platform/bin/opencode" bin/opencode
fi
cd "$dir/bin" && pwd
