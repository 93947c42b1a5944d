#!/usr/bin/env bash
# Unpacks the programs of a Kubernetes cluster, unless they are there already, and prints their folder.
# It needs micromamba. Nothing is installed, so no service starts.
set -euo pipefail
# The cluster's own user must be able to read the folder, which rules out root's home.
folder=/tmp/harness-tui-kubernetes
mkdir -p "$folder"
[ -O "$folder" ] && [ ! -L "$folder" ] || { echo "$folder belongs to someone else" >&2; exit 1; }
chmod 755 "$folder"
cd "$folder"
if [ ! -e pkg/complete ]; then
  micromamba create -q -y -p "$folder/pkg/conda" -c conda-forge --override-channels \
    kubernetes-{server,client}=1.34.3 >&2
  download() { apt-get download containerd runc etcd-server catatonit >&2; }
  download || { apt-get update >&2 && download; }
  for package in *.deb; do dpkg-deb --extract "$package" pkg/deb && rm "$package"; done
  touch pkg/complete
fi
echo "$folder"
