"""The calls to one namespace of a cluster, through the official client. The Role allows these and no more."""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agentnb.sandbox.backends.interface import Unavailable
from agentnb.sandbox.backends.kubernetes_pod import LABEL

_TIMEOUT = 60  # seconds for one call, which is also the API server's own limit


class ApiError(OSError):
    """The API server refused a call, or did not answer. Then `status` is 0."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Pods:
    def __init__(self, namespace: str = "") -> None:
        try:
            from kubernetes import client
        except ImportError:
            raise Unavailable(
                "The Kubernetes client is not installed. Run `pip install kubernetes`."
            ) from None

        self._configuration = client.Configuration()
        with _logged_errors() as logged:  # the client goes on without credentials if a login plugin fails
            current = _load(self._configuration)
        self.login_failure = "\n".join(logged)
        self.namespace, self.server = namespace or current, str(self._configuration.host)
        self._api = self._new_api()

    def _new_api(self) -> Any:
        from kubernetes import client

        return client.CoreV1Api(client.ApiClient(self._configuration))

    def create(self, manifest: dict[str, Any]) -> str:
        with _api_errors():
            pod = self._api.create_namespaced_pod(self.namespace, manifest, _request_timeout=_TIMEOUT)
        return str(pod.metadata.name)

    def get(self, name: str) -> Any:
        """Return None if there is no such pod."""
        with _api_errors(ignore=404):
            return self._api.read_namespaced_pod(name, self.namespace, _request_timeout=_TIMEOUT)

    def not_running(self) -> list[Any]:
        """Return the sandboxes' pods, of any kernel, that wait or have ended."""
        selectors = {"label_selector": "=".join(LABEL), "field_selector": "status.phase!=Running"}
        with _api_errors():
            found = self._api.list_namespaced_pod(self.namespace, **selectors, _request_timeout=_TIMEOUT)
        return list(found.items)

    def delete(self, name: str, seconds: int = _TIMEOUT) -> None:
        with _api_errors(ignore=404):
            self._api.delete_namespaced_pod(name, self.namespace, _request_timeout=seconds)

    def execute(self, name: str, container: str, command: list[str]) -> Any:
        """Return the open WebSocket of an `exec`."""
        from kubernetes.stream import stream

        # For the call, `stream` changes the client that it is given, so that must be no other thread's.
        connect = self._new_api().connect_get_namespaced_pod_exec
        pipes = {"stdin": True, "stdout": True, "stderr": True, "tty": False}
        with _api_errors():
            return stream(
                connect, name, self.namespace, container=container, command=command, **pipes,
                binary=True, _preload_content=False,
            ).sock  # fmt: skip


def _load(configuration: Any) -> str:
    """Load what kubectl would: a kubeconfig, else this pod's service account. Return the namespace."""
    from kubernetes import config

    # The client reads KUBECONFIG only once, when it is imported.
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    try:
        if os.environ.get("KUBECONFIG") or os.path.exists(os.path.expanduser(paths)):
            config.load_kube_config(paths, client_configuration=configuration, persist_config=False)
            return str(config.list_kube_config_contexts(paths)[1]["context"].get("namespace") or "default")
    except Exception as error:  # from YAML, a login plugin or a missing key
        raise Unavailable(f"The kubeconfig {paths} cannot be used: {error}") from None
    try:
        config.load_incluster_config(configuration)
        return Path(config.incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
    except (config.ConfigException, OSError):
        raise Unavailable(
            "There is no kubeconfig and no service account token. Set KUBECONFIG or, in a pod, "
            "ask the administrator for a service account with the Role that `agentnb kubernetes role` prints."
        ) from None


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """Gather the errors that this thread logs."""
    messages, thread = [], threading.get_ident()

    class Gatherer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                messages.append(record.getMessage())

    logging.root.addHandler(handler := Gatherer(logging.ERROR))
    try:
        yield messages
    finally:
        logging.root.removeHandler(handler)


@contextmanager
def _api_errors(ignore: int | None = None) -> Iterator[None]:
    from kubernetes.client.exceptions import ApiException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except HTTPError as error:
        raise ApiError(0, str(getattr(error, "reason", None) or error)) from None
    except ApiException as error:
        refusal: Any = error
        if hasattr(error.__context__, "resp_body"):  # a WebSocket's handshake, which the client flattens
            refusal = error.__context__
        status = getattr(refusal, "status_code", None) or error.status or 0
        message = str(error.reason)
        with suppress(TypeError, ValueError, KeyError):
            message = json.loads(getattr(refusal, "resp_body", None) or error.body or "")["message"]
        if status != ignore:
            raise ApiError(status, message) from None
