"""chain.py reads bytecode, which changes with each Python, so this runs on every one that we support."""

import json
import os
import subprocess
from pathlib import Path
from textwrap import indent

import pytest

from tests.conftest import lacks

HERE = Path(__file__).parent
PYTHONS = HERE.parents[1] / ".cache/python"
VERSIONS = (HERE / "python-versions.txt").read_text().split()

WHOLE = [
    "Chain().bad().worse()",
    "Chain().good().bad().good().worse().good()",
    "(Chain()\n    .bad()\n    # why\n    .worse()\n)",
    "Chain().bad(1, key=2).worse(names, key=names)",
    "Chain().bad().worse('a' if names else 'b')",
    "Chain().bad().worse([name for name in names])",
    "Chain().bad().worse(names and len(names) or 0)",
    "Chain().bad(*names).worse(*names)",
    "Chain().bad().worse(**{'key': 1})",
    "Chain().bad().worse(1, *names, key=len(names), **{})",
    "Chain().bad().worse(*sorted(names)).good()",
    f"Chain().bad().worse({'0, ' * 40})",  # so many are passed as a tuple
    "[Chain().bad().worse() for _ in names]",
    "(lambda: Chain().bad().worse(*names))()",
]
CUT_SHORT = [
    "Chain().bad()",
    "Chain().bad().worse",
    "Chain().bad().failures",
    "Chain().bad().__repr__()",
    "Chain().bad().worse.__repr__()",
    "Chain().bad().worse.__eq__(*names)",
    "id(Chain().bad().worse)",
    "slice(Chain().bad().worse, 1)",
    "slice(*names, Chain().bad().worse)",
    "slice(Chain().bad().worse, *names)",
    "dict(key=Chain().bad().worse)",
    "[Chain().bad().worse, int()]",
    "(Chain().bad().worse and object)()",
    "(Chain().bad().worse or object)()",
    "Chain().bad() or Chain().worse()",
    "(Chain().bad() if names else Chain()).failures",
    "list(map(Chain().bad, names))",
    "getattr(Chain().bad(), 'worse')",
]
EXPECTED = {
    **{
        statement.format(chain): failures
        for chains, failures in ((WHOLE, ["bad", "worse"]), (CUT_SHORT, ["bad"]))
        for chain in chains
        for statement in ("{}", "kept = {}", "assert {}")
    },
    "assert Chain().bad().worse(), 'why'": ["bad", "worse"],
    # A name past the 256th takes an extra instruction.
    f"if not names: {', '.join(f'n{n}' for n in range(256))}\nChain().bad().worse()": ["bad", "worse"],
    "assert Chain().good().good()": [],
    "kept = Chain().bad()\nkept.worse()": ["bad"],
    "Chain().bad().worse(*(names if names else []))": ["bad"],
    "kept = Chain().bad(); kept.worse()": ["bad"],
}
# Top-level code and functions keep their variables differently, and Python specialises code that runs often.
CASE = """
from toy_chain import Chain, reporting
names = ["a"]
{block}

def run(names):
{block_in_function}

for _ in range(10):
    run(names)
"""
MAIN = """
import json, sys
from toy_chain import reports

def test_report():
    cases = [__import__(f"test_{{number}}") for number in range({count})]
    with open("report.json", "w") as file:
        json.dump(["%d.%d" % sys.version_info[:2], hasattr(cases[0], "@pytest_ar"), reports], file)

if __name__ == "__main__":
    test_report()
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chains")
    for number, statement in enumerate(EXPECTED):
        block = f"with reporting({statement!r}):\n{indent(statement, '    ')}"
        source = CASE.format(block=block, block_in_function=indent(block, "    "))
        (folder / f"test_{number}.py").write_text(source)
    (folder / "main.py").write_text(MAIN.format(count=len(EXPECTED)))
    return folder


@pytest.fixture(
    params=[VERSIONS[0], *(pytest.param(v, marks=pytest.mark.matrix) for v in VERSIONS[1:-1]), VERSIONS[-1]]
)
def other_python(request):
    prefix = PYTHONS / request.param
    if not (prefix / "bin/pytest").exists():
        lacks(f"Python {request.param} is not in .cache. Run scripts/test-pythons.sh.")
    return request.param, prefix / "bin/python"


@pytest.mark.parametrize("rewritten", [False, True], ids=["plain", "rewritten by pytest"])
def test_a_chain_raises_all_its_failures_at_its_end_and_loses_none(cases, other_python, rewritten):
    version, program = other_python
    command = [program, *["-m", "pytest"] * rewritten, cases / "main.py"]
    variables = os.environ | {"PYTHONPATH": str(HERE)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    *ran_as, reports = json.loads(Path("report.json").read_text())
    assert ran_as == [version, rewritten]
    assert reports == {statement: [failures] for statement, failures in EXPECTED.items()}
