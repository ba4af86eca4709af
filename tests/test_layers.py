"""Imports point down the table in docs/architecture.md, and never run in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import agentnb

LAYERS = [
    *(
        "errors gc_pause seccomp validation",
        "linux text",
        "databases standins.proxy",
        "values",
        "checks libraries",
    ),
    *("record settings", "cell", "protocol steps", "review standins", "guest state", "sandbox"),
    *(
        "context model standins.notebook",
        "render",
        "verifiers",
        "workspace writing",
        "agent",
        "run",
        "plan doctor",
    ),
    *("api cli notebook server", "__init__ __main__"),
]
LAYER = {part: layer for layer, parts in enumerate(LAYERS) for part in parts.split()}
PACKAGE = Path(agentnb.__file__).parent
FILES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imports(module):
    """The files of the package that this one imports, also inside its functions."""
    names = []
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names += [(f"{node.module}.{alias.name}", node.module) for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [(alias.name,) for alias in node.names]
    found = set()
    for choices in names:
        if choices[0].partition(".")[0] == "agentnb":
            files = (f"{name}{end}".removeprefix("agentnb.") for name in choices for end in ("", ".__init__"))
            found.add(next(file for file in files if file in FILES))
    return found


def part_of(module):
    """Stand-ins have a side in several layers, and all else lies in its folder's."""
    sides = {
        "standins.guest": "guest",
        "standins.notebook": "standins.notebook",
        "standins.proxy": "standins.proxy",
    }
    return sides.get(".".join(module.split(".")[:2]), module.partition(".")[0])


def test_every_part_has_a_layer():
    assert set(map(part_of, FILES)) == set(LAYER)


@pytest.mark.parametrize("part", LAYER)
def test_a_part_imports_only_itself_and_lower_layers(part):
    modules = [module for module in FILES if part_of(module) == part]
    outside = [(module, other) for module in modules for other in imports(module) if part_of(other) != part]
    assert [(module, other) for module, other in outside if LAYER[part_of(other)] >= LAYER[part]] == []


def test_no_files_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter({name: imports(name) for name in FILES}).static_order())) == len(FILES)


def test_the_kernel_never_imports_the_guest():
    kernel = [module for module in FILES if part_of(module) != "guest"]
    assert [module for module in kernel if "guest" in map(part_of, imports(module))] == []


def test_only_the_agent_and_the_doctor_reach_the_endpoint():
    callers = {
        module for module in FILES if part_of(module) != "model" and "model.endpoint" in imports(module)
    }
    assert callers <= {"agent.calls", "doctor", "run.secrets"}


def test_only_the_loop_and_its_wiring_hold_the_runs_state():
    holders = {module for module, path in FILES.items() if "RunState" in path.read_text("utf-8")}
    assert holders == {
        "state",
        "agent.loop",
        "agent.result",
        "run.start",
        "run.after_pass.second_opinion",
        "plan.loop",
    }
