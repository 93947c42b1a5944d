#!/usr/bin/env bash
# Installs the vendors' Python SDKs and the official MCP SDK, and prints the Python that has them.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-sdks
[ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
"$folder/bin/pip" install --quiet anthropic==2.25.0 google-genai==3.12.0 mcp==2.4.1 ollama==0.6.5 openai==3.77.0 >&2
echo "$folder/bin/python"
