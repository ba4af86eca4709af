"""Landlock runs code as the user, so its tests run in a stock container, as one who has no capability."""

import re

import pytest

from tests.backends import EVERYTHING
from tests.conftest import require
from tests.sandbox.container import run_pytest

BEHAVIOUR = "isolation limits grants files libraries lifetime looks options threads databases"
GUARDS = "tests/sandbox/test_landlock_guards.py"
# Of these two folders, the tests that depend on how the code is confined.
CONFINED = "test_calls or open_the_judge or granted_file or is_written or forged" * (not EVERYTHING)
SUITES = {
    "the README's cell, and the guards on each version": ([GUARDS], "1000:1000"),
    "ordinary code on each version": (["tests/sandbox/test_landlock_code.py"], "1000:1000"),
    "the behaviour suite": ([f"tests/sandbox/test_{name}.py" for name in BEHAVIOUR.split()], "1000:1000"),
    "stand-ins and written files": (["tests/standins", "tests/writing", "-k", CONFINED], "1000:1000"),
    "the guards, as root": ([GUARDS, "-k", "version6 or readme"], "0:0"),
}


@pytest.mark.parametrize(("arguments", "user"), SUITES.values(), ids=SUITES)
def test_in_a_stock_container(engine, arguments, user):
    require("landlock")
    status, output = run_pytest(*arguments, user=user)
    assert status == 0, output
    assert re.search(r"\d+ passed", output), output
