#!/usr/bin/env bash
# Runs COMMAND against a throw-away Kubernetes whose one node has IMAGE, a volume, and eight GPUs that exist only
# for the scheduler. Everything lives in private namespaces and ends with COMMAND. See docs/what-was-run.md.
set -euo pipefail

if [[ $$ != 1 ]]; then
    : "${2:?usage, as root: one_node_cluster.sh IMAGE COMMAND...}"
    state=$(mktemp -d)
    trap 'rm -rf "$state"; find /sys/fs/cgroup -depth -type d -path "*/k8s.io*" -delete' EXIT
    printf 'FROM %s\nENTRYPOINT ["sleep", "infinity"]' "$1" | docker build --quiet --tag tritoncheck-pause:local -
    docker save --output "$state/image.tar" "$1" tritoncheck-pause:local
    docker image rm tritoncheck-pause:local
    unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc "$0" "$state" "$@"
    exit
fi
state=$1
shift 2
until_true() { for _ in {1..300}; do "$@" &> "$state/last-try" && return; sleep 1; done; tail "$state"/*.log; return 1; }
start() { "$@" &> "$state/$1.log" & }

# The kubelet insists on these kernel settings. It is shown them in private files, and the machine's own stay.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" > "$state/${setting##*/}"
    mount --bind "$state/${setting##*/}" "/proc/sys/${setting%=*}"
done
for folder in /run /var/lib /var/log; do mkdir -p "$state$folder" && mount --bind "$state$folder" "$folder"; done
hostname node
ip link set lo up
ip address add 10.0.0.1/32 dev lo

cd "$state"
mkdir cni volume
echo '{"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
       "ipam": {"type": "host-local", "subnet": "10.1.0.0/24"}}' > cni/pods.conf
cat > containerd.toml << END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "tritoncheck-pause:local"
restrict_oom_score_adj = true
cni = { bin_dir = "${CNI_PLUGINS:-/usr/lib/cni}", conf_dir = "$state/cni" }
END
cat > kubelet.yaml << END
---
{ apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, protectKernelDefaults: true,
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }, authorization: { mode: AlwaysAllow },
  cgroupsPerQOS: false, enforceNodeAllocatable: [], failCgroupV1: false, failSwapOn: false, resolvConf: "",
  makeIPTablesUtilChains: false, volumePluginDir: $state/plugins, imageGCHighThresholdPercent: 100,
  evictionHard: { memory.available: 1Mi } }
END
openssl genrsa -out key.pem 2048
echo "$(openssl rand -hex 16),admin,1,system:masters" > tokens.csv
export KUBECONFIG=$state/kubeconfig
{
    kubectl config set-cluster one --server=https://127.0.0.1:6443 --insecure-skip-tls-verify
    kubectl config set-credentials admin --token="$(cut -d, -f1 tokens.csv)"
    kubectl config set-context one --cluster=one --user=admin
    kubectl config use-context one
} > /dev/null

start etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --token-auth-file=tokens.csv \
    --service-account-{key-file,signing-key-file}=key.pem --service-account-issuer=one --advertise-address=10.0.0.1 \
    --service-cluster-ip-range=10.2.0.0/24 --kubelet-preferred-address-types=InternalIP --watch-cache=false
start containerd --config=containerd.toml
until_true ctr --namespace=k8s.io images import image.tar
until_true kubectl get --raw=/readyz
start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false
start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false
start kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.yaml --node-ip=10.0.0.1
until_true kubectl wait --for=condition=Ready node/node
until_true kubectl get serviceaccount default
kubectl patch node node --subresource=status --patch='{"status": {"capacity": {"nvidia.com/gpu": "8"}}}'
kubectl create -f - << END
{ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "one" }, "spec": {
  "capacity": { "storage": "100Gi" }, "accessModes": ["ReadWriteMany"], "hostPath": { "path": "$state/volume" } } }
END
cd - > /dev/null
"$@"
