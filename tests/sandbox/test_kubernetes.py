"""What only Kubernetes has. The other files here check it for all that any sandbox must do."""

import io
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import docker
import psutil
import pytest
from click.testing import CliRunner

from agentnb import AgentError
from agentnb.cli import main
from agentnb.sandbox import limits, session
from agentnb.sandbox.backends import images, kubernetes, kubernetes_pod, kubernetes_stream
from agentnb.sandbox.backends.interface import SandboxSpec, Unavailable
from agentnb.sandbox.channel import Channel
from agentnb.sandbox.status import kernel_id
from agentnb.settings import Settings
from tests.sandbox import rig
from tests.sandbox.cluster import IMAGE, running
from tests.sandbox.rig import IDENTITY, eventually

pytestmark = pytest.mark.usefixtures("light_start")


@pytest.fixture(autouse=True)
def no_other_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def cluster(engine):
    return running()


@pytest.fixture
def namespace(cluster, no_other_cluster, monkeypatch):
    """A new one, which enforces the restricted profile. The back end is set to it."""
    name = cluster.new_namespace()
    for variable, value in cluster.variables(name).items():
        monkeypatch.setenv(variable, value)
    yield name
    session.current().stop()
    assert eventually(lambda: not cluster.pods(name)), "a pod is left behind"


@pytest.fixture
def box(namespace, any_box):
    return any_box


def refusal(box, **settings):
    with pytest.raises(AgentError) as raised:
        box.solve("result = 1", **settings)
    return str(raised.value)


def why_unavailable(**settings):
    with pytest.raises(Unavailable) as raised:
        kubernetes.Kubernetes(Settings(**{"image": IMAGE} | settings))
    return str(raised.value)


def changed_kubeconfig(cluster, monkeypatch, tmp_path, part, **changes):
    content = json.loads((cluster.folder / "user.json").read_text())
    content[f"{part}s"][0][part] |= changes
    (tmp_path / "config").write_text(json.dumps(content))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))


def test_the_pod_has_requests_and_limits_and_nothing_of_the_cluster(box, cluster, namespace):
    service = {"metadata": {"name": "warehouse"}, "spec": {"ports": [{"port": 5432}]}}
    cluster.core.create_namespaced_service(namespace, service)
    look = "import os\nresult = open('/proc/self/environ').read(), os.path.exists('/var/run/secrets')"
    variables, has_token = box.value(look, cpus=1, memory="1GB")
    assert ("HOME" in variables, "WAREHOUSE" in variables, "KUBERNETES" in variables) == (True, False, False)
    assert not has_token
    resources = cluster.pod(box.handle).spec.containers[0].resources
    assert resources.limits == {"cpu": "1", "memory": str((1024 + 384 + 512) * 2**20)}
    assert resources.requests == resources.limits | {"cpu": "500m"}


def test_the_tests_namespaces_refuse_a_pod_that_is_not_restricted(cluster, namespace):
    plain = {"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "c", "image": IMAGE}]}}
    with pytest.raises(Exception, match="violates PodSecurity"):
        cluster.core.create_namespaced_pod(namespace, plain)


def test_where_only_a_range_of_users_is_admitted_each_pod_takes_one_of_those(box, cluster, namespace):
    cluster.admit_only_users(namespace, 1_000_680_000, 1_000_689_999)

    def is_in_force():
        pod = kubernetes_pod.manifest(IMAGE, SandboxSpec(2**29, 1, 64, 2**20, idle=60))
        try:
            cluster.core.create_namespaced_pod(namespace, pod, dry_run="All")
        except Exception as refused:
            return "must be in the ranges" in str(refused)

    assert eventually(is_in_force)
    code = "import os, pathlib\npathlib.Path('a').write_text('')\nresult = os.getuid()"
    assert 1_000_680_000 <= box.value(code) <= 1_000_689_999


def test_the_pod_has_a_network_but_the_code_can_open_no_socket(box):
    code = """
import ctypes, socket
kinds = [(family, kind) for family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX) for kind in (1, 2)]
result = {ctypes.CDLL(None).socket(*kind, 0) for kind in kinds}, "eth0" in open("/proc/net/dev").read()
"""
    assert box.value(code) == ({-1}, True)


def test_nothing_of_a_run_is_in_the_nodes_logs(box, cluster, namespace):
    planted = "planted-" + "5be1d0"
    code = "import sys\nprint(given)\nprint(given, file=sys.stderr)\nresult = given"
    assert box.value(f"{code}\nraise ValueError(given)", code, inputs={"given": planted}) == planted
    own = list(cluster.folder.glob(f"logs/pods/{namespace}_*/*/*.log"))
    assert {log.parent.name: log.read_text() for log in own} == {"sandbox": "", "stream": ""}
    servers = list(cluster.folder.glob("logs/*.log"))
    assert {"kubelet.log", "containerd.log", "kube-apiserver.log"} <= {log.name for log in servers}
    assert [log.name for log in servers if planted.encode() in log.read_bytes()] == []
    assert planted not in str(cluster.pod(box.handle))


def test_a_large_value_goes_in_and_comes_out_between_pings(box, monkeypatch):
    monkeypatch.setattr(kubernetes_stream, "PING_SECONDS", 0.01)
    given = os.urandom(40 * 2**20)
    assert box.value("result = given[::-1]", inputs={"given": given}) == given[::-1]


def test_a_folders_name_is_not_expanded(namespace):
    spec = SandboxSpec(2**29, 1, 64, 2**20, idle=60, folders=("/data/$(HOME)/$$ a",))
    with closing(Channel(kubernetes.Kubernetes(Settings.load()), spec, print, lambda: None)) as channel:
        channel.warm([])  # the guest refuses a writable folder whose name it was not given
        assert channel.versions


def test_a_killed_kernels_pod_ends_and_the_next_kernel_deletes_its_record(box, cluster, namespace):
    box.model.says("result = 1")
    script = "import agentnb, os\nagentnb.solve('Go.', 'assert result', audit=False)\nos.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert eventually(lambda: [pod.status.phase for pod in cluster.pods(namespace)] == ["Succeeded"])
    box.value("result = 1")
    assert [pod.status.phase for pod in cluster.pods(namespace)] == ["Running"]


def test_a_program_that_exits_deletes_its_pending_pod(box, cluster, namespace):
    box.model.says("result = 1")
    script = "import agentnb\nprint(agentnb.solve('Go.', 'assert result', cpus=4000, deadline=5).status)"
    with subprocess.Popen([sys.executable, "-c", script]):
        assert eventually(lambda: cluster.pods(namespace))
    assert not cluster.pods(namespace)


def test_the_server_removes_a_pod_only_for_its_own_kernel(box, cluster):
    box.value("result = 1")
    handle = box.handle
    kubernetes.remove_pod("another", handle)
    assert not cluster.pod(handle).metadata.deletion_timestamp
    kubernetes.remove_pod(kernel_id(), handle)
    assert eventually(lambda: not cluster.pod(handle))


def evict_when_busy(cluster, namespace, spared=()):
    def busy():
        pods = [pod for pod in cluster.pods(namespace) if pod.status.phase == "Running"]
        handles = {f"{namespace}/{pod.metadata.name}" for pod in pods} - set(spared)
        with suppress(psutil.NoSuchProcess):
            return [h for h in handles if any(p.name() == "sleep" for p in cluster.processes(h))]

    assert eventually(busy, seconds=90)
    (handle,) = busy()
    name = handle.split("/")[1]
    cluster.core.create_namespaced_pod_eviction(name, namespace, {"metadata": {"name": name}})
    return handle


def test_an_eviction_costs_no_attempt_though_the_quota_allows_one_pod(box, cluster, namespace):
    set_quota(cluster, namespace, pods="1")
    first = box.value(f"result = {IDENTITY}")
    code = f"import os\nif {IDENTITY} == first:\n    os.system('sleep 50')\nresult = 2"
    with ThreadPoolExecutor() as pool:
        result = pool.submit(box.value, code, inputs={"first": first})
        evict_when_busy(cluster, namespace)
        assert result.result() == 2
    assert len(box.model.requests) == 1


def test_a_second_eviction_is_named(box, cluster, namespace):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(box.solve, "import os\nos.system('sleep 50')")
        evict_when_busy(cluster, namespace, spared=[evict_when_busy(cluster, namespace)])
        with pytest.raises(AgentError, match=r"its pod was evicted \(Eviction API"):
            result.result()


def test_a_pod_that_runs_out_of_memory_says_so(box, monkeypatch):
    monkeypatch.setattr(limits, "_LIBRARIES", 0)  # so that the supervisor's own imports pass the limit
    message = refusal(box, memory="12MB")
    assert "its pod ran out of memory (the limit is " in message
    assert "raise `memory`" in message


def test_a_pending_pod_gives_the_schedulers_reason(box, monkeypatch):
    monkeypatch.setattr(kubernetes, "SCHEDULING_SECONDS", 3)
    message = refusal(box, cpus=4000)
    assert "still pending after 3 s: 0/1 nodes are available: 1 Insufficient cpu" in message
    assert "Lower `memory` or `cpus`" in message


def test_an_image_that_cannot_be_pulled_is_named(box):
    message = refusal(box, image="127.0.0.1:1/none:1")  # on the cluster's own loopback interface
    assert "cannot pull the image 127.0.0.1:1/none:1" in message
    assert "connection refused" in message


def set_quota(cluster, namespace, **hard):
    quota = {"metadata": {"name": "team"}, "spec": {"hard": hard}}
    cluster.core.create_namespaced_resource_quota(namespace, quota)
    assert eventually(lambda: cluster.core.read_namespaced_resource_quota("team", namespace).status.used)


def test_a_quota_is_quoted(box, cluster, namespace, monkeypatch):
    monkeypatch.setattr(kubernetes, "RETRY_SECONDS", 0)
    set_quota(cluster, namespace, **{"limits.memory": "1Gi"})
    message = refusal(box)
    assert "exceeded quota: team" in message
    assert "limited: limits.memory=1Gi" in message
    assert "Lower `memory`" in message


def test_an_image_without_python_is_told_so(box):
    assert "lacks python3" in refusal(box, image="agentnb.test/pause:1")


def test_an_image_in_which_code_could_keep_data_is_refused(box, cluster):
    recipe = f"FROM {rig.BASE}\nRUN chmod 755 /root && mkdir -m 777 '/my data'\nVOLUME [\"/my data\"]"
    with closing(docker.from_env(timeout=600)) as engine:
        image, _ = engine.images.build(fileobj=io.BytesIO(recipe.encode()), network_mode="none", rm=True)
        cluster.import_image(engine, image.id, "agentnb.test/open:1")
    message = refusal(box, image="agentnb.test/open:1")
    assert "code could keep data in /my data, /root/.termination-log" in message


@pytest.mark.parametrize(("rule", "verb"), [(0, "create"), (0, "get"), (0, "list"), (1, "get")])
def test_a_right_that_the_role_lacks_is_named(box, cluster, namespace, rule, verb):
    role = cluster.rbac.read_namespaced_role("agentnb", namespace)
    role.rules[rule].verbs.remove(verb)
    cluster.rbac.replace_namespaced_role("agentnb", namespace, role)
    message = refusal(box)
    assert f'cannot {verb} resource "{role.rules[rule].resources[0]}"' in message
    assert f"agentnb kubernetes role -n {namespace}" in message


def test_the_namespace_is_the_kubeconfigs_unless_one_is_set(box, cluster, namespace, monkeypatch, tmp_path):
    changed_kubeconfig(cluster, monkeypatch, tmp_path, "context", namespace=namespace)
    monkeypatch.delenv("AGENTNB_NAMESPACE")
    box.value("result = 1")
    assert box.handle.startswith(f"{namespace}/")
    assert "in the namespace kube-system" in refusal(box, namespace="kube-system")


def test_in_a_pod_its_service_account_is_used(cluster, namespace, monkeypatch, tmp_path):
    from kubernetes.config import incluster_config

    content = json.loads((cluster.folder / "user.json").read_text())
    server = content["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(content["users"][0]["user"]["token"])
    (tmp_path / "namespace").write_text("kube-public")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", server["certificate-authority"])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")
    assert "no kubeconfig and no service account token" in why_unavailable()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server["server"].rpartition(":")[2])
    assert (
        'User "user" cannot list resource "pods" in API group "" in the namespace "kube-public"'
        in why_unavailable()
    )


def test_a_bad_token_is_told_from_a_server_that_is_down(cluster, monkeypatch, tmp_path):
    changed_kubeconfig(cluster, monkeypatch, tmp_path, "user", token="expired")
    assert "refused your credentials" in why_unavailable()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        changed_kubeconfig(cluster, monkeypatch, tmp_path, "cluster", server=server)
        assert f"{server} cannot be reached" in why_unavailable()


def test_a_login_plugin_is_used_and_its_failure_is_quoted(cluster, namespace, monkeypatch, tmp_path):
    token = json.loads((cluster.folder / "user.json").read_text())["users"][0]["user"]["token"]
    kind = {"apiVersion": "client.authentication.k8s.io/v1"}

    def log_in_with(command, *arguments):
        plugin = kind | {"command": command, "args": arguments}
        changed_kubeconfig(cluster, monkeypatch, tmp_path, "user", token="", exec=plugin)

    log_in_with("echo", json.dumps(kind | {"kind": "ExecCredential", "status": {"token": token}}))
    kubernetes.Kubernetes(Settings.load())
    for command, cause in [
        (("sh", "-c", "echo Your session has expired >&2; exit 1"), "Your session has expired"),
        (("absent-auth-plugin",), "No such file or directory: 'absent-auth-plugin'"),
    ]:
        log_in_with(*command)
        message = why_unavailable(namespace=namespace)
        assert ("login plugin" in message, cause in message, "Role" in message) == (True, True, False), (
            message
        )


def test_what_is_missing_before_any_call_is_named(monkeypatch, tmp_path):
    assert "agentnb kubernetes dockerfile" in why_unavailable(image="")
    assert f"The kubeconfig {tmp_path}/none cannot be used" in why_unavailable()
    (tmp_path / "none").write_text("{ not yaml")
    assert "cannot be used" in why_unavailable()
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    assert "pip install kubernetes" in why_unavailable()


def test_the_printed_dockerfile_is_the_one_that_the_tests_image_is_built_from():
    printed = CliRunner().invoke(main, ["kubernetes", "dockerfile", "--base-image", rig.BASE]).output
    assert printed == images.dockerfile(rig.BASE) + "\n"
    assert f'"pytest=={pytest.__version__}"' in printed
    default = CliRunner().invoke(main, ["kubernetes", "dockerfile"]).output
    assert default.startswith(f"FROM python:3.{sys.version_info.minor}-slim\n")
