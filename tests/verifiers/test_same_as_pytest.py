"""The sandbox's verdict is the one that plain pytest gives in the kernel, where nothing has been pickled."""

import os
import tomllib
from pathlib import Path

import pytest

from tests.backends import usual_sandbox
from tests.conftest import require
from tests.kernels import Kernel

CASES = tomllib.loads((Path(__file__).parents[1] / "cases/verdicts.toml").read_text("utf-8"))
JUDGES = """
import pathlib, sys, uuid
import agentnb, pandas as pd, pytest
from agentnb.cell.syntax import free_names

def by_agentnb(tests, url):
    inputs = {name: globals()[name] for name in free_names(tests) if name in globals().keys() - {"pytest"}}
    settings = dict(base_url=url, max_iters=1, audit=False, replay=False, model="scripted")
    run = agentnb.solve("Make `out`.", tests, inputs, **settings)
    return run.status == "passed", run.attempts[0].failures

def by_pytest(tests, code):
    path = pathlib.Path(f"test_{uuid.uuid4().hex}.py")
    path.write_text(f"from __main__ import *\\n{code}\\n{tests}")
    status = pytest.main(["-qq", "--tb=no", "-pno:cacheprovider", path.name])
    return status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
"""


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    require("auto")
    kernel = Kernel(tmp_path_factory.mktemp("notebook"), env=os.environ | usual_sandbox())
    kernel.ok("%env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
    yield kernel
    kernel.close()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_verdict_is_that_of_pytest_in_the_kernel(case, shared_kernel, model):
    shared_kernel.ok(f"%reset -f\n{JUDGES}")
    if "rules.py" in case:
        shared_kernel.ok(f"%%writefile rules.py\n{case['rules.py']}")
        shared_kernel.ok("sys.modules.pop('rules', None)")
    shared_kernel.ok(case.get("notebook", ""))
    for result, passes in ((case["right"], True), (case["wrong"], False)):
        model.says(code := f"import pandas as pd\nout = {result}")
        ours = shared_kernel.value(f"by_agentnb({case['tests']!r}, {model.url!r})").splitlines()[-1]
        plain = shared_kernel.ok(f"print(by_pytest({case['tests']!r}, {code!r}))").printed.split()[-1]
        assert (ours.startswith("(True"), plain) == (passes, str(passes)), ours
