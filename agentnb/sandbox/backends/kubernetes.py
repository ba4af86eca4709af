"""This back end runs the guest in a pod, from the user's image."""

import atexit
import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from agentnb.errors import AgentError
from agentnb.sandbox.backends import kubernetes_pod
from agentnb.sandbox.backends.interface import Abilities, OnStatus, SandboxSpec, Stream, Unavailable
from agentnb.sandbox.backends.kubernetes_api import ApiError, Pods
from agentnb.sandbox.backends.kubernetes_stream import PodStream
from agentnb.settings import SandboxSettings

RETRY_SECONDS = 15.0  # for the last pod to free its quota, or for an API server to come back
SCHEDULING_SECONDS = 120.0  # an autoscaler may add a node
START_SECONDS = 600.0  # with the pull of the image
_STATUS_SECONDS = 8.0  # for the kubelet to report why a container has ended
_POLL_SECONDS = 0.2


class Kubernetes:
    abilities = Abilities(
        libraries="image",
        needs_process_limit=True,  # a pod has no cap on processes of its own
        blocks_network=False,  # a NetworkPolicy may not be enforced
    )

    def __init__(self, settings: SandboxSettings) -> None:
        if not settings.image:
            raise Unavailable(
                "Kubernetes needs an `image`. Run `agentnb kubernetes dockerfile`, "
                "build and push what it prints, and set `image` to that."
            )
        self._image, self.name = settings.image, f"kubernetes ({settings.image})"
        self._pods = Pods(settings.namespace)
        try:
            self._pods.not_running()  # a harmless call, to find a fault before the model is asked
        except ApiError as error:
            raise Unavailable(self._failure(error)) from None

    def _delete_leftovers(self) -> None:
        """A killed kernel's containers end by themselves, but the record of its pod stays."""
        abandoned = datetime.now(UTC) - timedelta(seconds=2 * START_SECONDS)
        with suppress(ApiError):
            for pod in self._pods.not_running():
                # A young one that waits or has failed may have a kernel that is about to read why.
                if pod.status.phase == "Succeeded" or pod.metadata.creation_timestamp < abandoned:
                    self._pods.delete(pod.metadata.name)

    def start(self, spec: SandboxSpec, progress: OnStatus) -> Stream:
        if spec.tools:
            raise AgentError(
                "A sandbox made from an image takes no program from this machine. Put it in `image`."
            )
        try:
            return self._start(spec, progress)
        except ApiError as error:
            raise AgentError(self._failure(error)) from None

    def _start(self, spec: SandboxSpec, progress: OnStatus) -> Stream:
        self._delete_leftovers()
        name = self._create(spec, progress)
        handle, undeleted = f"{self._pods.namespace}/{name}", _undeleted(os.getpid())
        undeleted[handle] = partial(self._pods.delete, name, 3)

        def delete() -> None:
            with suppress(ApiError):  # its containers end without that
                self._pods.delete(name)
            undeleted.pop(handle, None)

        try:
            self._await_running(name, progress)
            websocket = self._pods.execute(name, kubernetes_pod.STREAM, kubernetes_pod.command("lend"))
        except BaseException:
            delete()
            raise
        return PodStream(handle, websocket, partial(self._why_ended, name), delete)

    def _create(self, spec: SandboxSpec, progress: OnStatus) -> str:
        give_up = time.monotonic() + RETRY_SECONDS
        users = kubernetes_pod.USERS
        while True:
            try:
                return self._pods.create(kubernetes_pod.manifest(self._image, spec, users))
            except ApiError as error:
                if users is kubernetes_pod.USERS and (admitted := kubernetes_pod.admitted_users(str(error))):
                    users = admitted
                    continue
                if not (_is_passing(error) or "exceeded quota" in str(error)) or time.monotonic() > give_up:
                    raise
                progress(f"waiting for the cluster: {error}")
            time.sleep(1)

    def _await_running(self, name: str, progress: OnStatus) -> None:
        began = answered = time.monotonic()
        while True:
            time.sleep(_POLL_SECONDS if time.monotonic() - began < 10 else 1)
            try:
                pod, answered = self._pods.get(name), time.monotonic()
            except ApiError as error:
                if _is_passing(error) and time.monotonic() - answered < RETRY_SECONDS:
                    continue
                raise
            if not pod:
                raise AgentError("The sandbox did not start: its pod was deleted.")
            if fault := kubernetes_pod.why_unable_to_start(pod, self._image):
                raise AgentError(fault)
            if kubernetes_pod.is_running(pod):
                return
            waited, unscheduled = answered - began, kubernetes_pod.why_unscheduled(pod)
            if not pod.spec.node_name and waited > SCHEDULING_SECONDS:
                raise AgentError(
                    f"The sandbox's pod is still pending after {SCHEDULING_SECONDS:g} s: "
                    f"{unscheduled or 'no scheduler has looked at it.'}\n"
                    "Lower `memory` or `cpus`, or try again when the cluster has room."
                )
            if waited > START_SECONDS:
                raise AgentError(
                    f"The node {pod.spec.node_name} has not started the pod in {START_SECONDS:g} s. "
                    f"Run `kubectl events -n {self._pods.namespace} --for pod/{name}`."
                )
            progress(
                f"waiting for a node: {unscheduled}" if unscheduled else f"starting a pod of {self._image}"
            )

    def _why_ended(self, name: str) -> str:
        give_up = time.monotonic() + _STATUS_SECONDS
        with suppress(ApiError):
            while time.monotonic() < give_up:
                if not (pod := self._pods.get(name)):
                    return "its pod was deleted"
                if cause := kubernetes_pod.why_ended(pod):
                    return cause
                time.sleep(_POLL_SECONDS)
        return "the connection to its pod was lost"

    def _failure(self, error: ApiError) -> str:
        said, namespace = str(error), self._pods.namespace
        if not error.status:
            return f"The Kubernetes API at {self._pods.server} cannot be reached: {said}"
        if error.status in (401, 403) and (cause := self._pods.login_failure):
            return (
                f"The kubeconfig's login plugin failed: {cause}\n"
                "Log in again, or install the plugin on the kernel's PATH. `kubectl get pods` uses it too."
            )
        if error.status == 401:
            return f"The Kubernetes API at {self._pods.server} refused your credentials. Log in again."
        if "quota" in said or "usage per" in said:
            fix = (
                "Lower `memory` or `cpus`, stop other kernels' sandboxes, or ask the administrator for more."
            )
        elif " cannot " in said and error.status == 403:
            fix = f"Check `namespace`, or ask for the Role from `agentnb kubernetes role -n {namespace}`."
        else:
            fix = "Check `namespace`, or show this to the cluster's administrator."
        return f"Kubernetes refused the sandbox's pod in the namespace {namespace}: {said}\n{fix}"


def _is_passing(error: ApiError) -> bool:
    return error.status in (0, 409, 429, 502, 503, 504)


@cache
def _undeleted(pid: int) -> dict[str, Callable[[], None]]:
    """Return this process's pods, which are deleted at exit. One that is pending would not end by itself."""
    deletions: dict[str, Callable[[], None]] = {}

    def delete_all() -> None:
        with suppress(ApiError):
            for delete in list(deletions.values()) if os.getpid() == pid else ():
                delete()

    atexit.register(delete_all)
    return deletions


def remove_pod(kernel: str, handle: str) -> None:
    """Delete a sandbox's pod if it is this kernel's. Raise OSError if it may still be running."""
    namespace, _, name = handle.partition("/")
    if not name:
        return
    try:
        pods = Pods(namespace)
    except Unavailable as error:
        raise OSError(error) from None
    pod = pods.get(name)
    if pod and (pod.metadata.annotations or {}).get(kubernetes_pod.KERNEL_ANNOTATION) == kernel:
        pods.delete(name)
