"""`--write` brings out the plain files that passing code wrote, and nothing else."""

import os
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb import AgentError
from tests.sandbox import container


def solve(model, code, write="out", tests="assert n", task="Save it, and make `n`.", **options):
    model.says(f"import os\nfrom pathlib import Path\nn = 1\n{code}")
    return agentnb.solve(
        task, tests, write=write, **{"max_iters": 1, "audit": False, "replay": False} | options
    )


def here():
    found = (path for path in Path().rglob("*") if not path.is_dir() and ".agentnb" not in path.parts)
    return {path.as_posix(): path.read_text() for path in found}


def said(run):
    return [warning.message for warning in run.warnings if warning.kind == "not-written"]


def test_a_table_is_written_and_a_replay_replaces_it(model):
    model.says("sales.to_parquet('data/sales.parquet')")
    for prices in ([1], [1, 2]):
        sales = pd.DataFrame({"price": prices})
        tests = "assert pd.read_parquet('data/sales.parquet').equals(sales)"
        run = agentnb.solve("Write `sales` to Parquet.", tests, {"sales": sales}, write="data/sales.parquet")
        assert (run.written, run.warnings, run.notes) == (["data/sales.parquet"], [], [])
        assert pd.read_parquet("data/sales.parquet").equals(sales)
    assert len(model.requests) == 1
    assert "Write the output at 'data/sales.parquet'." in model.heard


@pytest.mark.parametrize("typed", ["out/", "./out/", "../work/out/", "{here}/out/"])
def test_a_folder_is_written_at_the_path_as_typed(typed, model, tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    if (folder := typed.format(here=work)) != typed and container.INSIDE:
        pytest.skip("Landlock refuses an absolute path.")
    solve(model, f"os.mkdir('{folder}a'); Path('{folder}a/b c.txt').write_text('x')", folder)
    assert here() == {"out/a/b c.txt": "x"}


def test_only_plain_files_inside_the_grant_come_out(model):
    code = """
os.mkdir("out")
for name in ("out/kept", "out/.hidden", "beside", "out/odd\\nname", "out/twin", "out/re.py"):
    Path(name).write_text("x")
os.symlink("/etc/passwd", "out/link"); os.symlink("/usr", "out/folder"); os.mkfifo("out/pipe")
os.link("out/twin", "out/hard"); Path("out/big").write_bytes(bytes(2**21))
os.mkdir("out/.git"); Path("out/.git/config").write_text("x"); os.chmod("out/kept", 0o4755)
"""
    run = solve(model, code, tests="open('out/by-tests', 'w').close()\nassert n", max_input="1MB")
    assert (here(), os.access("out/kept", os.X_OK)) == ({"out/kept": "x"}, False)
    assert sorted(said(run)) == [
        "out/.git/config and out/.hidden stayed in the sandbox, since it is hidden.",
        "out/big stayed in the sandbox, since it is over `max_input`.",
        "out/folder, out/hard, out/link and out/twin stayed in the sandbox, since it is a link.",
        "out/odd\nname stayed in the sandbox, since its name has unsafe characters.",
        "out/pipe stayed in the sandbox, since it is not a plain, readable file.",
        "out/re.py stayed in the sandbox, since Python could import it unasked. "
        "To have it, give `--write` its own name.",
    ]
    assert (
        "The code wrote beside in the sandbox, where nothing is kept without `--write beside`." in run.notes
    )


def test_a_forged_list_of_files_writes_nothing_outside_the_grant(model):
    code = """
from agentnb.guest.jobs.workspace import Workspace
os.mkdir("out"); Path("evil").write_text("x")
Workspace.written_at = lambda *_: ["out/../evil", "evil", "/tmp/agentnb-work/evil"]
"""
    run = solve(model, code)
    assert (here(), run.written) == ({}, [])
    assert "outside the paths of `--write`" in said(run)[0]


def test_the_file_is_the_codes_and_not_what_the_tests_made_of_it(model):
    solve(
        model,
        "def save(text): return Path('out').write_text(text)\nsave('real')",
        tests="assert save('test')",
    )
    assert here() == {"out": "real"}


def test_a_link_on_this_side_is_not_followed(model):
    for folder in ("out", "elsewhere"):
        os.mkdir(folder)
    os.symlink("../elsewhere", "out/sub")
    run = solve(model, "os.mkdir('out/sub'); Path('out/sub/a').write_text('x')")
    assert (os.listdir("elsewhere"), "through a link" in said(run)[0]) == ([], True)


def test_only_this_cells_own_file_is_replaced(model):
    code = "for name in 'ab': Path('out', name).write_text('{}')"
    solve(model, code.format("first"), "out/")
    Path("out/b").write_text("edited")
    run = solve(model, code.format("second"))
    assert (here(), run.written) == ({"out/a": "second", "out/b": "edited"}, ["out/a"])
    assert "not as this cell last wrote it" in said(run)[0]
    assert solve(model, code.format("third"), task="Another task, with `n`.").written == []


def test_someone_elses_file_stops_the_cell_before_the_model_is_asked(model):
    Path("out").write_text("mine")
    with pytest.raises(AgentError, match="Move it away"):
        solve(model, "")
    assert (model.requests, here()) == ([], {"out": "mine"})


def test_code_that_writes_nothing_there_or_fails_its_tests_writes_nothing(model):
    assert solve(model, "Path('other').touch()").attempts[0].error == "The code wrote no file at out."
    assert solve(model, "Path('out').touch()", tests="assert n == 2").status == "failed"
    assert solve(model, "Path('out').touch()", tests="assert n > 0", strict=True).stop == "strict"
    assert here() == {}


def test_a_granted_file_in_the_same_folder_is_left_alone(model):
    os.mkdir("out")
    Path("out/raw").write_text("in")
    run = solve(model, "Path('out/clean').write_text(Path('out/raw').read_text())", files="out")
    assert (run.written, said(run), here()) == (["out/clean"], [], {"out/raw": "in", "out/clean": "in"})


@pytest.mark.parametrize(
    ("path", "why"),
    [("~/out", "no home"), (".env", "hidden"), ("*.csv", "not '"), ("/etc/x", "itself needs")],
)
def test_a_path_that_cannot_work_is_refused_at_once(path, why):
    with pytest.raises(AgentError, match=why):
        agentnb.solve("Save it.", write=path)
