"""Provide Docker's image: an empty one to mount into, the user's own, or one built to match the kernel."""

import hashlib
import io
import json
import os
import re
import sys
import tarfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from importlib import metadata
from typing import TYPE_CHECKING, Any

from agentnb.errors import AgentError
from agentnb.sandbox.backends import pip_config
from agentnb.sandbox.backends.interface import OnStatus, Pins

if TYPE_CHECKING:
    from docker import DockerClient

# Those of these that the kernel has go into every built image.
LIBRARIES = (
    *("pytest", "cloudpickle", "narwhals", "numpy", "pyarrow", "pandas", "polars", "duckdb", "scipy"),
    *("scikit-learn", "statsmodels", "matplotlib", "seaborn", "pandera", "openpyxl", "requests", "tzdata"),
    *("plotly", "altair", "sqlalchemy", "xlrd"),
    *("pyarrow-hotfix", "rich"),  # which Ibis needs, though only its extras say so
)
_BUILT, _VENV = "agentnb-sandbox", "/opt/agentnb"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_BUILD_SECONDS = 3600
_URL = re.compile(r"(\w+://)(?:\S*@)?([^/?\s]*)\S*")  # any part but its host can be a credential

failures: dict[tuple[str, ...], str] = {}  # pins that pip could not install for this kernel, and its words


class _Failed(Exception):
    pass


def _tag(name: str, contents: object) -> str:
    return f"{name}:{hashlib.sha256(repr(contents).encode()).hexdigest()[:12]}"


def empty(client: "DockerClient", links: dict[str, str]) -> str:
    tag = _tag("agentnb-empty", sorted(links.items()))
    if not client.api.images(tag):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path, target in links.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.type, entry.linkname = tarfile.SYMTYPE, target
                tar.addfile(entry)
        client.api.import_image_from_data(archive.getvalue(), tag)  # Podman ignores a tag that is given apart
    return tag


def obtain(client: "DockerClient", image: str, progress: OnStatus) -> dict[str, Any]:
    """Return the image's description, after pulling the image if need be."""
    from docker.errors import APIError, ImageNotFound

    with suppress(ImageNotFound):
        return dict(client.api.inspect_image(image))
    try:
        for event in _pull(client, image):
            progress(f"pulling {image}: {event.get('status', '')}")
        return dict(client.api.inspect_image(image))
    except APIError as error:
        raise AgentError(
            f"The image {image} is not on the engine and cannot be pulled: {error.explanation}\n"
            "Check its name, or run `docker pull` or `docker build` yourself."
        ) from None


def _pull(client: "DockerClient", image: str) -> Any:
    from docker.errors import APIError, DockerException

    try:
        return client.api.pull(image, stream=True, decode=True)
    except APIError:
        raise
    except DockerException:  # a credential helper is missing or broken, and a public image needs none
        return client.api.pull(image, stream=True, decode=True, auth_config={})


def pins() -> list[str]:
    found = []
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{library}=={metadata.version(library).partition('+')[0]}")
    return found


def _base(named: str) -> str:
    return named or f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"


def _commands(more: Sequence[str] = ()) -> list[list[str]]:
    pip = [f"{_VENV}/bin/pip", "install", "--no-cache-dir", "--progress-bar=off"]
    if more:
        return [[*pip, "--no-deps", *more]]
    return [["python3", "-m", "venv", "--system-site-packages", _VENV], [*pip, *pins()]]


def dockerfile(base: str, more: Pins = ()) -> str:
    """The second stage keeps the arguments, which may hold a password, out of the image's history."""
    commands = [command for group in ((), *more) for command in _commands(group)]
    return "\n".join([
        f"FROM {_base(base)}",
        "USER root",
        *(f"ARG {name}" for name in pip_config.VARIABLES),
        *(f"RUN {json.dumps(command)}" for command in commands),
        f"FROM {_base(base)}",
        f"COPY --from=0 {_VENV} {_VENV}",
        f"ENV PATH={_VENV}/bin:$PATH",
    ])  # fmt: skip


def pinned(client: "DockerClient", base: str, progress: OnStatus, more: Pins = ()) -> str:
    """Return an image with the kernel's library versions. It is built once for each set of them."""
    try:
        image = _layer(client, _base(base), _commands(), progress)
    except _Failed as failed:
        raise AgentError(
            f"Building the sandbox's image from {_base(base)} failed:\n{failed}\n"
            "`base_image` needs python3 with venv, and the engine must reach your package index. "
            "Or name a finished image with `image`."
        ) from None
    for group in (group for group in more if group not in failures):
        try:
            image = _layer(client, image, _commands(group), progress)
        except _Failed as failed:  # it may not exist for Linux, and most code does without it
            failures[group] = str(failed)
    return image


def _layer(client: "DockerClient", parent: str, commands: list[list[str]], progress: OnStatus) -> str:
    """An image keeps the arguments of `docker build`, but not the variables of `docker exec`."""
    from docker.errors import APIError

    api, tag = client.api, _tag(_BUILT, (parent, commands))
    if api.images(tag):
        return tag
    config = obtain(client, parent, progress)["Config"]
    path = next((line[5:] for line in config.get("Env") or () if line.startswith("PATH=")), _DEFAULT_PATH)
    container = _start_builder(api, parent, f"{_VENV}/bin:{path.removeprefix(f'{_VENV}/bin:')}")
    timeout, api.timeout = api.timeout, _BUILD_SECONDS
    try:
        variables = vars(api)["_proxy_configs"].get_environment() | pip_config.variables()
        if os.path.isfile(certificates := os.path.expanduser(variables.pop("PIP_CERT", ""))):
            variables["PIP_CERT"], archive = f"{_VENV}.pem", io.BytesIO()
            with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
                tar.add(certificates, variables["PIP_CERT"])
            api.put_archive(container, "/", archive.getvalue())
        for command in [*commands, ["rm", "-f", f"{_VENV}.pem"]]:
            _run(api, api.exec_create(container, command, environment=variables), progress)
        # Docker takes an empty entry point for none given, and would keep the one that sleeps.
        api.commit(container, _BUILT, tag.partition(":")[2], changes='ENTRYPOINT ["env"]')
    except APIError as error:
        raise _Failed(error.explanation) from None
    finally:
        api.timeout = timeout
        _remove(api, container)
    return tag


def _start_builder(api: Any, image: str, path: str) -> Any:
    """The engine's own network works without a bridge, and behind a VPN.

    An engine that gives each container a user namespace forbids it, as Enhanced Container Isolation does.
    """
    from docker.errors import APIError

    for network in ("host", "default"):
        try:
            container = api.create_container(
                image,
                entrypoint=["python3", "-c", f"import time; time.sleep({_BUILD_SECONDS})"],
                user="root",
                environment={"PATH": path},
                use_config_proxy=False,
                host_config=api.create_host_config(auto_remove=True, network_mode=network),
            )
            with ExitStack() as on_failure:
                on_failure.callback(_remove, api, container)
                api.start(container)
                on_failure.pop_all()
            return container
        except APIError as error:
            refusal = error.explanation
    raise AgentError(
        f"Docker could not start a container of {image}, to build the sandbox's image in: {refusal}\n"
        "`base_image` needs python3, and the engine must let it run as root. "
        "Or name a finished image with `image`."
    )


def _remove(api: Any, container: object) -> None:
    with suppress(OSError):
        api.remove_container(container, force=True, v=True)


def _run(api: Any, process: object, progress: OnStatus) -> None:
    printed, lines = b"", [""]
    with closing(api.exec_start(process, stream=True)) as chunks:
        for chunk in chunks:
            printed += chunk
            whole = printed.rpartition(b"\n")[0].decode(errors="replace")  # half a URL would not be known
            lines = _URL.sub(r"\1\2", whole).strip().split("\n")
            progress(f"building the sandbox's image, once: {lines[-1].strip()[:70]}")
    if api.exec_inspect(process)["ExitCode"] != 0:
        raise _Failed("\n".join(lines[-4:])[-1200:])
