"""Every fenced block of the manual is run, in order, as a reader of its page would run it.

Python goes to one kernel a page, `sh` and a workflow's steps to a shell, and SQL to a real server. A `text`
block is an excerpt of what the block before it shows. examples.toml has what the pages do not say.
"""

import os
import re
import subprocess
import sys
import tomllib
from functools import cached_property
from pathlib import Path

import nbformat
import pytest
import yaml

from tests.docs.pages import PAGES, ROOT, tokens
from tests.kernels import Kernel
from tests.scripted import Reply

SCRIPT = tomllib.loads((Path(__file__).parent / "examples.toml").read_text("utf-8"))
ELSEWHERE = SCRIPT["elsewhere"]
# Any other could install something or reach a server that is not ours.
PROGRAMS = {"agentnb", "export", "git", "newest", "papermill", "pytest", "sed"}


def blocks(page):
    found = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    return [(token.info, token.content.rstrip()) for token in found if token.info != "mermaid"]


class Reader:
    """Has a method for each language, which returns whether the block succeeded and what it showed."""

    def __init__(self, request, notebook):
        self._request, self._notebook, self._cells = request, notebook, {}

    @cached_property
    def kernel(self):
        kernel = Kernel(Path.cwd(), env=os.environ | {"JPY_SESSION_NAME": self._notebook})
        self._request.addfinalizer(kernel.close)
        return kernel

    def python(self, source, cell=None, tags=()):
        id = cell or f"cell-{len(self._cells)}"
        self._cells[id] = nbformat.v4.new_code_cell(source, id=id, metadata={"tags": list(tags)})
        executed = self.kernel.in_lab({id: cell.source for id, cell in self._cells.items()}, id)
        shown = executed.contents("display_data", "update_display_data")[-1:]
        texts = [each["data"]["text/plain"] for each in [*shown, *executed.contents("execute_result")]]
        return executed.reply["status"] == "ok", "\n".join([executed.printed, *texts, executed.error])

    def sh(self, source):
        lines = [line for line in source.splitlines() if not line.startswith(tuple(ELSEWHERE))]
        unknown = [line for line in lines if re.match(r"\w*", line)[0] not in PROGRAMS]
        assert not unknown, "add the program to PROGRAMS, or name the test that covers it in examples.toml"
        if self._cells:
            kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
            saved = nbformat.v4.new_notebook(
                cells=[*self._cells.values()], metadata={"kernelspec": kernelspec}
            )
            nbformat.write(saved, self._notebook)
        done = subprocess.run(["sh", "-ec", "\n".join(lines)], capture_output=True, text=True)
        return done.returncode == 0, done.stdout + done.stderr

    def yaml(self, source):
        (job,) = yaml.safe_load(source)["jobs"].values()
        return self.sh("\n".join(step["run"].strip() for step in job["steps"] if "run" in step))

    def sql(self, source, server="postgres"):
        self._request.getfixturevalue(server).run(*filter(None, source.split(";")))
        return True, ""


def is_excerpt(excerpt, output):
    """Its lines are there in order, whatever the spacing."""
    return re.search(".*".join(re.escape(" ".join(line.split())) for line in excerpt.splitlines()), output)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_examples_run_and_show_what_it_says(page, model, request, monkeypatch):
    script = SCRIPT.get(page, {})
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # they cost a second a run
    os.mkdir("project")
    monkeypatch.chdir("project")
    for name, url in script.get("urls", {}).items():
        database = request.getfixturevalue("postgres")
        monkeypatch.setenv(name, url.format(port=database.server.port, database=database.name))
    reader = Reader(request, script.get("notebook", "notebook.ipynb"))
    waiting, output = list(script.get("blocks", ())), ""
    if "given" in script:
        reader.kernel.ok(script["given"])

    for language, source in blocks(page):
        if language == "text":
            assert is_excerpt(source, " ".join(output.split())), output
            continue
        block = dict(waiting.pop(0)) if waiting and waiting[0]["has"] in source else {"has": ""}
        replies, comments = (list(map(Reply, block.pop(key, ()))) for key in ("replies", "comments"))
        model.says(*replies)
        model.comments(*comments)
        del block["has"]
        fails = block.pop("fails", False)
        succeeded, output = getattr(reader, language)(source, **block)
        print(source, output, sep="\n", end="\n\n")
        assert succeeded != fails
        assert len(model.requests) == len(replies)
    assert not waiting, "examples.toml has a block that the page lacks"


@pytest.mark.parametrize(("command", "test"), ELSEWHERE.items())
def test_a_command_that_is_not_run_here_is_in_the_manual_and_has_a_test(command, test):
    assert any(command in source for page in PAGES for _, source in blocks(page))
    path, _, name = test.partition("::")
    assert name in (ROOT / path).read_text("utf-8")
