"""Run a command, as root, beside a one-node Kubernetes cluster that ends with it.

Usage: cluster.py COMMAND...    or    cluster.py --install
The cluster has its own network, mounts and processes (cluster_node.py), so it reaches no other host and
changes no setting of the machine. The command gets TEST_CLUSTER, a folder that holds the kubeconfigs
`admin.json` and `user.json`, the socket `containerd.sock`, and the node's `logs`.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from services import CACHE, apt_install, run, say

PROGRAMS = CACHE / "kubelet/bin"
CONDA_PACKAGES = ["kubernetes-server=1.34", "etcd"]
DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "/usr/lib/cni/loopback": "containernetworking-plugins",
}


def install():
    apt_install(DEBIAN_PACKAGES)
    if not (PROGRAMS / "kubelet").exists():
        say(f"Installing Kubernetes from conda-forge into {CACHE}.")
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run(
            [conda(), "create", "-yq", "-p", PROGRAMS.parent, *channel, *CONDA_PACKAGES], check=True
        )


def conda():
    found = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    return found or sys.exit("The tests' cluster needs micromamba or conda, to fetch Kubernetes.")


@contextmanager
def cluster():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Not under the checkout, since a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="agentnb-cluster-") as name:
        folder = Path(name)
        namespaces = [
            "unshare",
            "--net",
            "--mount",
            "--uts",
            "--ipc",
            "--pid",
            "--mount-proc",
            "--kill-child",
        ]
        node = [sys.executable, Path(__file__).with_name("cluster_node.py"), folder]
        with socket.create_server(("127.0.0.1", 0), backlog=128) as entrance:
            say("Starting a private Kubernetes cluster.")
            # It leaves when its stdin closes, so also if this process is killed.
            process = subprocess.Popen(
                [*namespaces, *node, str(entrance.fileno())],
                env={"PATH": f"{PROGRAMS}:{os.environ['PATH']}:/usr/sbin", "HOME": name},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[entrance.fileno()],
                start_new_session=True,
            )
        try:
            with process:
                if not process.stdout.readline():
                    sys.exit("The cluster did not start.")
                yield folder
        finally:
            remove_cgroups(folder)


def remove_cgroups(folder):
    """No namespace holds those of the containers that ran to the end."""
    containers = [path.name for path in folder.glob("containerd/io.containerd.grpc.v1.cri/*/*")]
    for parent in (*Path("/sys/fs/cgroup").glob("k8s.io"), *Path("/sys/fs/cgroup").glob("*/k8s.io")):
        for group in (*(parent / container for container in containers), parent):
            with suppress(OSError):
                group.rmdir()


if __name__ == "__main__":
    install()
    if sys.argv[1:] != ["--install"]:
        with cluster() as folder:
            sys.exit(run(sys.argv[1:], {"TEST_CLUSTER": str(folder)}))
