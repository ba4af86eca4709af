"""Every export is judged by running it."""

import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from runpy import run_path

import nbformat
import pytest
from jsonschema import ValidationError

from agentnb.record import Attempt, Footprint, Preview, Run, RunWarning, Step
from agentnb.render.wording import as_cell
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store
from tests.notebooks import LOAD, agentnb, edit, entry, files_in, read, run_all, stored, write
from tests.scripted import Reply

IN_PLACE = """%%agent -o df
Double `df`'s column x.
---
expect(df).rows(len(before.df))
assert df.x.sum() == approx(2 * before.df.x.sum())
@pytest.fixture
def frame():
    return df
@pytest.mark.parametrize("label", LABELS)
def test_has(frame, label):
    assert isinstance(frame[label], pd.Series)
    assert frame[label].max() == 2 * before.df[label].max()
--- hidden
assert df.x.min() < 5"""
DOUBLE = "df['x'] = df['x'] * 2"
HALF = "def half(n):\n    return n / 2"


def pytest_says(path):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", str(path)]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=env).stdout


def exported(*arguments):
    result = agentnb("export", *arguments)
    assert result.exit_code == 0, result.output
    return result


def variables_after(path):
    """Of a notebook with no magics left, run without the cost of a kernel."""
    namespace = {}
    for cell in read(path).cells:
        exec(cell.source, namespace)
    return namespace


def test_a_notebook_with_every_kind_of_cell_graduates_both_ways(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    path = write(
        "work/My work.ipynb",
        f"{LOAD}\n%config AgentNB.max_iters = 1\nimport pandas as pd\n!echo hello",
        "%%time\ndf = pd.read_csv('data.csv')\nLABELS = ['x']",
        IN_PLACE,
        IN_PLACE.replace("< 5", "< 5.0").replace("Double", "Again double"),
        "%%agent --no-raise\nWrite `half(n)`.\n---\nassert half(3) == 1.5\n"
        "with pytest.raises(TypeError):\n    half('a')",
        "%agent retry use true division",
        HALF,
        "%%agent\nHalf the sum of `df`'s x, by `half`, as `total`.",
        "import pydantic\nclass Memo(pydantic.BaseModel):\n    title: str",
        "%%agent --produce json -o memo --verifier Memo\nWrite a memo.\n---\nassert memo['title']",
        "title = memo.title",
        "%%agent --no-tests\nPrint `total` and `title`.",
        "assert (df.x.tolist(), total, title) == ([4, 8], 6, 'Hi')",
    )
    Path("work/data.csv").write_text("x\n1\n2\n")
    model.says(
        DOUBLE, DOUBLE, HALF.replace("/", "//"), HALF, "assert total == 6", "total = float(half(df.x.sum()))",
        Reply('{"title": "Hi"}'), "print(total, title)",
    )  # fmt: skip
    run_all(path)
    Path("work/.agentnb").rename("unused")  # the saved outputs are enough
    model.says()

    exported(path)
    plain = run_all("work/My work.exported.ipynb")
    nbformat.validate(plain)
    source = "\n".join(cell.source for cell in plain.cells)
    assert (source.count("def half"), "%agent" in source, "AgentNB" in source) == (1, False, False)
    assert "df.x.min() < 5" in source
    assert "1 passed" in str(plain.cells[3].outputs)

    assert "`!echo hello` needs IPython" in exported(path, "--module", "-o", "src/steps.py").stderr
    assert "14 passed" in (said := pytest_says("src/test_steps.py")), said
    steps = run_path("src/steps.py")
    assert steps["make_half"]()(5) == 2.5
    assert "agentnb" not in Path("src/steps.py").read_text()
    Path("src/steps.py").write_text(Path("src/steps.py").read_text().replace("* 2", "* 3", 1))
    assert "FAILED src/test_steps.py::test_has" in pytest_says("src/test_steps.py")
    assert model.requests == []


def awkward_notebook():
    edits = {"warnings": [RunWarning("edits-input", "")]}
    counter = "n = 0\ndef bump():\n    global n\n    n += 1\nbump(); b = n"
    return write(
        "book.ipynb",
        "from datetime import datetime\nxs = [1, 2]\nlimit = 9\nbefore = 'mine'\nexpected = 'mine'",
        stored(
            'Make "a"\\N """', "xs.append(3)\na = len(xs)", "assert a == len(xs) + 1", ["xs"], "a", **edits
        ),
        stored("Make b.", f"limit = 1\n{counter}", "expected = 1\nassert b == expected", outputs="b"),
        stored(
            "Make c.",
            "from __future__ import annotations\nfrom math import *\nimport datetime\n"
            "c = '''x\ny''' * floor(datetime.timedelta(1).days)",
            "expected = 'x'\nassert c[0] == expected\nexpected = 'y'\nassert c[2] == expected\n"
            "with pytest.raises(ValueError) as caught:\n    int(c)\nassert 'int' in str(caught.value)",
            outputs="c",
        ),
        stored(
            "Grow xs.", "xs.append(0)", "assert xs == [*before.xs, 0]\nxs.clear()", ["xs"], ["xs"], "-o xs"
        ),
        "xs.append(0)  # inserted",
        "assert (xs, limit, before, expected) == ([1, 2, 0], 9, 'mine', 'mine'), xs\n"
        "datetime.now()\na = b = None",
        stored(
            "Make d and e.",
            "d, e = sum(xs), limit",
            "class TestIt:\n    @pytest.mark.parametrize('d', [0])\n    def test_own(self, d):\n"
            "        assert (d, e) == (0, 9)\nd = d + 1\nassert d == 4",
            ["xs", "limit"],
            "de",
        ),
    )


def test_in_a_notebook_neither_code_nor_checks_disturb_the_other_variables():
    exported(awkward_notebook())
    found = variables_after("book.exported.ipynb")
    assert [found[name] for name in ("c", "d", "e", "xs")] == ["x\ny", 3, 9, [1, 2, 0]]


def test_in_a_module_each_check_sees_the_values_of_its_own_moment():
    exported(awkward_notebook(), "--module")
    assert "7 passed" in (said := pytest_says("test_book.py")), said
    steps, xs = run_path("book.py"), [5]
    assert (steps["make_a"](xs), steps["make_xs"](xs), xs) == (2, [5, 0], [5])


@pytest.mark.parametrize(
    "tests",
    [
        "assert a == 2",
        "expect(pd.DataFrame({'a': [a]})).rows(2)",
        "math.isinf(a)",
        "@pytest.mark.parametrize('n', [1, 2])\ndef test_it(n):\n    assert a == n",
    ],
)
def test_an_exported_check_can_fail(tests):
    exported(write("book.ipynb", stored("Make it.", "a = 1", tests, outputs="a")))
    with pytest.raises(AssertionError):
        variables_after("book.exported.ipynb")


CASE = """\
import unittest
class Sizes(unittest.TestCase):
    def test_a(self):
        self.assertEqual(a, 2)
"""
EASY_TO_LOSE = {
    "a TestCase by another name": CASE,
    "unittest.main": f"{CASE}if __name__ == '__main__':\n    unittest.main()",
    "a test under an if": "if a:\n    def test_a(): assert a == 2\nelse:\n    def test_b(): assert a",
    "a main guard": "if __name__ == '__main__':\n    assert a == 2",
    "False in a loop": "for n in [2]:\n    np.equal(a, n)",
    "False in a test": "def test_a():\n    np.equal(a, 2)",
    "False in an array": "np.equal([2, a], 2)",
}


@pytest.mark.parametrize("tests", EASY_TO_LOSE.values(), ids=EASY_TO_LOSE)
@pytest.mark.parametrize("a", [1, 2])
def test_both_exports_run_what_the_sandbox_runs(tests, a):
    path = write("book.ipynb", stored("Make it.", f"a = {a}", tests, outputs="a"))
    exported(path)
    with nullcontext() if a == 2 else pytest.raises(AssertionError):
        variables_after("book.exported.ipynb")
    exported(path, "--module")
    assert ("1 passed" if a == 2 else "1 failed") in (said := pytest_says("test_book.py")), said


@pytest.mark.parametrize(
    ("verifier", "accepted"),
    [
        ("{'required': ['n']}", True),
        ("{'required': ['m']}", False),
        ("[lambda text: [], lambda text: 'n' in text]", True),
        ("lambda text: ['too short']", False),
        ("lambda text: False", False),
    ],
)
def test_a_documents_verifiers_are_exported(verifier, accepted):
    flags = "--produce json -o doc --verifier rule"
    cell = stored("Write it.", '{"n": null}', outputs=["doc"], flags=flags, kind="json")
    exported(write("book.ipynb", f"rule = {verifier}", cell))
    with nullcontext() if accepted else pytest.raises((AssertionError, ValidationError)):
        assert variables_after("book.exported.ipynb")["doc"] == {"n": None} or not accepted


def test_magics_that_a_step_depends_on_become_python():
    Path("data").mkdir()
    Path("data/n.txt").write_text("2")
    path = write(
        "1st.ipynb",
        "%matplotlib inline\n%cd data\n%env MORE=3\nif True:\n    %pip install nothing\nlen?",
        "%%bash\nexit 1",
        "import os\n%time n = int(open('n.txt').read())\nm = %time int(os.environ['MORE'])\ndisplay(n)",
        stored("Add.", "a = n + m", "assert a == 5\nassert os.path.exists('n.txt')", "nm", "a"),
    )
    warnings = exported(path, "--module").stderr.splitlines()
    assert [line.split("`")[1] for line in warnings] == ["%pip install nothing", "%%bash"]
    assert "2 passed" in (said := pytest_says("test_steps_1st.py")), said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Make b.", "Make b twice.", "it has never passed, or its task has changed"),
        ("b == 1", "b == 2", "its tests have changed"),
        ("b == 1", "b == 1\n--- hidden\nassert b", "its tests have changed"),
        ("b == 1", "b ==", "Line 4: the tests are not valid Python"),
        ("-n 2", "-o c", "`-o c` is new"),
    ],
)
def test_a_cell_that_has_not_passed_as_it_stands_is_named_and_nothing_is_written(old, new, message):
    first = stored("Make a.", "a = 1", "assert a", outputs="a")
    path = write("book.ipynb", first, stored("Make b.", "b = 1", "assert b == 1", outputs="b", flags="-n 2"))
    edit(path, old, new)
    before = files_in(".")
    result = agentnb("export", path)
    assert (result.exit_code, files_in(".")) == (2, before)
    assert result.stderr.startswith('Error: book.ipynb, cell 2 "Make b')
    assert message in result.stderr


def test_the_store_is_found_where_the_notebook_puts_it_and_no_code_is_run():
    cell = stored("Make a.", "a = open('marker', 'w')", "assert a", outputs="a", folder="sub/kept")
    exported(write("sub/book.ipynb", "%config AgentNB.store = 'kept'", cell), "--module")
    assert "marker" in Path("sub/book.py").read_text()
    assert not list(Path().rglob("marker"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "book.exported.ipynb exists"),
        (["--module"], "test_book.py exists"),
        (["-o", "book.ipynb", "--force"], "never overwritten"),
        (["-o", "book.py"], "add --module"),
        (["--module", "-o", "json.py"], "could not import"),
        (["-o", "test_book.py/new.ipynb"], "cannot be written"),
    ],
)
def test_no_file_is_overwritten_unasked(options, message):
    path = write("book.ipynb", stored("Make a.", "a = 1", "assert a", outputs="a"))
    for name in ("book.exported.ipynb", "test_book.py"):
        Path(name).write_text("mine")
    before = files_in(".")
    result = agentnb("export", path, *options)
    assert (result.exit_code, files_in(".")) == (2, before)
    assert message in result.stderr


def test_force_replaces_an_export_with_the_same_bytes():
    exported(path := write("book.ipynb", stored("Make a.", "a = 1", "assert a", outputs="a")))
    before = files_in(".")
    exported(path, "--force")
    assert files_in(".") == before


@pytest.mark.parametrize(("cell", "message"), [("await x", "only in a notebook"), ("x = (", "cell 1")])
def test_a_cell_that_cannot_be_part_of_a_test_file_is_named(cell, message):
    path = write("book.ipynb", cell, stored("Make a.", "a = 1", "assert a", outputs="a"))
    result = agentnb("export", path, "--module")
    assert result.exit_code == 2
    assert message in result.stderr


def test_exported_tests_do_not_write_the_real_outputs(model):
    Path("work/out").mkdir(parents=True)
    Path("work/out/raw.txt").write_text("raw")
    Path("work/name.txt").write_text("new")
    code = "for path in ('out/a.txt', '../top.txt'): open(path, 'w').write(name)"
    tests = "assert open('out/a.txt').read() == open('../top.txt').read() == name"
    flags = "--write out --write ../top.txt"
    cell = stored("Save `name`.", code, tests, ["name"], flags=flags, folder="work/.agentnb")
    path = write("work/book.ipynb", LOAD, "name = open('name.txt').read(); open('out/raw.txt')", cell)
    Path("work/out/a.txt").write_text("real")
    exported(path, "--module")
    before = files_in(".")
    assert "1 passed" in pytest_says("work/test_book.py")
    assert {name: data for name, data in files_in(".").items() if ".ipython" not in name.parts} == before

    edit(path, "--write out", "--write /srv/out")
    assert "would write /srv/out for real" in agentnb("export", path, "--module", "--force").output


def test_a_step_on_a_relation_is_exported_with_no_copy_of_it():
    tests = "expect(rows).rows(len(before.rows) - 1)"
    cell = stored(
        "Drop 0 from `rows`.", "rows = rows.filter('range > 0')", tests, ["rows"], ["rows"], "-o rows"
    )
    exported(write("book.ipynb", LOAD, "import duckdb\nrows = duckdb.sql('FROM range(3)')", cell), "--module")
    assert "1 passed" in pytest_says("test_book.py")


def passed(task, code, inputs, outputs, flags="", edits=(), **footprint):
    """An agent cell with no tests whose run is in the store, and the cell that Insert gives for it."""
    run = Run(
        task,
        tests_by="nobody",
        status="passed",
        attempts=[Attempt(code, footprint=Footprint(**footprint))],
        input_names=inputs,
        output_names=outputs,
        edits=[Preview(name, "") for name in edits],
        step=Step("ab"),
    )
    Store(".agentnb", print).save(Entry.of(run))
    return f"%%agent {flags}\n{task}", as_cell(run, code)


def after_export(*cells):
    exported(write("book.ipynb", "xs = old = [1, 2]\ntmp = 'mine'", *cells), "--force")
    return variables_after("book.exported.ipynb")


def test_an_inserted_cell_is_dropped_only_where_it_repeats_its_step():
    step, copy = passed("Add up `xs`, as `total`.", code := "tmp = sum(xs)\ntotal = tmp", ["xs"], ["total"])
    assert after_export(step, "first = total", copy)["tmp"] == "mine"
    assert Path("book.exported.ipynb").read_text().count("sum(xs)") == 1
    assert after_export(step, copy.replace("sum", "max"))["total"] == 2
    assert after_export(step, "xs = [5]", copy)["total"] == 5
    assert after_export(step, code)["tmp"] == 3  # pasted bare, it overwrote that in the notebook too


def test_a_change_in_place_is_exported_once_or_not_at_all():
    step, copy = passed("Grow `xs`.", "xs.append(3)", ["xs"], ["xs"], "-o xs", copies={"xs": "deep"})
    found = after_export(step, copy)
    assert (found["xs"], found["old"]) == ([1, 2, 3], [1, 2])
    assert after_export(step, copy.partition("\n")[2])["xs"] == [1, 2, 3]
    assert after_export(step, copy, step, copy)["xs"] == [1, 2, 3, 3]
    assert after_export(step, "n = 1", "xs.append(3)")["xs"] == [1, 2, 3, 3]
    for cells in [(step, copy.replace("(3)", "(4)")), (copy, step), (step, "xs = []", copy)]:
        result = agentnb("export", write("other.ipynb", "xs = [1, 2]", *cells))
        assert (result.exit_code, "Keep one of the two cells" in result.stderr) == (2, True)


def test_a_change_is_made_where_it_was_applied():
    step, _ = passed("Grow `xs`.", "xs.append(3)", ["xs"], [], edits=["xs"], copies={"xs": "deep"})
    assert after_export(step)["xs"] == [1, 2]
    found = after_export(step, "n = len(xs)", "%agent apply")
    assert (found["n"], found["xs"], found["old"]) == (2, [1, 2, 3], [1, 2])
    assert [name for name in found if name.startswith("_agent")] == []


def test_a_change_that_only_an_inserted_cell_can_make_is_exported_with_that_cell():
    changes = {"copies": {"xs": "try"}, "changed": ["xs"]}
    step, copy = passed("Grow `xs`.", "xs.append(3)", ["xs"], [], **changes)
    assert (after_export(step)["xs"], after_export(step, copy)["old"]) == ([1, 2], [1, 2, 3])


def test_what_was_made_of_a_result_before_its_retry_is_not_exported_from_the_retrys():
    step, _ = passed("Make `n`.", "n = 1", [], ["n"])
    Store(".agentnb", print).save(
        entry("Make `n`.", "n = 2", outputs="n", step=Step("ab", retry="retry more"))
    )
    assert after_export(step, "print(n)", "%agent retry more")["n"] == 2
    result = agentnb("export", write("other.ipynb", step, "first = n", "%agent retry more"))
    assert (result.exit_code, "`n` is used before the retry in cell 3" in result.stderr) == (2, True)
