#!/usr/bin/env bash
# Unpacks the distribution's package of GitHub's gh, unless it is there already, and prints the program's path.
set -euo pipefail
folder=${XDG_CACHE_HOME:-$HOME/.cache}/harness-tui-gh
mkdir -p "$folder"
cd "$folder"
if [ ! -x usr/bin/gh ]; then
  if ! apt-get download gh >&2; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update >&2
    apt-get download gh >&2
  fi
  dpkg-deb --extract gh_*.deb .
  rm gh_*.deb
fi
echo "$folder/usr/bin/gh"
