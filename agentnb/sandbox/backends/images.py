"""Provide Docker's image: an empty one to mount into, the user's own, or one built to match the kernel."""

import hashlib
import io
import json
import os
import sys
import tarfile
from contextlib import suppress
from importlib import metadata
from typing import TYPE_CHECKING, Any

from agentnb.errors import AgentError
from agentnb.sandbox.backends.interface import OnStatus

if TYPE_CHECKING:
    from docker import DockerClient

# Those of these that the kernel has go into a built image. Anything else needs an image of the user's.
LIBRARIES = (
    *("pytest", "cloudpickle", "narwhals", "numpy", "pyarrow", "pandas", "polars", "duckdb", "scipy"),
    *("scikit-learn", "statsmodels", "matplotlib", "seaborn", "pandera", "openpyxl", "requests", "tzdata"),
    *("plotly", "altair"),
)
_PIP_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "PIP_FIND_LINKS",
    "PIP_NO_INDEX",
)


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


def dockerfile(base: str) -> str:
    install = ["/opt/agentnb/bin/pip", "install", "--no-cache-dir", "--progress-bar=off", *pins()]
    return "\n".join([
        f"FROM {_base(base)}",
        "USER root",
        f"RUN {json.dumps(['python3', '-m', 'venv', '--system-site-packages', '/opt/agentnb'])}",
        *(f"ARG {name}" for name in _PIP_VARIABLES),
        f"RUN {json.dumps(install)}",
        "ENV PATH=/opt/agentnb/bin:$PATH",
    ])  # fmt: skip


def pinned(client: "DockerClient", base: str, progress: OnStatus) -> str:
    """Return an image with the kernel's library versions. It is built once for each set of them."""
    base, recipe = _base(base), dockerfile(base)
    tag = _tag("agentnb-sandbox", recipe)
    if client.api.images(tag):
        return tag
    obtain(client, base, progress)
    # The base is there now. Yet the client would ask every credential helper, and fail if one is missing.
    vars(client.api)["_set_auth_headers"] = lambda headers: None
    log: list[str] = []
    for event in client.api.build(
        fileobj=io.BytesIO(recipe.encode()),
        tag=tag,
        buildargs={name: os.environ[name] for name in _PIP_VARIABLES if name in os.environ},
        network_mode="host",  # works without a bridge, and behind a VPN
        forcerm=True,
        rm=True,
        decode=True,
        timeout=3600,
    ):
        if line := str(event.get("stream") or event.get("error") or "").strip():
            log.append(line)
            progress(f"building the sandbox's image, once: {line.splitlines()[-1][:70]}")
        if "error" in event:
            ending = "\n".join(log[-4:])[-1200:]
            raise AgentError(
                f"Building the sandbox's image from {base} failed:\n{ending}\n"
                "`base_image` needs python3 with venv, and the engine must reach your package index. "
                "Or name a finished image with `image`."
            )
    return tag
