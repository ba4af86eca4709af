import functools
import gc
import os
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from agentnb.settings import AgentNB
from tests import forked_kernels
from tests.backends import EVERYTHING, usual_sandbox, why_unavailable
from tests.database_servers import MariaDB, PostgreSQL, program
from tests.kernels import Kernel, SharedKernel
from tests.scripted import ScriptedModel

# A test that uses one of these needs a sandbox, a kernel, a browser or another program.
HEAVY_FIXTURES = {
    *("model", "backend", "engine", "bubblewrap", "page", "server", "tofu", "other_python"),
    *("postgres", "mariadb", "database"),
}
# A long file that starts late leaves the other workers idle. The first builds the image that the other
# sandbox files wait for, so those come well after it.
STARTED_FIRST = [
    *("test_backends.py", "test_landlock.py", "test_examples.py"),
    "browser",  # the folder, whose files share a page while they follow each other
    "test_conversation.py",
    *("test_lifetime.py", "test_libraries.py"),
]


def pytest_configure():
    if not EVERYTHING:
        forked_kernels.install()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Or the garbage collector would walk all the tests and libraries again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def is_a_repeat(item):
    """Whether only `make test-all` runs it."""
    backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    is_elsewhere = backend not in (None, "bubblewrap") or os.environ.get("TEST_IN_CONTAINER")
    return item.get_closest_marker("matrix") or (is_elsewhere and item.get_closest_marker("one_backend"))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if HEAVY_FIXTURES.intersection(item.fixturenames):
            item.add_marker("heavy")
    if not EVERYTHING:
        config.hook.pytest_deselected(items=list(filter(is_a_repeat, items)))
        items[:] = [item for item in items if not is_a_repeat(item)]
    yield  # pytest deselects by marker, and groups the tests of each back end
    heavy = Counter(item.path for item in items if item.get_closest_marker("heavy"))
    first = {name: place for place, name in enumerate(STARTED_FIRST)}
    places = {
        item.path: first.get(item.path.parent.name, first.get(item.path.name, len(first))) for item in items
    }
    items.sort(key=lambda item: (places[item.path], -heavy[item.path], item.path))


def lacks(reason):
    """Skip, unless the machine is known to have everything."""
    (pytest.fail if os.environ.get("TEST_BACKENDS") else pytest.skip)(reason)


def require(name):
    """Skip without this back end, unless the machine is known to have it."""
    if reason := why_unavailable(name):
        promised = name in os.environ.get("TEST_BACKENDS", "").split() or (
            name == "auto" and os.environ.get("TEST_BACKENDS")
        )
        (pytest.fail if promised else pytest.skip)(reason)


@pytest.fixture(scope="session")
def engine():
    require("docker")


@pytest.fixture(scope="session")
def bubblewrap():
    require("bubblewrap")


@pytest.fixture(scope="session")
def database_server():
    """Gives the one server of a kind, which starts when it is first asked for."""
    with ExitStack() as stack:

        @functools.cache
        def running(kind):
            if not program(kind.needs):
                lacks(f"{kind.__name__} is not installed.")
            return stack.enter_context(closing(kind()))

        yield running


@pytest.fixture
def postgres(database_server):
    with closing(database_server(PostgreSQL).new_database()) as database:
        yield database


@pytest.fixture
def mariadb(database_server):
    with closing(database_server(MariaDB).new_database()) as database:
        yield database


@pytest.fixture(params=["postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def own_folder_and_settings(tmp_path, monkeypatch):
    """No test sees the developer's endpoint, key, settings, store, cluster or git configuration."""
    for name in list(os.environ):
        if name.startswith(("AGENTNB_", "OPENAI_", "GIT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)
    AgentNB.clear_instance()


@pytest.fixture(scope="session")
def scripted_server():
    import openai  # noqa: F401  # or its second would count against the first test's deadline

    server = ScriptedModel()
    yield server
    server.close()


@pytest.fixture
def endpoint(scripted_server, monkeypatch):
    """The scripted model, for tests that run no code."""
    scripted_server.says()
    scripted_server.models = ["scripted"]
    monkeypatch.setenv("OPENAI_BASE_URL", scripted_server.url)
    return scripted_server


@pytest.fixture
def model(endpoint, request, monkeypatch):
    """The scripted model, and a real sandbox."""
    require("auto")
    if "backend" not in request.fixturenames:
        for name, value in usual_sandbox().items():
            monkeypatch.setenv(name, os.environ.get(name, value))
    return endpoint


@pytest.fixture(scope="session")
def spare_kernels():
    spare = []
    yield spare
    for kernel in spare:
        kernel.close()


@pytest.fixture
def kernel(model, tmp_path, request, spare_kernels):
    """A kernel that has run only `%load_ext agentnb`: a new one, or one that was reset if the test allows."""
    marker = request.node.get_closest_marker("shared_kernel")
    if is_shared := marker and all(marker.args) and not EVERYTHING:
        started = spare_kernels.pop() if spare_kernels else SharedKernel(tmp_path)
        started.reset(tmp_path)
    else:
        started = Kernel(tmp_path)
    started.ok("%load_ext agentnb")
    failures = request.session.testsfailed
    yield started
    if is_shared and request.session.testsfailed == failures:
        spare_kernels.append(started)
    else:
        started.close()
