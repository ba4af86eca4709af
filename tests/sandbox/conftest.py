import os
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module

import docker
import pytest

import agentnb
from agentnb.sandbox import preload, session
from tests.conftest import require
from tests.sandbox import cluster, container, rig
from tests.scripted import ScriptedModel


@pytest.fixture(scope="session")
def remote(engine):
    """DOCKER_HOST for an engine reached over TCP, which has the built image."""
    if not (rig.CACHE / "base.tar").exists():
        promised = "docker" in os.environ.get("TEST_BACKENDS", "")
        (pytest.fail if promised else pytest.skip)("Run `make test` once as root, to make the base image.")
    with rig.remote_engine() as host, closing(docker.DockerClient(host, timeout=600)) as client:
        rig.built_image(client)
        yield host


@pytest.fixture(
    scope="module",
    params=["landlock"] if container.INSIDE else ["mounted", "image", "bubblewrap", "kubernetes"],
)
def backend(request):
    """The variables that select a back end. test_landlock.py runs this suite again, in a container."""
    if request.param == "image":
        yield rig.image_variables(request.getfixturevalue("remote"))
    elif request.param == "kubernetes":
        yield cluster.running().variables()
    else:
        name = "docker" if request.param == "mounted" else request.param
        require(name)
        yield {"AGENTNB_SANDBOX": name}
    session.current().stop()


@pytest.fixture
def namespaces():
    """For tests of what only a sandbox with its own mounts, users and processes has."""
    if container.INSIDE:
        pytest.skip("Landlock has no namespaces. test_landlock_guards.py tests what it has instead.")


@dataclass
class Box:
    """Runs given code as the model's answers, through `solve`."""

    model: ScriptedModel

    def solve(self, *answers, tests="assert result is not None", **options):
        self.model.says(*answers)
        defaults = {"max_iters": len(answers), "audit": False, "replay": False}
        return agentnb.solve("Make `result`.", tests, **defaults | options)

    def value(self, *answers, **options):
        """The result of the last answer. All the others must fail."""
        run = self.solve(*answers, **options)
        assert run.status == "passed", [attempt.failures for attempt in run.attempts]
        assert len(run.attempts) == len(answers)
        return run.outputs["result"]

    @property
    def handle(self):
        return session.current().status().handle


@pytest.fixture
def any_box(endpoint):
    """For tests that choose their own back end."""
    return Box(endpoint)


@pytest.fixture
def box(backend, any_box, monkeypatch):
    for name, value in backend.items():
        monkeypatch.setenv(name, value)
    # What the kernel has imported is preloaded, and that must not depend on which tests ran before.
    for module in rig.TABLE_MODULES:
        import_module(module)
    return any_box


@pytest.fixture
def light_start(monkeypatch):
    """As in a kernel that has imported no tables, for tests that start many sandboxes and use none."""
    monkeypatch.setattr(preload, "_TABLES", ())
