#!/bin/sh
# Runs in every node at every boot. containerd and kubelet start only if it succeeds.
# nodekit-boot.service sets SUBNET, NODE_INDEX, FIRST_HOST, MAX_NODES and ENGINE.
set -eu

# The engine gives a privileged container every device of the host. containerd fills a privileged
# pod's /dev from this one, so what goes here goes for pods too.
if mountpoint -q /dev/mapper; then umount /dev/mapper; fi
rm -rf /dev/mapper /dev/disk /dev/block /dev/bsg /dev/nvme* /dev/ng[0-9]* /dev/sg[0-9]* /dev/btrfs-control /dev/zfs
find /dev -xdev -type b -delete
[ -z "$(find /dev -type b)" ]

# The disks that the harness has given this node.
mkdir -p /dev/disk/by-id
cp -R /nodekit/dev/. /dev/

# A container would report the host's boot id.
cat /proc/sys/kernel/random/uuid >/run/nodekit-boot-id
mount --bind /run/nodekit-boot-id /proc/sys/kernel/random/boot_id

# kubelet would set these for the whole host, which would then reboot on any kernel oops.
for setting in kernel/panic kernel/panic_on_oops vm/overcommit_memory vm/panic_on_oom; do
	copy=/run/nodekit-${setting#*/}
	cat "/proc/sys/$setting" >"$copy"
	mount --bind "$copy" "/proc/sys/$setting"
done

# Lowering an OOM score takes CAP_SYS_RESOURCE, which not every host has.
sed -i 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' /etc/containerd/config.toml

mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-nodekit.conflist <<END
{"cniVersion": "0.3.1", "name": "nodekit", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam",
    "routes": [{"dst": "0.0.0.0/0"}], "ranges": [[{"subnet": "10.244.$NODE_INDEX.0/24"}]]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
for i in $(seq 0 $((MAX_NODES - 1))); do
	[ "$i" = "$NODE_INDEX" ] || echo "route replace 10.244.$i.0/24 via $SUBNET.$((FIRST_HOST + i))"
done | ip -batch -

# Docker's bridge is in the host's namespace, so its gateway leads out. Forget the gateway.
if [ "$ENGINE" = docker ]; then ip route replace default dev eth0; fi
