"""The cluster that scripts/cluster.py has started, as its administrator sees it. No other is ever used."""

import fcntl
import functools
import os
import secrets
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import docker
import psutil
import pytest
import yaml
from click.testing import CliRunner

from agentnb.cli import main
from tests.conftest import require
from tests.sandbox import rig

IMAGE = "agentnb.test/sandbox:1"
# One node runs the sandboxes of every test at once, so this namespace overcommits, as some clusters do.
SHARED = "overcommitted"
_SMALL_REQUESTS = """
object.spec.containers.map(c, Object.spec.containers{
    name: c.name, resources: Object.spec.containers.resources{requests: {"cpu": "1m", "memory": "1Mi"}}
})"""


class Cluster:
    def __init__(self, folder):
        from kubernetes import client, config

        self.folder = folder
        self.client = config.new_client_from_config(str(folder / "admin.json"))
        self.core, self.rbac = client.CoreV1Api(self.client), client.RbacAuthorizationV1Api(self.client)

    def variables(self, namespace=SHARED):
        """Those that select the back end, for a user who has the printed Role and no other right."""
        return {
            "AGENTNB_SANDBOX": "kubernetes",
            "AGENTNB_IMAGE": IMAGE,
            "AGENTNB_NAMESPACE": namespace,
            "KUBECONFIG": str(self.folder / "user.json"),
        }

    def new_namespace(self, name=None):
        name = name or f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.core.create_namespace({"metadata": {"name": name, "labels": labels}})
        role = yaml.safe_load(CliRunner().invoke(main, ["kubernetes", "role", "-n", name]).output)
        self.rbac.create_namespaced_role(name, role)
        binding = {
            "metadata": {"name": "agentnb"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "agentnb"},
            "subjects": [{"kind": "User", "name": "user"}],
        }
        self.rbac.create_namespaced_role_binding(name, binding)
        assert rig.eventually(lambda: self.core.list_namespaced_service_account(name).items)
        return name

    def overcommit(self, namespace):
        patch = f"Object{{spec: Object.spec{{containers: {_SMALL_REQUESTS}}}}}"
        mutation = {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": patch}}
        self._add_policy("Mutating", namespace, {"reinvocationPolicy": "Never", "mutations": [mutation]}, {})

    def admit_only_users(self, namespace, least, most):
        """Refuse any other user, in the words of OpenShift's `restricted-v2`."""
        user = "object.spec.securityContext.runAsUser"
        words = (
            '\'unable to validate against any security context constraint: [provider "anyuid": Forbidden: '
            "not usable by user or serviceaccount, provider restricted-v2: .containers[0].runAsUser: "
            f"Invalid value: ' + string({user}) + ': must be in the ranges: [{least}, {most}]]'"
        )
        rule = {"expression": f"{user} >= {least} && {user} <= {most}", "messageExpression": words}
        policy = {"validations": [rule | {"reason": "Forbidden"}]}
        self._add_policy("Validating", namespace, policy, {"validationActions": ["Deny"]})

    def _add_policy(self, kind, namespace, policy, binding):
        from kubernetes import client

        pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
        match = {"matchConstraints": {"resourceRules": [pods], "namespaceSelector": selector}}
        group, version = "admissionregistration.k8s.io", "v1beta1" if kind == "Mutating" else "v1"
        for name, plural, spec in (
            ("AdmissionPolicy", "admissionpolicies", policy | match),
            ("AdmissionPolicyBinding", "admissionpolicybindings", binding | {"policyName": namespace}),
        ):
            body = {"apiVersion": f"{group}/{version}", "kind": kind + name, "metadata": {"name": namespace}}
            client.CustomObjectsApi(self.client).create_cluster_custom_object(
                group, version, kind.lower() + plural, body | {"spec": spec}
            )

    def import_image(self, engine, image, name):
        """Copy an image from the Docker engine to the node."""
        ctr = ["ctr", "--address", self.folder / "containerd.sock", "--namespace", "k8s.io", "images"]
        engine.api.tag(image, *name.split(":"))
        try:
            with subprocess.Popen([*ctr, "import", "-"], stdin=subprocess.PIPE) as importing:
                importing.stdin.writelines(engine.api.get_image(name))
            assert not importing.returncode
        finally:
            engine.api.remove_image(name)

    def pods(self, namespace):
        return self.core.list_namespaced_pod(namespace).items

    def pod(self, handle):
        namespace, name = handle.split("/")
        return next(
            iter(self.core.list_namespaced_pod(namespace, field_selector=f"metadata.name={name}").items), None
        )

    def delete(self, handle):
        self.core.delete_namespaced_pod(*reversed(handle.split("/")))

    def processes(self, handle, container="sandbox"):
        """Those of one of a pod's containers, the oldest first."""
        (status,) = (s for s in self.pod(handle).status.container_statuses if s.name == container)
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if status.container_id.split("/")[-1] in Path(f"/proc/{process.pid}/cgroup").read_text():
                    found.append(process)
        return sorted(found, key=psutil.Process.create_time)


@functools.cache
def running():
    """Test processes take turns, so the image is imported once."""
    if not (folder := os.environ.get("TEST_CLUSTER")):
        pytest.skip("This needs the cluster that `make test` starts as root. See scripts/cluster.py.")
    require("docker")  # which builds the image
    cluster = Cluster(Path(folder))
    with open(cluster.folder / "lock", "w") as lock, closing(docker.from_env(timeout=600)) as engine:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prepared := cluster.folder / "prepared").exists():
            cluster.import_image(engine, rig.built_image(engine), IMAGE)
            cluster.overcommit(SHARED)
            cluster.new_namespace(SHARED)
            prepared.touch()
    return cluster
