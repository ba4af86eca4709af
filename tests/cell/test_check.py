import pytest

from agentnb import AgentError
from agentnb.cell.check import split_check_cell
from agentnb.cell.parse import parse_cell


@pytest.mark.parametrize(
    ("body", "code", "lines"),
    [
        ("x = 1\n---\nassert x", "x = 1\n", [4]),
        ("---\nassert x", "", [3]),
        ("assert x\nexpect(x).rows(1)", "", [2, 3]),
        (
            "x = 1\n!ls \\\n  -l\nassert x\n\n@pytest.mark.skip\ndef test_x(): assert x",
            "x = 1\n!ls \\\n  -l\n",
            [5, 8],
        ),
        ("x = 1\nassert x\n--- hidden\nassert x > 0", "x = 1\n", [3, 5]),
        ("x = '''\n---\n'''\n---\nassert x", "x = '''\n---\n'''\n", [6]),
        ("x = '''\n---\n'''", "x = '''\n---\n'''\n", []),
        ("  x = await f()\r\n  ---\r\n  assert x\r\n", "x = await f()\n", [4]),
        ("x = (\n---\nassert x", "x = (\n", [4]),
        # What does more than check is code, or it would be done to copies, and again for each damage.
        ("for n in x:\n    y.append(n)\n    assert n", "for n in x:\n    y.append(n)\n    assert n\n", []),
        ("validate_and_save(x)", "validate_and_save(x)\n", []),
        ("x = 1; assert x", "x = 1; assert x\n", []),
    ],
)
def test_code_is_told_from_tests_which_keep_the_cells_lines(body, code, lines):
    cell = split_check_cell(f"%%check\n{body}")
    assert (cell.code, [check.lineno for check in cell.suite().checks]) == (code, lines)


def test_lines_above_the_magic_count():
    cell = split_check_cell("# Tidy\n%%check --strict\nx = 1\n---\nassert x")
    assert (cell.plain, cell.python.split("\n")[2], cell.suite().checks[0].lineno) == (
        "# Tidy\nx = 1\n",
        "x = 1",
        5,
    )
    assert cell.flags().settings["strict"]


@pytest.mark.parametrize("line", ["-o df", "--suggest", "--cache", "--file x.csv", "--max_iters=3"])
def test_a_flag_for_the_model_or_the_sandbox_is_refused(line):
    with pytest.raises(AgentError, match=r"`%%check` has no flag -.*It has --strict, --no-audit"):
        split_check_cell(f"%%check {line}\nx = 1").flags()


def test_a_table_is_not_counted_against_itself():
    with pytest.raises(AgentError, match=r"Line 4: this always passes.*len\(before.df\)"):
        split_check_cell("%%check\ndf = df.dropna()\n---\nexpect(df).unique('a').rows(len(df))").suite()
    assert split_check_cell("%%check\nexpect(df).where('a > 0').rows(len(df))").suite()


def test_an_agent_cell_with_only_tests_is_sent_to_check():
    with pytest.raises(AgentError, match=r"no task.*`%%check`"):
        parse_cell("---\nassert x")
