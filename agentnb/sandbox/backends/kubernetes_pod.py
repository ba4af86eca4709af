"""Describe the sandbox's pod to Kubernetes, and read from its status why it does not run."""

import json
import re
import secrets
from importlib.resources import files
from typing import Any

from agentnb.protocol.job import SCRATCH
from agentnb.sandbox.backends.interface import SandboxSpec
from agentnb.sandbox.status import kernel_id

LABEL = ("app.kubernetes.io/managed-by", "agentnb")
KERNEL_ANNOTATION = "agentnb.kernel"
GUEST, STREAM = "sandbox", "stream"  # the containers; guest/pod.py says why there are two
LIFETIME = 24 * 3600  # seconds, in case the node never learns that the kernel has gone
USERS = range(20_000, 60_000)
_ADMITTED_USERS = re.compile(r"runAsUser: Invalid value: \d+: must be in the ranges: \[(\d+), (\d+)\]")
_PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


def command(*arguments: str) -> list[str]:
    source = files("agentnb").joinpath("guest/pod.py").read_text("utf-8")
    return ["python3", "-I", "-S", "-c", source, *arguments]


def manifest(image: str, spec: SandboxSpec, users: range = USERS) -> dict[str, Any]:
    scratch = sorted({*SCRATCH, *spec.folders})
    memory, millicores = str(spec.memory), max(2, round(spec.cpus * 1000))
    # The limit on processes counts all of a user's on the node, so each pod has a user of its own.
    user = secrets.choice(users)
    guest = _container(GUEST, image, command("guest", json.dumps(scratch), *spec.command("python3"))) | {
        "env": [{"name": name, "value": _literal(value)} for name, value in spec.variables.items()],
        "resources": {
            "requests": {"memory": memory, "cpu": f"{millicores // 2}m"},
            "limits": {"memory": memory, "cpu": f"{millicores}m"},
        },
        "volumeMounts": [{"name": f"scratch-{n}", "mountPath": path} for n, path in enumerate(scratch)],
    }
    stream = _container(STREAM, image, command("wait")) | {
        "resources": {
            "requests": {"memory": "64Mi", "cpu": "10m"},
            "limits": {"memory": "64Mi", "cpu": "500m"},
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": "agentnb-",
            "labels": dict([LABEL]),
            "annotations": {KERNEL_ANNOTATION: kernel_id()},
        },
        "spec": {
            "containers": [guest, stream],
            "volumes": [
                {"name": f"scratch-{n}", "emptyDir": {"medium": "Memory", "sizeLimit": str(spec.scratch)}}
                for n in range(len(scratch))
            ],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": user,
                "runAsGroup": user,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "hostname": "sandbox",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": LIFETIME,
            "terminationGracePeriodSeconds": 1,  # with 0, an evicted pod would vanish before it says why
        },
    }


def admitted_users(refusal: str) -> range:
    """Read the namespace's range of users, if OpenShift has refused a pod for lying outside it.

    Left to choose, OpenShift would give every pod the first of them.
    """
    found = _ADMITTED_USERS.search(refusal)
    return range(int(found[1]), int(found[2]) + 1) if found else range(0)


def _container(name: str, image: str, words: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "image": image,
        "command": list(map(_literal, words)),
        "workingDir": "/",
        # Anyone can write this file of the node, and it cannot be left out. So it lies out of reach.
        "terminationMessagePath": "/root/.termination-log",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)`."""
    return text.replace("$", "$$")


def is_running(pod: Any) -> bool:
    running = {status.name for status in pod.status.container_statuses or () if status.state.running}
    return {GUEST, STREAM} <= running


def why_unscheduled(pod: Any) -> str:
    refusals = (c for c in pod.status.conditions or () if (c.type, c.status) == ("PodScheduled", "False"))
    return next((str(refusal.message or refusal.reason) for refusal in refusals), "")


def why_unable_to_start(pod: Any, image: str) -> str:
    """Name a fault that waiting does not mend, and its fix."""
    for status in pod.status.container_statuses or ():
        waiting, ended = status.state.waiting, status.state.terminated
        if waiting and waiting.reason in _PULL_ERRORS:
            return (
                f"The cluster cannot pull the image {image}: {waiting.message}\n"
                "Check `image`, push it to a registry that the nodes reach, "
                "and give the namespace's default service account its pull secret."
            )
        if waiting and (waiting.reason or "").endswith("Error"):
            return f"The sandbox's container cannot be made: {waiting.message}"
        if ended and '"python3": executable file not found' in (ended.message or ""):
            return f"The image {image} lacks python3 on its PATH. Add Python 3.11 or later to it."
    if cause := why_ended(pod):
        return f"The sandbox did not start: {cause}."
    return ""


def why_ended(pod: Any) -> str:
    """Return nothing for a pod that is not known to have ended, or to be ending."""
    status = pod.status
    for condition in status.conditions or ():
        if (condition.type, condition.status) == ("DisruptionTarget", "True"):
            return f"its pod was evicted ({status.message or condition.message})"
    if status.reason:  # such as Evicted, DeadlineExceeded or OutOfmemory
        return f"the node ended its pod ({status.reason}: {status.message})"
    if pod.metadata.deletion_timestamp:
        return "its pod was deleted"
    limits = {container.name: container.resources.limits for container in pod.spec.containers}
    for container in status.container_statuses or ():
        ended = container.state.terminated
        if ended and (ended.exit_code or container.name == GUEST):
            # A container is marked OOMKilled for good, also if only an attempt's process was.
            if ended.reason == "OOMKilled" and ended.exit_code == 137:
                return f"its pod ran out of memory (the limit is {limits[container.name]['memory']})"
            detail = f": {ended.message}" if ended.message else ""
            return f"its container exited with status {ended.exit_code}{detail}"
    return ""
