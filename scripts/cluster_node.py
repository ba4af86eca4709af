"""Process 1 of the cluster's namespaces, started by cluster.py. Every server ends with it.

Usage: cluster_node.py FOLDER LISTENING_DESCRIPTOR
It prints a line when the node is ready, and leaves when its stdin closes.
"""

import hashlib
import json
import os
import platform
import re
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

API_PORT = 6443
NODE_ADDRESS = "10.99.0.1"  # Kubernetes refuses a loopback address
PAUSE = "agentnb.test/pause:1"
CERTIFICATE = "certificates/apiserver.crt"
TOKENS = {"admin": secrets.token_hex(), "user": secrets.token_hex()}
SERVERS = {}


def shell(*commands):
    for command in commands:
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def start(command):
    program, *arguments = command.split()
    with open(f"logs/{program}.log", "w") as log:
        SERVERS[program] = subprocess.Popen(
            [program, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


def wait_for(program, condition):
    give_up = time.monotonic() + 180
    while time.monotonic() < give_up and SERVERS[program].poll() is None:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.2)
    sys.exit(f"{program} did not get ready:\n{Path(f'logs/{program}.log').read_text()[-3000:]}")


def get(path):
    request = Request(
        f"https://{NODE_ADDRESS}:{API_PORT}{path}", headers={"Authorization": f"Bearer {TOKENS['admin']}"}
    )
    with urlopen(request, context=ssl.create_default_context(cafile=CERTIFICATE), timeout=10) as answer:
        return answer.read()


def isolate():
    shell("ip link set lo up", f"ip address add {NODE_ADDRESS}/32 dev lo")
    # The kubelet would tune these for the whole machine. It cannot, and reads the values that it wants.
    for path in ("/proc/sys/vm", "/proc/sys/kernel"):
        shell(f"mount --bind -o ro {path} {path}")
    for path, value in {
        "vm/overcommit_memory": "1",
        "kernel/panic": "10",
        "kernel/panic_on_oops": "1",
    }.items():
        write(path, value)
        shell(f"mount --bind {path} /proc/sys/{path}")
    # It and containerd write here, whatever they are told.
    for path in ("/run", "/var/log", "/var/lib"):
        shell(f"mount -t tmpfs tmpfs {path}")
    shell("mount --make-rshared /")


def kubeconfig(user, port):
    server = {
        "server": f"https://127.0.0.1:{port}",
        "tls-server-name": "localhost",
        "certificate-authority": os.path.abspath(CERTIFICATE),
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": user, "user": {"token": TOKENS[user]}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        "current-context": "test",
    }


def start_control_plane():
    write("tokens.csv", "{admin},admin,1,system:masters\n{user},user,2\n".format(**TOKENS))
    write("inside.json", kubeconfig("admin", API_PORT))
    shell("openssl ecparam -name prime256v1 -genkey -noout -out accounts.key")
    start("etcd --data-dir /run/etcd --unsafe-no-fsync")
    start(
        f"kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port {API_PORT} "
        f"--cert-dir certificates --advertise-address {NODE_ADDRESS} "
        "--service-cluster-ip-range 10.97.0.0/24 "
        "--token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer test "
        "--service-account-key-file accounts.key --service-account-signing-key-file accounts.key "
        "--kubelet-preferred-address-types InternalIP --disable-admission-plugins TaintNodesByCondition "
        "--feature-gates MutatingAdmissionPolicy=true --watch-cache=false "  # etcd 3.4 is too old for it
        "--runtime-config admissionregistration.k8s.io/v1beta1=true"
    )
    wait_for("kube-apiserver", lambda: get("/readyz"))
    alone = "--kubeconfig inside.json --leader-elect=false --secure-port 0"
    start(f"kube-scheduler {alone}")
    start(
        f"kube-controller-manager {alone} --controllers serviceaccount,resourcequota,root-ca-cert-publisher"
    )


def start_containerd(folder):
    addresses = {"type": "host-local", "subnet": "10.98.0.0/24"}
    plugins = [{"type": "ptp", "ipam": addresses}]
    write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": plugins})
    write(
        "containerd.toml",
        f"""
        version = 2
        root = "{folder}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        grpc.address = "{folder}/containerd.sock"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
        """,
    )
    start("containerd --config containerd.toml")


def import_pause_image():
    """Each pod's namespaces are held by a process that sleeps. Here that is this machine's `sleep`."""
    sleep = shutil.which("sleep")
    files = [sleep, *re.findall(r"/\S+", subprocess.check_output(["ldd", sleep], text=True))]
    with tarfile.open("layer.tar", "w", dereference=True) as layer:
        for file in files:
            layer.add(file)
    digest = hashlib.sha256(Path("layer.tar").read_bytes()).hexdigest()
    image = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Entrypoint": [sleep, "infinity"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    write("image.json", image)
    write("manifest.json", [{"Config": "image.json", "RepoTags": [PAUSE], "Layers": ["layer.tar"]}])
    with tarfile.open("pause.tar", "w") as archive:
        for name in ("layer.tar", "image.json", "manifest.json"):
            archive.add(name)
    wait_for("containerd", Path("containerd.sock").exists)
    shell("ctr --address containerd.sock --namespace k8s.io images import pause.tar")


def start_kubelet(folder):
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "podLogsDir": f"{folder}/logs/pods",
        "volumePluginDir": "/run/volume-plugins",
        "resolvConf": "",
        # Only the API server shares its network.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The machine's cgroups, swap, firewall and disk are not its to manage.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }
    write("kubelet.json", settings)
    start(
        "kubelet --config kubelet.json --kubeconfig inside.json "
        f"--hostname-override node --node-ip {NODE_ADDRESS}"
    )
    wait_for("kubelet", lambda: b"KubeletReady" in get("/api/v1/nodes/node"))


def copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**20):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def forward(client):
    with client, socket.create_connection(("127.0.0.1", API_PORT)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=copy, args=(server, client), daemon=True)
        back.start()
        copy(client, server)
        back.join()


def admit(entrance):
    """This listener was opened outside, and is the only way to the API server."""
    while True:
        threading.Thread(target=forward, args=(entrance.accept()[0],), daemon=True).start()


def leave_when_stdin_closes():
    os.read(0, 1)
    os._exit(0)


def main(folder, descriptor):
    if os.getpid() != 1:
        sys.exit("Run cluster.py, which gives this its own namespaces.")
    threading.Thread(target=leave_when_stdin_closes, daemon=True).start()
    os.chdir(folder)
    os.mkdir("logs")
    isolate()
    start_containerd(folder)
    start_control_plane()
    import_pause_image()
    start_kubelet(folder)
    entrance = socket.socket(fileno=int(descriptor))
    for user in TOKENS:
        write(f"{user}.json", kubeconfig(user, entrance.getsockname()[1]))
    threading.Thread(target=admit, args=(entrance,), daemon=True).start()
    print("ready", flush=True)
    while True:  # containerd's shims become this process's children
        os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
