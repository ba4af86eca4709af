"""Run a short suite on the oldest Python and libraries that pyproject.toml allows, in .cache/oldest.

Arguments go to pytest, in place of that suite.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".cache/oldest"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SUITE = [
    "tests/test_versions.py",
    "tests/checks/test_expect.py",
    "tests/review/test_calls.py",
    "tests/review/test_doubts.py",
    "tests/review/test_drift.py",
    "tests/review/test_operations.py",
    "tests/model/test_endpoint.py",
    "tests/model/test_requests.py",
    "tests/model/test_connection.py::test_an_untrusted_certificate_is_named_and_a_bundle_mends_it",
    "tests/model/test_connection.py::test_an_endpoint_that_never_answers_leaves_no_thread_or_socket",
    "tests/sandbox/test_options.py::test_an_option_holds_for_the_code_and_the_tests_of_one_run[pandas]",
    "tests/sandbox/test_options.py::test_an_option_holds_for_the_code_and_the_tests_of_one_run[polars]",
    "tests/render/test_live.py::test_a_run_streams_through_widgets_that_give_way_to_a_static_output",
    "tests/cli/test_verify.py::test_with_no_store_the_saved_output_is_replayed_and_nothing_is_written",
    "tests/notebook/test_explain.py::test_the_last_plain_cell_goes_as_written_with_all_that_it_showed",
]
# ipywidgets 7 needs some notebook, and pip would try each newer one against the old jupyter_server.
ALSO = ["notebook<7", "hypothesis"]


def pins():
    """Each dependency at its lower bound, which it must have; not those for one platform only."""
    extras = PROJECT["optional-dependencies"]
    wanted = [*PROJECT["dependencies"], *extras["pandas"], *extras["polars"]]
    return dict(
        re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
        for requirement in wanted
        if ";" not in requirement
    )


def interpreter():
    version = PROJECT["requires-python"].removeprefix(">=")
    if sys.version.startswith(f"{version}."):
        return sys.executable
    found = shutil.which(ROOT / f".cache/python/{version}/bin/python") or shutil.which(f"python{version}")
    if not found:
        print(f"==> The oldest versions were not tested: they need python{version} on PATH.", file=sys.stderr)
        sys.exit(1 if os.environ.get("TEST_BACKENDS") else 0)
    return found


def install():
    requirements = [*(f"{name}=={version}" for name, version in pins().items()), *ALSO]
    stamp = HOME / "installed"
    if not stamp.exists() or stamp.read_text().split() != requirements:
        print("==> Installing the oldest versions into .cache/oldest.", flush=True)
        subprocess.run([interpreter(), "-m", "venv", "--clear", HOME], check=True)
        subprocess.run([HOME / "bin/pip", "install", "-qq", "--no-compile", *requirements], check=True)
        stamp.write_text("\n".join(requirements))


if __name__ == "__main__":
    install()
    variables = {"PATH": f"{HOME}/bin:{os.environ['PATH']}", "PYTHONPATH": str(ROOT), "TEST_OLDEST": "1"}
    variables["TEST_ALL"] = "1"
    command = [HOME / "bin/python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *(sys.argv[1:] or SUITE)]
    sys.exit(subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode)
