#!/bin/bash
# Runs a command beside a real one-node Kubernetes cluster, and removes the cluster afterwards:
#
#   WORK=$(tests/kubernetes/install.sh) HARNESS=target/debug/harness-tui tests/kubernetes/up.sh COMMAND...
#
# It needs root, and no container engine or registry. The cluster has the image localhost/harness:test,
# which holds HARNESS, and a pool of volumes. The command runs as an unprivileged user in the cluster's
# namespaces, so everyone must be able to read it. KUBECONFIG is the administrator's there, and
# HARNESS_TEST_KUBECONFIG is that of a user with only deploy/role.yaml. The logs stay in WORK/logs.
set -euo pipefail
SELF=$(realpath "$0"); WORK=${WORK:?name a folder}
PKG=$WORK/pkg; HARNESS=$(realpath "${HARNESS:?name the program}")
# Root inside must NOT be root outside: kubelet sets kernel.panic, kernel.panic_on_oops and
# vm.overcommit_memory whenever it can, and the kernel grants that by outside uid alone.
BASE=1000000
IP=192.0.2.1 # kubelet and the API server refuse 127.0.0.1, so lo gets a second address
export PATH=$PKG/conda/bin:$PKG/deb/usr/bin:$PKG/deb/usr/sbin:/usr/sbin:/usr/bin

say() { printf '%5.1fs %s\n' "$(((${EPOCHREALTIME/./} - T0) / 1000))e-3" "$*"; }
die() { say "FAILED: $*"; exit 1; }
await() { # SECONDS COMMAND...
  local end=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS < end)) || die "timed out: $*"; sleep 0.3; done
}

# ---- outside: one cgroup, the namespaces, teardown -------------------------------------------
settings() { (cd /proc/sys; grep . vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,hostname} \
  kernel/keys/root_max* net/ipv4/ip_forward; grep cgroup /proc/self/mounts; cat "$V2/cgroup.subtree_control"); }

outside() {
  T0=${EPOCHREALTIME/./}
  V2=$(findmnt -nft cgroup2 -o TARGET)
  CG=$V2$(sed -n 's/^0:://p' /proc/self/cgroup); CG=${CG%/}/harness-kube.$$
  RUN=$WORK/run.$$; BEFORE=$(settings)
  local old
  for old in "$WORK"/run.[0-9]*; do # what a kill -9 left: an empty cgroup and a folder
    [[ -d $old && ! -e /proc/${old##*.} ]] || continue
    [[ ! -d ${CG%.*}.${old##*.} ]] || find "${CG%.*}.${old##*.}" -depth -type d -exec rmdir {} +
    rm -rf --one-file-system "$old"
  done
  trap teardown EXIT; trap 'exit 130' INT TERM HUP
  mkdir "$RUN" "$CG"
  chown $BASE:$BASE "$RUN" "$CG" "$CG"/cgroup.{procs,threads,subtree_control}
  # --pdeathsig: a kill -9 of this script still takes the cluster with it.
  env -i T0="$T0" RUN="$RUN" CG="$CG" WORK="$WORK" HARNESS="$HARNESS" HOME="$RUN" LANG=C.UTF-8 \
    setpriv --pdeathsig KILL unshare --mount --pid --kill-child --mount-proc "$SELF" --enter "$@" <&0 &
  wait $!
}

enter() { # Still real root, but in mount and pid namespaces of its own. When it ends, all ends.
  echo 0 >"$CG/cgroup.procs"
  umount -R /sys/fs/cgroup # only our copy: the cluster never sees the machine's cgroups
  unshare --user sleep infinity &
  local holder=$!
  until [[ ! /proc/$holder/ns/user -ef /proc/self/ns/user ]]; do sleep 0.02; done
  echo "0 $BASE 65536" >/proc/$holder/uid_map; echo "0 $BASE 65536" >/proc/$holder/gid_map
  nsenter --user -t $holder unshare --mount --net --pid --ipc --uts --cgroup --fork --mount-proc \
    catatonit -- "$SELF" --inside "$@"
}

teardown() {
  local rc=$? left=
  trap '' INT TERM HUP; set +e
  echo 1 >"$CG/cgroup.kill"; wait 2>/dev/null
  await 20 grep -q 'populated 0' "$CG/cgroup.events"
  find "$CG" -depth -type d -exec rmdir {} +
  rm -rf "$WORK/logs"; mv "$RUN/log" "$WORK/logs"; rm -rf --one-file-system "$RUN"
  ps -eo uid= | awk -v b=$BASE '$1 >= b && $1 < b + 65536 {n++} END {exit !n}' && left+=" process"
  grep -q "$RUN" /proc/self/mountinfo && left+=" mount"
  [[ -e $CG ]] && left+=" cgroup"; [[ -e $RUN ]] && left+=" files"
  [[ $BEFORE == "$(settings)" ]] || left+=" settings"
  [[ -z $left ]] || die "left behind:$left"
  say "teardown: no process, mount or cgroup left; settings unchanged; exit $rc"; exit $rc
}

# ---- inside: root of a user namespace --------------------------------------------------------
start() { local name=$1; shift; "$name" "$@" >"log/$name" 2>&1 </dev/null & }

image() { # One layer of this machine's own files. It is the pause image too.
  local r=image/root f sum
  mkdir -p $r/{usr/{bin,lib,lib64,share/git-core/templates},etc,tmp,root}; chmod 1777 $r/tmp
  for f in bin lib lib64; do ln -s usr/$f $r/$f; done
  for f in "$HARNESS" $(type -P catatonit bash sh git env cat sleep ls mkdir rm mv cp touch head tail tee wc \
    sort cut tr grep sed diff id uname dirname basename mktemp chmod true false test sha256sum); do cp "$f" $r/usr/bin; done
  strip "$r/usr/bin/harness-tui"
  { ldd $r/usr/bin/* 2>/dev/null || true; } | grep -oP '\s\K/\S+' | sort -u | while read -r f; do install -D "$f" "$r$f"; done
  cp -a /usr/lib/git-core $r/usr/lib
  install -D /etc/ssl/certs/ca-certificates.crt $r/etc/ssl/certs/ca-certificates.crt
  printf 'root:x:0:0::/root:/bin/bash\nrun:x:1000:1000::/data:/bin/bash\n' >$r/etc/passwd
  tar -C $r -cf image/layer.tar .; sum=$(openssl dgst -sha256 -r image/layer.tar)
  echo '{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:'"${sum%% *}"'"]},
    "config":{"Env":["PATH=/usr/bin"],"Cmd":["catatonit","-P"]}}' >image/config.json
  echo '[{"Config":"config.json","RepoTags":["localhost/harness:test"],"Layers":["layer.tar"]}]' >image/manifest.json
  await 30 ctr version
  tar -C image -c manifest.json config.json layer.tar | ctr -n k8s.io images import - >log/import
}

add_user() { # NAME GROUP FILE
  local token; token=$(openssl rand -hex 16); echo "$token,$1,$1,$2" >>tokens.csv
  cat >"$3" <<END
---
{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $RUN/cert.pem}}],
 users: [{name: u, user: {token: "$token"}}]}
END
}

volumes() { # The cluster can't make volumes on demand, and fsGroup doesn't apply to these.
  for number in {1..30}; do
    install -d -o 1000 -g 1000 "volume/$number"
    cat <<END
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: v$number},
 spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: $RUN/volume/$number}}}
END
  done
}

inside() {
  cd "$RUN"; mkdir -p log volume var/{lib,log} cni/{bin,conf}
  [[ ! -w /proc/sys/kernel/panic ]] || die "machine-wide sysctls are writable"
  hostname node; ip link set lo up; ip addr add $IP/32 dev lo
  mount -t sysfs sysfs /sys; mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mount -t tmpfs tmpfs /run; mount --bind var /var; ln -s /run /var/run; mount --make-rshared /
  mkdir /sys/fs/cgroup/daemons; echo 1 >/sys/fs/cgroup/daemons/cgroup.procs; echo 0 >/sys/fs/cgroup/daemons/cgroup.procs

  # No real CNI. This stand-in gives a pod a loopback of its own, and makes the node Ready.
  echo '{"cniVersion":"0.3.1","name":"none","plugins":[{"type":"loopback"}]}' >cni/conf/none.conflist
  cat >cni/bin/loopback <<'END'
#!/bin/sh
cat >/dev/null; [ "$CNI_COMMAND" = ADD ] || exit 0
nsenter --net="$CNI_NETNS" ip link set lo up
echo '{"cniVersion":"0.3.1","interfaces":[{"name":"'$CNI_IFNAME'","sandbox":"'$CNI_NETNS'"}],
 "ips":[{"version":"4","interface":0,"address":"192.0.2.2/32"}]}'
END
  chmod +x cni/bin/loopback
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/harness:test"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "$RUN/cni/bin", conf_dir = "$RUN/cni/conf" }
END
  start containerd --config containerd.toml
  start etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379

  openssl ecparam -name prime256v1 -genkey -noout -out key.pem
  openssl req -x509 -key key.pem -subj /CN=node -days 2 -addext "subjectAltName=IP:127.0.0.1,IP:$IP" -out cert.pem
  export KUBECONFIG=$RUN/kubeconfig HARNESS_TEST_KUBECONFIG=$RUN/operator-kubeconfig
  add_user admin system:masters "$KUBECONFIG"
  add_user operator users "$HARNESS_TEST_KUBECONFIG"
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $IP --token-auth-file tokens.csv \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --authorization-mode RBAC \
    --service-account-{key,signing-key}-file=key.pem --service-account-issuer https://node \
    --service-cluster-ip-range 10.0.0.0/24 --kubelet-preferred-address-types InternalIP
  image
  await 90 kubectl get --raw /readyz; say "API server ready"

  start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file cert.pem --service-account-private-key-file key.pem --flex-volume-plugin-dir "$RUN/flex"
  start kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
resolvConf: ""
volumePluginDir: $RUN/flex
END
  start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $IP
  await 90 kubectl wait --for condition=Ready node/node --timeout 5s
  await 60 kubectl get serviceaccount/default configmap/kube-root-ca.crt
  volumes | kubectl create -f - -f "${SELF%/*}/../../deploy/role.yaml" >/dev/null
  kubectl create rolebinding harness-tui --role harness-tui --user operator >/dev/null
  say "cluster ready"
  "$@"
}

case ${1:-} in
  --enter) shift; enter "$@" ;;
  --inside) shift; inside "$@" ;;
  *) outside "$@" ;;
esac
