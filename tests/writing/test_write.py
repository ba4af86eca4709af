"""After a pass, what lies under `--write` reads as the tests read it, and no other file is lost."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb import AgentError
from agentnb.text.phrases import digest
from agentnb.writing.replace_files import replace_files
from tests import notebooks
from tests.sandbox import container

pytestmark = pytest.mark.shared_kernel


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


def refused(run):
    """Why the run wrote nothing, though its code passed."""
    assert (run.status, run.stop, run.outputs, run.written) == ("failed", "not-written", {}, [])
    return run.reason


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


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


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("os.symlink('/etc/passwd', 'out/x')", "out/x cannot come out, as it is a link"),
        ("os.symlink('/usr', 'out/x')", "it is a link"),
        ("os.link('out/kept', 'out/x')", "it is a link"),
        ("os.mkfifo('out/x')", "not a plain, readable file"),
        ("Path('out/x').write_bytes(bytes(2**21))", "over `max_input`"),
        ("Path('out/odd\\nname').touch()", "unsafe characters"),
        ("Path('out/re.py').touch()", "Python could import it"),
        ("for i in range(1000): Path('out', str(i)).touch()", "over 1,000 files"),
    ],
)
def test_a_file_that_cannot_come_out_fails_the_run_and_nothing_is_stored(code, why, model):
    run = solve(model, f"Path('out/kept').touch()\n{code}", "out/", max_input="1MB")
    assert why in refused(run)
    assert (here(), list(Path().glob(".agentnb/*.json"))) == ({}, [])


def test_a_hidden_file_stays_behind_unless_the_tests_need_it(model):
    code = """
os.mkdir("out/.git")
for name in ("out/kept", "out/.crc", "out/.git/config", "beside"): Path(name).write_text("x")
os.chmod("out/kept", 0o4755)
"""
    assert "do not pass without out/.crc" in refused(
        solve(model, code, "out/", "assert n and open('out/.crc')")
    )
    assert "it is hidden" in refused(solve(model, "Path('out/.only').touch()", "out/"))
    run = solve(model, code, "out/", tests="open('out/by-tests', 'x').close()\nassert n and open('beside')")
    assert (here(), os.access("out/kept", os.X_OK)) == ({"out/kept": "x"}, False)
    assert said(run) == ["out/.crc and out/.git/config stayed in the sandbox, since it is hidden."]
    assert "nothing is kept without `--write beside`." in run.notes[-1]


def test_tests_that_rest_on_what_does_not_come_out_fail_the_run(model):
    code, tests = (
        "Path('out/a').touch(); os.mkdir('out/empty')",
        "import os\nassert os.listdir('out/empty') == [] and n",
    )
    assert "empty folder" in refused(solve(model, code, "out/", tests))


def test_a_forged_list_of_files_writes_nothing_outside_the_grant(model):
    code = """
from agentnb.guest.jobs.workspace import Workspace
os.mkdir("out"); Path("evil").write_text("x")
Workspace.written_at = lambda *_: ["out/../evil", "evil", "/tmp/agentnb-work/evil"]
"""
    assert ("outside the paths of `--write`" in refused(solve(model, code)), here()) == (True, {})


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
    assert (os.listdir("elsewhere"), "through a link" in refused(run)) == ([], True)


def test_only_this_cells_own_files_are_replaced_and_all_or_none(model):
    code = "for name in 'ab': Path('out', name).write_text('{}')"
    solve(model, code.format("first"), "out/")
    assert "out/a and out/b exists" in refused(
        solve(model, code.format("other"), task="Another task, with `n`.")
    )
    Path("out/b").write_text("edited")
    assert "out/b exists, and is not as this cell last wrote it" in refused(
        solve(model, code.format("second"))
    )
    assert here() == {"out/a": "first", "out/b": "edited"}


def test_the_same_bytes_do_not_take_a_file_from_another_step(model):
    code = "Path('out/a').write_text('{}')"
    solve(model, code.format("same"), "out/")
    assert solve(model, code.format("same"), task="Another task, with `n`.").status == "passed"
    refused(solve(model, code.format("new"), task="Another task, with `n`."))


def test_a_full_disk_leaves_the_old_set_whole(model):
    code = "Path('out/a').write_text('{0}'); Path('out/{1}').write_text('{0}' * {2})"
    solve(model, code.format("old", "b", 1), "out/")
    with file_size_limit(2**16):
        run = solve(
            model, code.format("new", "c", 2**16), tests="import os\nassert len(os.listdir('out')) > n"
        )
    assert "out/ cannot be written (File too large)" in refused(run)
    assert here() == {"out/a": "old", "out/b": "old"}


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_rename_that_fails_takes_back_the_others():
    put(before := {"out/a": "old", "out/stale": "old", "out/folder/mine": "mine"})
    new = {Path(name): memoryview(b"new") for name in ("out/a", "out/deep/er/b", "out/folder")}
    with pytest.raises(IsADirectoryError):
        replace_files(new, [Path("out/stale")])
    assert (here(), Path("out/deep").exists()) == (before, False)


def test_a_sample_fails_the_run_and_leaves_the_whole_file(model):
    options = {"code": "big.to_csv('out', index=False)", "inputs": {"big": pd.Series(range(99))}}
    assert solve(model, **options, sample=100).status == "passed"
    assert "only a sample" in refused(solve(model, **options, sample=9))
    assert len(pd.read_csv("out")) == 99


LISTS_CSV = "import glob\nassert [open(p).read() for p in glob.glob('out/*.csv')] == ['x'] * n"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"code": "def f(): pass", "tests": f"{LISTS_CSV}\nassert f.__code__"},
        {"code": "def f(): return 1", "tests": f"{LISTS_CSV}\nassert f()"},
        {"code": "big = bytes(2**21)", "tests": f"{LISTS_CSV}\nassert big", "max_input": "1MB"},
        {"tests": "assert n", "hidden": LISTS_CSV},
    ],
    ids=["data", "beside the code", "a stand-in", "a result that stays in", "hidden tests"],
)
def test_other_files_in_the_folder_matter_only_if_the_tests_would_read_them(options, model):
    options = {"tests": LISTS_CSV} | options
    code = f"Path('out/a.csv').write_text('x')\n{options.pop('code', '')}"
    put(mine := {"out/README.md": "mine", "out/.ipynb_checkpoints/a.csv": "mine", "out/old/b.csv": "mine"})
    run = solve(model, code, **options)
    assert (run.status, here()) == ("passed", mine | {"out/a.csv": "x"})
    put({"out/private.csv": "x"})
    assert "out/private.csv, which this cell did not write" in refused(solve(model, code, **options))
    assert (here()["out/private.csv"], "private" in model.heard) == ("x", False)


def test_two_steps_share_a_folder(model):
    for text in ("first", "second"):
        for name in "ab":
            code, tests = (
                f"Path('out/{name}.csv').write_text('{text}')",
                f"assert n and open('out/{name}.csv')",
            )
            assert solve(model, code, "out/", tests, f"Save {name}, and make `n`.").warnings == []
    assert here() == {"out/a.csv": "second", "out/b.csv": "second"}


READS_PARQUET = "assert len(pd.read_parquet('out')) == len(table) * n"


def partition(model, groups, tests=READS_PARQUET):
    inputs = {"table": pd.DataFrame({"g": list(groups), "v": 1})}
    return solve(
        model,
        "table.to_parquet('out', partition_cols=['g'])",
        "out/",
        tests,
        "Save `table`, make `n`.",
        inputs=inputs,
    )


@pytest.mark.parametrize("tests", [READS_PARQUET, "assert n"], ids=["tests read them", "tests do not"])
def test_parts_with_random_names_replace_the_last_ones(tests, model):
    for groups in ("ab", "ab", "ac", "c"):
        assert partition(model, groups, tests).warnings == []
        assert "".join(pd.read_parquet("out").g) == groups
        assert sorted(os.listdir("out")) == [f"g={group}" for group in groups]
    assert [len(list(Path(".agentnb", name).glob("*-*"))) for name in ("written", "outputs")] == [1, 1]


def test_an_edited_part_is_never_removed(model):
    partition(model, "ab")
    pd.DataFrame({"v": [7]}).to_parquet(edited := next(Path("out/g=b").iterdir()))
    assert f"beside {edited}," in refused(partition(model, "ab"))
    assert str(edited) in partition(model, "ab", "assert n").warnings[0].message
    assert sorted(pd.read_parquet("out").v) == [1, 1, 7]


def write_each(model, *names, tests="assert n"):
    return solve(model, f"for name in {names}: Path('out', name).write_text(str({names}))", "out/", tests)


def test_a_run_that_writes_fewer_files_removes_the_rest(model):
    write_each(model, "a", "b")
    assert write_each(model, "a").notes == ["Removed out/b, from an earlier run of this step."]
    assert list(here()) == ["out/a"]


def test_a_file_for_each_month_stays_unless_the_tests_read_the_whole_folder(model):
    for months in (["jan.csv"], ["feb.csv"], ["feb.csv"], ["mar.csv"], []):
        run = write_each(model, *months, "latest.csv")
    assert sorted(os.listdir("out")) == ["feb.csv", "jan.csv", "latest.csv", "mar.csv"]
    assert "did not write out/feb.csv, out/jan.csv and out/mar.csv" in run.warnings[0].message
    write_each(model, "apr.csv", tests="import os\nassert len(os.listdir('out')) == n")
    assert os.listdir("out") == ["apr.csv"]


def test_a_name_from_the_clock_is_not_taken_for_a_random_one(model):
    for _ in range(2):
        solve(model, "import time\nPath(f'out/{time.time_ns()}.csv').touch()", "out/")
    assert len(here()) == 2


def test_a_file_can_become_a_folder(model):
    solve(model, "Path('out').write_text('whole')")
    solve(model, "os.mkdir('out'); Path('out/a').write_text('part')")
    assert here() == {"out/a": "part"}


def test_an_output_does_not_come_back_in_with_its_granted_folder(model):
    for text in ("first", "second"):
        put({"data/raw": text})
        solve(
            model, "Path('data/clean').write_text(Path('data/raw').read_text())", "data/clean", files="data"
        )
        assert here() == {"data/raw": text, "data/clean": text}


def commit_and_clone(monkeypatch):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in ("init", "add .", "commit -m outputs", "clone . clone"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    monkeypatch.chdir("clone")
    assert not Path(".agentnb/written").exists()


def test_a_clone_replaces_the_committed_outputs_but_not_an_edit(model, monkeypatch):
    partition(model, "ab")
    solve(model, "Path('top').write_text('old')", "top")
    Path("top").write_text("edited")
    commit_and_clone(monkeypatch)
    assert (partition(model, "c").status, list(pd.read_parquet("out").g)) == ("passed", ["c"])
    refused(solve(model, "Path('top').write_text('new')", ["top"], replay=True))
    assert Path("top").read_text() == "edited"


def test_outputs_that_git_ignores_leave_the_checkout_clean(model, monkeypatch):
    put({".gitignore": "out/"})
    subprocess.run(["git", "init"], check=True, capture_output=True)
    partition(model, "ab")
    commit_and_clone(monkeypatch)
    assert [partition(model, groups).status for groups in "cd"] == ["passed"] * 2
    assert subprocess.run(["git", "status", "--porcelain"], check=True, capture_output=True).stdout == b""


def forget():
    for name in ("written", "outputs"):
        shutil.rmtree(Path(".agentnb", name))


def test_with_no_record_the_same_bytes_pass_and_become_the_steps(model):
    write_each(model, "a")
    forget()
    refused(write_each(model, "a", "b"))
    assert [write_each(model, *names).status for names in ("a", "ab")] == ["passed"] * 2


def test_with_no_record_the_same_bytes_under_a_random_name_pass(model):
    partition(model, "ab")
    forget()
    refused(partition(model, "aab"))
    assert (partition(model, "ab").status, len(pd.read_parquet("out"))) == ("passed", 2)


def test_a_users_copy_of_an_output_is_not_removed(model):
    put({"out/backup.csv": str(("a.csv",))})
    assert write_each(model, "a.csv").warnings == []
    assert sorted(here()) == ["out/a.csv", "out/backup.csv"]


def test_the_record_of_an_earlier_release_is_honoured(model):
    step, content = digest(["Save", "it,", "and", "make", "`n`."]), hashlib.sha256(b"old").hexdigest()
    for name in ("out/a", "out/b"):
        put({name: "old", f".agentnb/written/{digest(f'../../{name}')}": json.dumps([content, step])})
    write_each(model, "a", tests="import os\nassert len(os.listdir('out')) == n")
    assert here() == {"out/a": "('a',)"}


def test_a_damaged_record_claims_nothing(model):
    write_each(model, "a")
    for path in Path(".agentnb").glob("*/*-*"):
        path.write_text("<<<<<<< HEAD")
    refused(write_each(model, "a", "b"))


def test_what_inserted_code_adds_is_the_steps_unless_it_was_edited(kernel, model):
    kernel.ok("import pandas as pd\ntable = pd.DataFrame({'g': ['a', 'b'], 'v': 1})")
    model.says("table.to_parquet('out', partition_cols=['g'])")
    cell = "%%agent --write out/\nSave `table` under out/.\n---\nassert len(pd.read_parquet('out')) == 2"
    kernel.ok(cell, id="step")
    [inserted] = kernel.ok("%agent insert").inserted
    assert "has written these files already" in kernel.ok(inserted, id="copy").printed
    kernel.ok("table = table.copy()")
    assert "may be there twice" in kernel.ok(inserted, id="copy").printed
    kernel.ok(cell, id="step")
    assert len(pd.read_parquet("out")) == 2
    kernel.execute(inserted.replace("table.", "table.assign(v=7)."), id="copy")
    assert "No file was written" in kernel.execute(cell, id="step").error
    assert sorted(pd.read_parquet("out").v) == [1, 1, 7, 7]


def test_verify_writes_for_the_cells_below_and_fails_where_it_cannot(model):
    code = "with open('out/n', 'w') as file: file.write(n)"
    cell = notebooks.stored(
        "Save `n` in out/n.", code, "assert open('out/n').read() == n", ["n"], flags="--write out/"
    )
    book = notebooks.write("book.ipynb", notebooks.LOAD, "n = '1'", cell, "assert open('out/n').read() == n")
    assert notebooks.agentnb("verify", book).exit_code == 0
    assert (Path("out/n").read_text(), Path(".agentnb/outputs").exists()) == ("1", False)
    Path("out/n").write_text("edited")
    result = notebooks.agentnb("verify", book)
    assert (result.exit_code, "Move it away" in result.output, Path("out/n").read_text()) == (
        1,
        True,
        "edited",
    )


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
