"""`--file {path}` and `--write {out}` follow their variables, so that next month replays."""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import pytest

import agentnb
from agentnb import AgentError
from agentnb.cell.flags import parse_flags
from agentnb.cell.task import Context, Task
from agentnb.run.grants import grant
from tests import notebooks

pytestmark = pytest.mark.shared_kernel

FILES = {"data/2024-01.csv": "1", "data/2024-02.csv": "2", "my data/a b.csv": "3", "odd {name}.csv": "4"}
BOTH = ["data/2024-01.csv", "data/2024-02.csv"]


@pytest.fixture(autouse=True)
def files(own_folder_and_settings):
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def granted(line, **variables):
    flags = parse_flags(line)
    return grant(Task("Do it.", context=Context(variables=variables)), flags.files, (), (), flags.write)


@pytest.mark.parametrize(
    ("typed", "value", "expected"),
    [
        ("{x}", "data/2024-01.csv", BOTH[:1]),
        ('"{x}"', Path("my data/a b.csv"), ["my data/a b.csv"]),
        ("{x}", "my data", ["my data/a b.csv"]),
        ("{x}", "data/*.csv", BOTH),
        ("{x}", [Path(BOTH[0]), BOTH[1]], BOTH),
        ("{x}", "odd {name}.csv", ["odd {name}.csv"]),
        ("data/{x}.csv", "2024-02", BOTH[1:]),
        ("data/{x}-*.csv", 2024, BOTH),
        ("data/2024-{x:02}.csv", 2, BOTH[1:]),
        ("data/{x:%Y-%m}.csv", dt.date(2024, 1, 31), BOTH[:1]),
    ],
)
def test_a_grant_covers_what_its_variable_names_and_the_variable_is_an_input(typed, value, expected):
    task = granted(f"--file {typed}", x=value, other="secret")
    assert (list(task.files), task.inputs) == (expected, {"x": value})
    assert [(each.typed, list(each.files)) for each in task.path_grants] == [(typed.strip('"'), expected)]


def test_braces_in_the_name_of_a_real_file_are_no_variable_and_doubt_stops():
    assert granted('--file "odd {name}.csv"').files == ("odd {name}.csv",)
    with pytest.raises(AgentError, match="may mean the variable `name`, or the file"):
        granted('--file "odd {name}.csv"', name="x")


@pytest.mark.parametrize("flag", ["files", "write"])
@pytest.mark.parametrize(
    ("typed", "value", "message"),
    [
        ("{y}", "data", "there is no variable `y`. Run the cell"),
        ("{x.path}", "data", "there is no variable `x.path`. Put the path in a variable"),
        ("{x}", None, r"`x` gives no path \(it is None\)"),
        ("{x}", 3, "its type is int"),
        ("{x}", ["data", 1.5], "its type is float"),
        ("{x}", [], "it is empty"),
        ("data/{x}", "", "it is empty"),
        ("data/{x}", ["a"], "its type is list"),
        ("data/{x:d}", "a", "gives no path"),
        ("{x}", "a\0", "null character"),
    ],
)
def test_what_is_no_variable_or_no_path_stops_before_any_model_call(endpoint, flag, typed, value, message):
    with pytest.raises(AgentError, match=message):
        agentnb.solve("Make `n`.", "assert n", {"x": value}, **{flag: typed})
    assert not endpoint.requests


def month(number, **settings):
    inputs = {"path": f"data/2024-0{number}.csv"}
    return agentnb.solve("Read it, as `n`.", "assert n", inputs, files="{path}", audit=False, **settings)


def test_next_month_replays_with_no_model_call(model):
    model.says("n = open(path).read()")
    assert [month(1).outputs, month(2).outputs, len(model.requests)] == [{"n": "1"}, {"n": "2"}, 1]
    assert "The path to read is given by `path`" in model.prompt()


@pytest.mark.parametrize(
    "code", ["n = open('data/2024-01.csv').read()", "n = open(path).read() + ' from data/2024-01.csv'"]
)
def test_code_that_copied_the_path_is_replayed_on_no_other(model, code):
    model.says(code)
    assert "only for this value of `path`" in month(1).notes[0]
    assert month(1, offline=True).status == "passed"
    later = month(2, offline=True)
    assert (later.status, later.attempts) == ("failed", [])
    assert "`path` has another value" in later.reason


def test_the_audit_still_finds_a_result_that_ignores_the_file(model):
    model.says("text = open(path).read()\nn = 42")
    run = agentnb.solve("Read it, as `n`.", "assert n == 42", {"path": BOTH[0]}, files="{path}")
    assert "ignores-inputs" in [warning.kind for warning in run.warnings]


@pytest.mark.parametrize("typed", ["{out}", "{out}/"])
def test_each_month_keeps_its_output_and_no_other_file_is_lost(model, typed):
    target = "out" if typed == "{out}" else "out + '/part.txt'"
    model.says(f"open({target}, 'w').write(text)")

    def write(out, text):
        tests, inputs = f"assert open({target}).read() == text", {"out": out, "text": text}
        return agentnb.solve("Save `text`.", tests, inputs, write=typed, audit=False)

    first, second, again = write("reports/1", "a"), write("reports/2", "b"), write("reports/1", "c")
    assert [(run.status, run.warnings, run.notes) for run in (first, second, again)] == [
        ("passed", [], [])
    ] * 3
    assert [Path(run.written[0]).read_text() for run in (again, second)] == ["c", "b"]
    Path(second.written[0]).write_text("edited")
    assert (write("reports/2", "d").stop, len(model.requests)) == ("not-written", 1)
    assert Path(second.written[0]).read_text() == "edited"


STEP = """%%agent --no-audit --file data/{month}.csv --write {out}
Double the number, and save it.
---
assert int(out.read_text()) % 2 == 0"""
CODE = "out.write_text(str(2 * int(open(f'data/{month}.csv').read())));"


def test_a_cell_is_inserted_verified_and_exported(model, kernel):
    model.says(CODE)
    parameters = "from pathlib import Path\nmonth = '2024-01'\nout = Path('doubled') / f'{month}.txt'"
    kernel.ok(parameters)
    assert kernel.ok(STEP).run.written == ["doubled/2024-01.txt"]
    assert "given by `f'data/{month}.csv'`" in model.prompt()
    inserted = kernel.ok("%agent insert").inserted[0]
    kernel.ok(parameters := parameters.replace("2024-01", "2024-02"))
    kernel.ok(inserted)
    assert Path("doubled/2024-02.txt").read_text() == "4"

    Path(BOTH[1]).write_text("5")  # the step may replace what its inserted copy wrote
    book = notebooks.write("book.ipynb", notebooks.LOAD, parameters, STEP)
    assert (result := notebooks.agentnb("verify", book)).exit_code == 0, result.output
    assert (Path("doubled/2024-02.txt").read_text(), len(model.requests)) == ("10", 1)

    Path(BOTH[1]).write_text("6")
    assert (result := notebooks.agentnb("export", book, "--module")).exit_code == 0, result.output
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    assert Path("doubled/2024-02.txt").read_text() == "10"


def test_one_file_cannot_be_both_read_and_written():
    Path("a.csv").touch()
    task = Task("Do it.", context=Context(variables={"src": "a.csv", "dst": "./a.csv"}))
    with pytest.raises(AgentError, match=r"`--file a\.csv` and `--write a\.csv` name one file"):
        grant(task, ["{src}"], (), (), ["{dst}"])
