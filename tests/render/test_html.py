import re
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from nbconvert import HTMLExporter

from agentnb.record import MIME_TYPE, Attempt, Check, Look, Message, Preview, Query, Step, Strength, from_json
from agentnb.render import text, wording
from agentnb.render.bundle import bundle
from agentnb.render.html import part_html, run_html
from agentnb.steps.plain_step import FIX
from tests.render import runs

MARKUP = '"\'></code></pre></style><script>alert(1)</script><b onclick="alert(2)">{{ 7*7 }}'
quick = settings(derandomize=True, deadline=None, max_examples=150)
awkward = st.text(st.sampled_from([*"ab \n\r\t\\\"'#<&{}$f\x00\x1b\x0c\ufeff\u202e\u2028é"]), max_size=20)


def page(run):
    return BeautifulSoup(run_html(run), "html.parser")


def in_sight(run):
    """What can be read with no click."""
    shown = page(run).div
    for fold in shown.select("details:not([open])"):
        fold.replace_with(fold.summary.text)
    return " ".join(shown.text.split())


def notebook_of(run):
    output = nbformat.v4.new_output("display_data", bundle(run))
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("%%agent", outputs=[output])])


def test_a_pass_shows_its_result_and_one_line_of_status_and_folds_the_rest():
    run = runs.passed(warnings=[], strength=Strength(2, 5), looks=[Look("# look\nflights.head()")])
    status = "✓ Passed 3 checks · tests catch 2 of 5 kinds of damage · 2 attempts"
    assert in_sight(run) == f"delays namen Envoy Air26397 16 rows {status}"
    folded = page(run).select_one(".agentnb-workings").text
    assert all(part in folded for part in ("mean(joined)", "flights.head()", "from flights", "Write Python."))
    lines = text.run_text(run).split("\n")
    assert lines[0] == "delays:"
    assert [line for line in lines[1:] if line and not line.startswith(" ")] == [status]


def test_a_failure_and_its_cause_stand_above_all_else():
    wrong = runs.passed().attempts[:1]
    for run, cause in (
        (runs.passed(status="failed", reason="no pass", attempts=wrong, previews=[]), "got 15"),
        (runs.passed(status="failed", attempts=[Attempt("1/0", error="ZeroDivisionError")]), "ZeroDivision"),
        (runs.explored(status="failed", stop="strict", reason="a doubt remains"), "a doubt remains"),
    ):
        assert in_sight(run).startswith("✗ Failed")
        assert text.run_text(run).startswith("✗ Failed")
        assert cause in in_sight(run)


@pytest.mark.parametrize("changes", [{"kind": "text"}, {"task": FIX}, {"previews": []}])
def test_code_is_in_sight_where_it_is_the_result(changes):
    assert "the_code" in in_sight(runs.passed(attempts=[Attempt("the_code")], **changes))


def test_a_by_product_is_named_and_folded_unless_it_is_all_there_is():
    previews = [Preview("mask", "[True, False]"), Preview("share", "0.25")]
    run = runs.explored(previews=previews, inferred=["mask", "share"])  # the task says "share"
    assert ("also made mask" in in_sight(run), "share: 0.25" in in_sight(run)) == (True, True)
    assert ("True, False" in in_sight(run), "True, False" in page(run).text) == (False, True)
    assert "True, False" in in_sight(replace(run, answer=None, previews=previews[:1]))


@pytest.mark.parametrize("ending", ["share", "share  # of all", "(share)\n# done\n"])
def test_a_variable_that_ends_the_code_shows_once(ending):
    run = runs.explored(previews=[Preview("share", "0.25")], inferred=["share"])
    attempts = [replace(attempt, code=f"share = 0.25\n{ending}") for attempt in run.attempts]
    assert "share: 0.25" not in in_sight(replace(run, attempts=attempts))


def test_a_closed_attempt_shows_its_verdict_and_only_the_last_is_open():
    sections = page(runs.passed()).select("details.agentnb-attempt")
    assert [(section.summary.text, section.has_attr("open")) for section in sections] == [
        ("✗ Attempt 1 · 2 of 3 checks: expected 16 rows, got 15", False),
        ("✓ Attempt 2 · 3 of 3 checks", True),
    ]


def test_an_attempt_holds_its_code_diff_output_figures_and_checks():
    first, second = page(runs.passed()).select("details.agentnb-attempt")
    assert first.select_one(".agentnb-output").text == "15 rows"
    assert "line 4" in first.select_one("li.agentnb-failed").text
    assert second.select_one(".agentnb-answer").text == runs.RIGHT
    assert second.select_one(".agentnb-added").text == "+joined = flights.merge(airlines, how='left')"
    assert page(runs.passed()).img["src"].endswith(runs.PIXEL)


def test_statements_are_listed_under_their_attempt_or_look_and_folded_unless_one_failed():
    refused = Query("DELETE FROM t", error="Only reading is allowed.")
    read = Query("\n    SELECT a\n    FROM t WHERE b = %s\n", "(7,)", 1200, 1.5)
    attempts = [Attempt("x", error="E", queries=[refused, read]), Attempt("y", queries=[read] * 2)]
    run = runs.passed(attempts=attempts, looks=[Look("z", queries=[Query("SELECT 1", "", 1, 0.004)])])
    lists = [section.details for section in page(run).select(".agentnb-attempt")]
    assert [(each.summary.text, each.has_attr("open")) for each in lists] == [
        ("1 SQL statement · 1 row · 4 ms", False),
        ("2 SQL statements · 1 failed · 1,200 rows · 1.5 s", True),
        ("2 SQL statements · 2,400 rows · 3.0 s", False),
    ]
    lines = ["✗ No result · 0 ms", refused.sql, refused.error, "1,200 rows · 1.5 s"]
    lines += ["SELECT a", "FROM t WHERE b = %s", "Parameters: (7,)"]
    assert lists[1].text.strip().split("\n")[1:] == lines
    assert lists[1].select_one(".agentnb-k").text == "DELETE"
    assert "ran 2 statements" in wording.costs(run)
    assert " ".join(lines) in " ".join(text.run_text(run).replace("SQL: ", "").split())
    assert "SELECT 1" in text.look_text(run.looks[0])
    assert "SELECT a" in text.run_text(runs.explored(attempts=attempts[1:]))


def test_a_statements_error_is_the_verdict_only_if_it_ended_the_code():
    failed = [Query("SELECT nil", error="no column nil\nLINE 1")]
    errors = ["DatabaseError: Execution failed on sql '\nSELECT nil': no column nil\nLINE 1", "KeyError: 'a'"]
    verdicts = [wording.verdict(runs.passed(), Attempt("x", error=e, queries=failed)) for e in errors]
    assert verdicts == ["no column nil", "KeyError: 'a'"]


def test_hundreds_of_long_statements_are_saved_within_the_size_and_still_counted():
    queries = [Query(f"SELECT {n} -- {'x' * 2000}", "", 2) for n in range(200)]
    run = runs.passed(attempts=[Attempt("x", queries=queries)], looks=[Look("y", queries=queries)])
    saved = nbformat.writes(notebook_of(run))
    assert len(saved.encode()) < 200_000
    assert (saved.count("200 SQL statements · 400 rows"), saved.count("ran 200 statements")) == (2, 2)


def test_a_rewrite_has_no_diff():
    assert not page(runs.passed(attempts=[Attempt("a\nb\nc"), Attempt("d\ne\nf")])).select(".agentnb-added")


def test_the_best_attempt_of_a_failed_run_is_named():
    attempts = [runs.passed().attempts[0], Attempt("1/0", error="ZeroDivisionError")]
    shown = page(runs.passed(status="failed", attempts=attempts))
    assert ["(best)" in summary.text for summary in shown.select(".agentnb-attempt > summary")] == [
        True,
        False,
    ]
    assert "best attempt's code" in shown.select_one(".agentnb-hint").text


@pytest.mark.parametrize("in_plan", [False, True])
def test_a_failed_run_opens_its_best_attempt_which_is_never_a_repeat(in_plan):
    wrong = runs.passed().attempts[0]
    attempts = [wrong, replace(wrong, repeats=1), Attempt("1/0", error="ZeroDivisionError")]
    run = runs.step(status="failed", stop="max_iters", attempts=attempts)
    assert "3 attempts" in wording.facts(run)
    run = runs.planned(run, status="failed", stop="step-failed") if in_plan else run
    marked = [("(best)" in s.summary.text, s.has_attr("open")) for s in page(run).select(".agentnb-attempt")]
    assert marked == [(True, True), (False, False), (False, False)]
    assert re.findall(r"Attempt \d \(best\)", text.run_text(run)) == ["Attempt 1 (best)"]


def test_mended_code_is_not_headed_by_the_request_to_mend_it():
    run = runs.passed(task=f"{FIX}\nGive the whole cell.", step=Step("ab12"))
    heading = page(run).select(".agentnb-answer")[-1].text.partition("\n")[0]
    assert heading.endswith(": Rewritten from the broken cell")


def test_among_hundreds_of_checks_the_failure_is_listed():
    checks = [Check(f"test_n[{n}]", n != 400) for n in range(500)]
    items = page(runs.passed(attempts=[Attempt("x = 1", checks)])).select(".agentnb-attempt li")
    assert (items[0].text, items[-1].text) == ("✗ test_n[400]", "and 470 more")


def test_a_check_is_suggested_once():
    assert len(page(runs.passed(warnings=runs.passed().warnings * 2)).select(".agentnb-suggestion")) == 1


@pytest.mark.parametrize("kind", ["code", "json", "text", "patch", "check"])
def test_markup_in_any_field_stays_text(kind):
    def shape(payload):
        run = replace(runs.saying(payload), kind=kind)
        live = replace(run, status="running", phase=payload, draft=run.attempts[0])
        parts = [part_html("headline", live), part_html("draft_body", live.draft, "python")]
        soup = BeautifulSoup("".join([run_html(run), *parts]), "html.parser")
        assert payload in soup.text
        return [(tag.name, sorted(tag.attrs)) for tag in soup.find_all() if tag.name != "span"]

    assert shape(MARKUP) == shape("!".rjust(len(MARKUP), "p"))  # which is no name either


def test_control_characters_are_spelled_out_in_html_and_in_text():
    run = runs.saying("\x1b]0;title\x07\x9b2J\r\u202e\ud800")
    printed = []
    printer = text.Printer(printed.append)
    printer(replace(run, status="running", phase=run.task))
    printer.finish(run)
    for shown in (run_html(run), text.run_text(run), "".join(printed)):
        assert not re.search("[\x1b\x07\x9b\r\u202e\ud800]", shown)
        assert r"\x1b]0;title\x07\x9b2J\r\u202e\ud800" in shown


@quick
@given(awkward)
def test_highlighting_never_changes_the_code(code):
    shown = BeautifulSoup(part_html("source", code), "html.parser", preserve_whitespace_tags={"pre"})
    assert shown.code.text == text.inert(code)


@quick
@given(awkward)
def test_a_document_is_shown_as_the_python_that_makes_it(document):
    made = {}
    exec(
        page(runs.passed(kind="text", attempts=[Attempt(document)])).select_one(".agentnb-answer").text, made
    )
    assert made["delays"] == document


def test_a_json_document_becomes_a_literal():
    assert wording.as_cell(runs.passed(kind="json"), '{"a": [true, null]}') == "delays = {'a': [True, None]}"


def test_an_exported_notebook_has_colours_and_no_dead_button_and_names_the_magic():
    exported = BeautifulSoup(HTMLExporter().from_notebook_node(notebook_of(runs.passed()))[0], "html.parser")
    output = exported.select_one(".jp-OutputArea-output")
    assert not output.select("button, script, a, input")
    assert "%agent insert" in output.select_one(".agentnb-hint").text
    assert output.select_one(".agentnb-k").text == "import"
    assert "span.agentnb-k {" in output.style.text


def test_the_extension_lets_through_every_tag_and_styled_class():
    source = (Path(__file__).parents[2] / "labextension/src/sanitize.ts").read_text()
    tags = re.search(r"allowedTags:\s*`([^`]+)`", source)[1].split()
    names = re.search(r"const CLASSES = .*?`(.+?)`", source, re.S)[1].split()
    classes = {"agentnb", "tex2jax_ignore", "mathjax_ignore", *(f"agentnb-{name}" for name in names)}
    shown = Preview("df", "a table", [["a"], ["1"]])
    explored = runs.passed(tests_by="nobody", answer=shown, edits=[shown], looks=[Look("x")], step=Step("a"))
    worded = runs.explored(summary=runs.hostile("x"), attempts=[Attempt("a"), Attempt("b")])
    edited, failed = runs.passed(edits=[shown], step=Step("a")), runs.checked(Check("a", False))
    plan = runs.planned(runs.saying("x"), unrun=1, replaced=[failed], summary="")
    others = runs.passed(question="Which?"), runs.answered(stop="needs-plan")
    for run in (runs.saying("x"), explored, worded, edited, failed, plan, *others):
        for tag in page(run).div.find_all():
            assert tag.name in tags
            assert set(tag.get("class", [])) <= classes
            assert all(f"'{attribute}'" in source for attribute in tag.attrs)


def test_a_quiet_run_is_saved_whole():
    assert from_json(bundle(runs.passed())[MIME_TYPE]) == runs.passed()


@pytest.mark.parametrize("noise", ["a line of output\n", "<&>\x1b", "\n.", "語"])
def test_five_noisy_attempts_add_under_200_kb_and_keep_their_code(noise):
    def loud(size):
        return (noise * size)[:size]

    code = "\n".join(f"step{n} = table.loc[table['a'] > {n}, 'b'].sum()  # part {n}" for n in range(50))
    checks = [Check(f"assert step{n} == 1", False, n, loud(2200)) for n in range(10)]
    attempts = [Attempt(f"{code}\n{n}", checks, output=loud(16_000), feedback=loud(4000)) for n in range(5)]
    sent = [
        [Message("user", f"{n}{loud(8000)}"), Message("assistant", a.code)] for n, a in enumerate(attempts)
    ]
    notebook = notebook_of(runs.passed(status="failed", attempts=attempts, sent=sent))

    assert len(nbformat.writes(notebook).encode()) < 200_000
    saved = from_json(notebook.cells[0].outputs[0].data[MIME_TYPE])
    assert [attempt.code for attempt in saved.attempts] == [attempt.code for attempt in attempts]
    assert "characters not saved" in saved.attempts[0].output


def test_the_headline_has_the_first_two_scores_and_each_check_its_own():
    checks = [Check("a", True), *(Check("b", True, reached=f"f{n} 0.9{n}") for n in (1, 2, 3))]
    shown = page(runs.passed(attempts=[Attempt("x", checks)], reason="passed 4 checks"))
    assert shown.select_one(".agentnb-headline strong").text == "Passed 4 checks: f1 0.91, f2 0.92"
    assert [item.text for item in shown.select("li")[::3]] == ["✓ a", "✓ b · f3 0.93"]


def test_a_file_that_came_out_is_a_result_and_is_not_called_discarded():
    attempt = Attempt("x", files=["out/a.csv", "b.tmp"])
    run = runs.passed(attempts=[replace(attempt, error="E"), attempt], written=["out/a.csv"], previews=[])
    assert page(run).select_one(".agentnb-preview").text == "Wrote out/a.csv"
    notes = [note.text.split()[3:] for note in page(run).select(".agentnb-attempt .agentnb-note")]
    assert notes == [["out/a.csv", "b.tmp"], ["b.tmp"]]
    assert "Wrote out/a.csv" in text.run_text(run)
