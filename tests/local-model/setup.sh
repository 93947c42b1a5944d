#!/bin/sh
# Installs llama.cpp's server and a tiny model into DIR, as an independent implementation of the
# OpenAI and Anthropic protocols to test against. Needs micromamba and python3, and about 1.5 GB.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
dir=$(cd "$1" && pwd)

[ -x "$dir/llama/bin/llama-server" ] || micromamba create -y -q -p "$dir/llama" -c conda-forge llama.cpp
if [ ! -f "$dir/smollm2.gguf" ]; then
    python3 -m venv "$dir/venv"
    "$dir/venv/bin/pip" install -q huggingface_hub gguf
    "$dir/venv/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir "$dir/smollm2" \
        config.json merges.txt model.safetensors tokenizer.json tokenizer_config.json vocab.json
    "$dir/venv/bin/python" "$here/to_gguf.py" "$dir/smollm2" "$dir/smollm2.part"
    mv "$dir/smollm2.part" "$dir/smollm2.gguf"
fi
cp "$here/tools.jinja" "$dir/"

cat <<EOF
Start the server with:
  "$dir/llama/bin/llama-server" -m "$dir/smollm2.gguf" --alias smollm2 \\
    --chat-template-file "$dir/tools.jinja" --host 127.0.0.1 --port 18431 -c 8192 -np 1 -t 1 --offline
EOF
