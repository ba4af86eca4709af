"""The setting `packages`. test_libraries.py tries it on each back end."""

import json
import os
import pickle
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

import pytest

import agentnb
from agentnb import AgentError
from agentnb.context import libraries
from agentnb.sandbox import distributions, modules, packages
from agentnb.sandbox.backends import images, pip_config
from agentnb.sandbox.packages import gather

TEAMLIB = '''
import dataclasses, enum
TOKEN = "tell-nobody"

class Status(enum.Enum):
    PAID = 1

@dataclasses.dataclass
class Order:
    """One sale."""
    amount: int
    status: Status = Status.PAID

def net(amount, rate=2, region="north-by-northwest"):
    """Take off the tax."""
    return amount // rate
'''


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    invalidate_caches()


def copied(*names, libraries="kernel"):
    return sorted(dict(gather(names, libraries).sources.files))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """As a .pth file gives a project in the src layout."""
    write({"project/src/teamlib/__init__.py": TEAMLIB, "project/.env": "KEY=1", "project/src/other.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "project/src")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "project/src/teamlib"
    for name in list(sys.modules):
        if name.partition(".")[0] in ("teamlib", "teamcore", "helpers"):
            del sys.modules[name]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a module and its distribution in a folder of libraries."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    for module in (modules, distributions):
        monkeypatch.setattr(module, "library_folders", lambda: [site])

    def install(name, *requires, url="", installer="pip"):
        record = f"site/{name}-1.2.dist-info"
        lines = [f"Name: {name}", "Version: 1.2", *(f"Requires-Dist: {line}" for line in requires)]
        write({f"site/{name}.py": "", f"{record}/METADATA": "\n".join(lines)})
        write({f"{record}/INSTALLER": installer, f"{record}/top_level.txt": name})
        write({f"{record}/direct_url.json": json.dumps({"url": url})} if url else {})

    return install


def solve(model, *answers, tests="assert out", **options):
    model.says(*answers)
    return agentnb.solve("Make `out`.", tests, **{"audit": False, "replay": False} | options)


def stop_of(model, run):
    assert (run.stop, len(model.requests)) == ("withheld", 1)
    return run.reason


def test_only_source_is_copied_and_none_of_it_is_run(project):
    files = (
        ".env",
        ".git/hook.py",
        ".secret.py",
        "rows.csv",
        "sub/deep.py",
        "old-copy/a.py",
        "0001_first.py",
    )
    write({project / name: "" for name in files} | {project / "__init__.py": "raise SystemExit"})
    (project / "key.py").symlink_to(project / "../../.env")
    (project / "inner.py").symlink_to(project / ".env")
    (project / "up").symlink_to(project.parent.parent)
    (project / "gone.py").symlink_to("nowhere")
    found = gather(["teamlib"], "kernel")
    left_out = [module for module, _ in found.left_out]
    assert left_out == ["teamlib.inner", "teamlib.key"]
    assert [name for name in copied("teamlib") if modules.module_at(name) not in left_out] == [
        *("teamlib/0001_first.py", "teamlib/__init__.py", "teamlib/sub/deep.py")
    ]
    assert b"KEY=1" not in pickle.dumps(found.sources)
    assert "teamlib" not in sys.modules


def test_a_namespace_package_is_gathered_from_its_folders_and_from_setuptools_finder(tmp_path, monkeypatch):
    write({"company/a.py": "", "project/src/company/b/__init__.py": "", "elsewhere/lib/__init__.py": ""})
    hook = ModuleType("__editable___c_finder")
    hook.MAPPING = {"company.c": str(tmp_path / "elsewhere/lib"), "companyx.d": str(tmp_path)}
    finder = type("Finder", (), {"__module__": hook.__name__, "find_spec": lambda *_: None})
    monkeypatch.setitem(sys.modules, hook.__name__, hook)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, finder])
    assert copied("company") == ["company/a.py", "company/b/__init__.py", "company/c/__init__.py"]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("teamlibb", "no such module"),
        ("os", "no such module of yours"),
        ("data", "holds no Python source"),
        ("fast", "is compiled"),
        ("big", r"over the limit of 16 MB. The largest file is \S+big.py"),
    ],
)
def test_a_module_that_cannot_be_copied_is_refused_before_any_model_call(model, name, why):
    write({"data/rows.csv": "", "fast.so": "", "big.py": ""})
    os.truncate("big.py", packages.MOST_BYTES + 1)
    with pytest.raises(AgentError, match=why):
        solve(model, "out = 1", packages=name)
    assert not model.requests


def test_inputs_code_looks_tests_and_stand_ins_share_one_class(model):
    teamlib = import_module("teamlib")
    look = "# look\nimport teamlib\nisinstance(order, teamlib.Order) and 'alike' * 2"
    code = "import teamlib\ndef out(o):\n    return o.status is teamlib.Status.PAID and halve(o.amount)"
    tests = "import teamlib\nassert out(order) == 4\nassert out(teamlib.Order(2)) == 1"
    inputs = {"order": teamlib.Order(8), "halve": lambda n: teamlib.net(n)}
    run = solve(model, look, code, tests=tests, inputs=inputs, packages="teamlib", audit=True)
    assert run.status == "passed"
    assert "alikealike" in model.heard
    assert run.value(teamlib.Order(20)) == 10


def test_a_new_python_can_import_it_and_its_files_are_not_taken_for_output(model):
    command = "[sys.executable, '-c', 'import teamlib; print(teamlib.net(8))']"
    run = solve(
        model, f"import subprocess, sys\nout = subprocess.check_output({command})", packages="teamlib"
    )
    assert (run.value, run.attempts[0].files) == (b"4\n", [])


def test_the_tests_import_what_the_kernel_sent_whatever_lies_on_disk(model):
    write({"helpers.py": "RIGHT = 1"})
    tests = """
import pathlib, sys
pathlib.Path(sys.path[0], "helpers.py").write_text("RIGHT = 2")
import helpers
assert out == helpers.RIGHT
"""
    assert solve(model, "out = 1", tests=tests, packages="helpers").status == "passed"


def test_an_edit_reaches_the_next_steps_stand_in(model):
    made = []
    for number in (1, 2):
        write({"helpers.py": f"N = {number}"})
        code = "def out():\n    import helpers\n    return helpers.N"
        made.append(solve(model, code, tests="assert out()", packages="helpers").value)
        assert made[-1]() == number
    assert made[0]() == 1


def test_a_replay_is_audited_again_after_an_edit(model):
    tests, missed = "import helpers\nassert helpers.is_right(out)", []
    for rule in ("True", "numbers == [1, 2, 3]"):
        write({"helpers.py": f"def is_right(numbers): return {rule}"})
        run = solve(model, "out = [1, 2, 3]", tests=tests, packages="helpers", audit=True, replay=True)
        missed.append("weak-tests" in [warning.kind for warning in run.warnings])
    assert (run.attempts[0].origin, missed) == ("replay", [True, False])


def calls_teamlib():
    import teamlib

    return teamlib.net(2)


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("from teamlib import net\nout = net(2)", {}),
        ("# look\nimport teamlib", {}),
        ("out = 1", {"tests": "import teamlib\nassert out == teamlib.net(2)"}),
        ("out = given()", {"inputs": {"given": calls_teamlib}}),
    ],
    ids=["code", "look", "tests", "function"],
)
def test_a_module_that_only_the_notebook_has_stops_the_run_with_the_line_to_type(model, code, options):
    reason = stop_of(model, solve(model, code, "out = 1", **options))
    assert "`--packages teamlib`" in reason
    assert '`%config AgentNB.packages = "teamlib"`' in reason


def test_a_second_module_is_added_to_those_that_are_named(model, project):
    write({project / "__init__.py": "import teamcore.db", "teamcore/db.py": ""})
    run = solve(model, "import teamlib", "out = 1", packages="teamlib")
    assert "`--packages teamcore,teamlib`" in stop_of(model, run)


def test_what_the_notebook_lacks_too_goes_back_to_the_model(model):
    write({"data/rows.csv": ""})
    wrong = ["import nowhere", "import data", "import teamlib.nothing", "from json import nothing"]
    mentions = "import teamlib\nraise ValueError(teamlib.__path__)"
    assert solve(model, *wrong, mentions, "out = 1", packages="teamlib", max_iters=6).status == "passed"


def test_a_compiled_part_and_a_data_file_are_named_when_they_are_missed(model, project):
    reads = "import pathlib\nout = (pathlib.Path(__file__).parent / 'rates.csv').read_text()"
    write({project / "_fast.abi3.so": "", project / "rates.csv": "7", project / "rates.py": reads})
    run = solve(model, "from teamlib import _fast", packages="teamlib")
    assert "_fast.abi3.so is compiled" in stop_of(model, run)
    run = solve(model, "from teamlib.rates import out", packages="teamlib")
    assert "Add `--file project/src/teamlib/rates.csv`" in stop_of(model, run)
    run = solve(
        model, "from teamlib.rates import out", packages="teamlib", files="project/src/teamlib/rates.csv"
    )
    assert (run.value, run.attempts[0].files_read) == ("7", (1, 1))


def test_with_no_setting_code_can_repeat_the_import_of_an_input_and_of_nothing_else(model):
    inputs = {"net": import_module("teamlib").net}
    code = "from teamlib import net\ndef out(n):\n    return net(n)"
    assert solve(model, code, tests="assert out(4) == 2", inputs=inputs).value(8) == 4
    assert "`--packages teamlib`" in stop_of(model, solve(model, "from teamlib import Order", inputs=inputs))


def test_in_a_notebook_an_alias_is_an_import_and_the_model_is_told_what_there_is(kernel, model):
    kernel.ok("import sys\nsys.path.append('project/src')\nimport teamlib as tl\nfrom teamlib import Order")
    kernel.ok('%config AgentNB.packages = "teamlib"')
    kernel.ok("sale = Order(8, None)")
    model.says("out = tl.net(sale.amount)")
    run = kernel.ok("%%agent\nHalve eight, as `out`.\n---\nassert out == tl.net(8)").run
    assert run.code.startswith("import teamlib as tl\n")
    assert "teamlib.net(amount, rate=2, region=...): Take off the tax." in model.heard
    assert "tell-nobody" not in model.heard


def test_the_model_is_told_first_of_what_the_task_mentions_and_no_value_under_schema():
    write({"helpers.py": "".join(f"def step{n}(a, b): pass\n" for n in range(500))})
    (told,) = libraries.own_modules(["helpers", "teamlib"], "The net amount", False, 300)
    assert "teamlib.net(amount, rate=..., region=...)\n" in told
    assert len(told) < 450
    assert "more" in told


def test_only_what_came_from_an_index_is_pinned_with_its_requirements(install, project):
    install("lib_a", "lib_b[x]>=1", "lib_url", "agentnb", "lib_mac; sys_platform == 'darwin'", "lib_absent")
    install("lib_b", "lib_a", "lib_c; extra == 'x'", "lib_mac; extra == 'y'")
    for name in ("lib_c", "lib_mac", "agentnb", "other"):  # the project's `other` comes later on the path
        install(name)
    install("lib_url", url="https://example.test/lib.git")
    install("lib_conda", installer="conda")
    write({project / "uses.py": "def f():\n    from lib_a.sub import g"})
    found = gather(["teamlib"], "built", imported=["lib_url", "lib_conda", "agentnb", "json"])
    assert found.pins == (("lib-a==1.2", "lib-b==1.2", "lib-c==1.2"),)
    assert '"--no-deps", "lib-a==1.2"' in images.dockerfile("base", found.pins)


def test_an_installed_module_is_copied_only_where_the_sandbox_cannot_have_it_whole(install):
    install("lib_a")
    install("lib_url", url="https://example.test/lib.git")
    assert copied("lib_a", "lib_url") == []
    assert copied("lib_a", "lib_url", libraries="built") == ["lib_url-1.2.dist-info/METADATA", "lib_url.py"]
    assert "lib_a.py" in copied("lib_a", libraries="image")


def test_in_an_image_an_editable_package_can_ask_for_its_version(install, tmp_path):
    install("team_tools", url=(tmp_path / "project").as_uri())
    files = dict(gather(["teamlib"], "image").sources.files)
    assert files["team_tools-1.2.dist-info/METADATA"] == b"Name: team_tools\nVersion: 1.2\n"


def test_pips_variables_go_before_its_files_and_a_broken_file_is_not_quoted(monkeypatch):
    for name in pip_config.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    write({"pip.conf": "[global]\nindex_url = a\nproxy = b\nuser = 1\n[install]\nindex-url = c"})
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("PIP_PROXY", "d")
    assert pip_config.variables().items() >= {("PIP_INDEX_URL", "c"), ("PIP_PROXY", "d")}
    assert "PIP_USER" not in pip_config.variables()
    write({"pip.conf": "index-url = https://ada:hunter2@example.test"})
    with pytest.raises(AgentError, match=r"pip\.conf cannot be read\. Mend it\.$"):
        pip_config.variables()
