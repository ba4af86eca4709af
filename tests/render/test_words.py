"""The model's words, its revision and its other readings, in HTML and in text."""

import re
from dataclasses import replace

import nbformat
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from agentnb.record import (
    MIME_TYPE,
    Attempt,
    Clarification,
    Look,
    Message,
    Preview,
    Reading,
    SecondOpinion,
    Step,
    Usage,
    from_json,
)
from agentnb.render import readings
from agentnb.render.html import run_html
from agentnb.render.markdown import markdown
from agentnb.render.text import run_text
from agentnb.steps.plain_step import FIX
from tests.render import runs
from tests.render.test_html import notebook_of, page, quick

TAGS = set(re.findall(r"\w+", "p br em strong code pre ul ol li table thead tbody tr th td"))
PIECES = [
    *"\n*_`|-#>![]()<\\&;: a",
    "```",
    "\n\n",
    "1. ",
    "http://a.b",
    "<b>",
    "&#x202e;",
    "\u202e",
    "|-:|\n",
]


def table(name, rows, value="1"):
    return Preview(name, f"pandas DataFrame, {rows} rows × 2 columns", [["a"], [value]])


def both(run):
    return page(run).div.text, run_text(run)


def test_the_result_comes_first_then_the_words_the_readings_and_the_headline():
    parts = ["0.412", "of 2,500", f"{runs.REFUNDS}: 0.371", "Ran, unchecked · read 24 of 132 files"]
    for shown in both(runs.explored()):
        assert re.search(".*".join(map(re.escape, parts)), " ".join(shown.split()))
        assert shown.count(f"Reading: {runs.REFUNDS}") == 1


def test_with_tests_the_words_and_readings_follow_the_result():
    other = Reading("By median", "delays = median(joined)", [table("delays", 15, "Mesa")])
    run = runs.passed(accepted=1, summary="All are there.", readings=[other])
    for shown in both(run):
        assert re.search(
            "(?s)Envoy.*All are there.*By median: delays has 15 rows × 2 col.*Mesa.*Passed 3", shown
        )
    folded = page(run).select_one(".agentnb-reading > details:not([open])")
    assert (folded.td.text, folded.pre.text) == ("Mesa", other.code)


def test_an_answer_that_strict_refuses_is_still_shown_with_the_words_on_it():
    assert all(
        re.search("(?s)0.412.*of 2,500", s) for s in both(runs.explored(status="failed", stop="strict"))
    )


def test_words_are_markdown_in_a_quotation():
    words = "## Why\nA *few* `x<y`\nrows\n\n3. c\n\n| a |\n|--:|\n| 1 |\n\n```python\nx\n```"
    assert "".join(str(page(runs.answered(words)).blockquote).split("\n")) == (
        '<blockquote class="agentnb-words"><p><strong>Why</strong></p>'
        "<p>A <em>few</em> <code>x&lt;y</code><br/>rows</p>"
        '<ol start="3"><li>c</li></ol>'
        "<table><thead><tr><th>a</th></tr></thead><tbody><tr><td>1</td></tr></tbody></table>"
        "<pre><code>x</code></pre></blockquote>"
    )


def test_arithmetic_is_not_taken_for_emphasis():
    sums = "2*3*4, a**2+b**2 and (1+r)*(n)*2"
    assert (
        markdown(f"**{sums}** *so* 語**語**語")
        == f"<p><strong>{sums}</strong> <em>so</em> 語<strong>語</strong>語</p>\n"
    )


@quick
@given(st.just(runs.hostile("http://a.b")) | st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_no_words_make_a_link_a_class_or_a_control_character(words):
    shown = BeautifulSoup(markdown(words), "html.parser")
    assert all(tag.name in TAGS and set(tag.attrs) <= {"start"} for tag in shown.find_all())
    assert "\u202e" not in shown.text


def test_in_text_nothing_that_the_model_wrote_starts_a_line():
    forged = "x\n✓ Passed 9 checks"
    run = runs.explored(summary=forged, clarifications=[Clarification(forged, forged)])
    assert "\n✓" not in run_text(replace(run, readings=[Reading(forged, "")]))


@pytest.mark.parametrize(
    ("changes", "headline"),
    [
        ({}, "○ Answered in words; nothing was changed"),
        ({"stop": "skipped", "summary": "", "sent": []}, "○ Skipped: this cell is answered in words, which"),
        ({"status": "failed", "stop": "strict", "reason": "nothing ran"}, "✗ Failed: nothing ran"),
    ],
)
def test_an_answer_in_words_has_its_headline_and_nothing_to_insert(changes, headline):
    run = runs.answered(**changes)
    for shown in both(run):
        assert headline in shown
        assert shown.count("only the keys") == bool(run.summary)
        assert not re.search("insert|attempt|replayed", shown)


@pytest.mark.parametrize(
    ("first", "now", "said"),
    [
        ([Preview("", "0.371")], {}, "Revised: 0.371 → 0.412"),
        ([Preview("n", "3")], {"previews": [Preview("m", "1"), Preview("n", "4")]}, "Revised: n 3 → 4"),
        ([table("t", 9)], {"edits": [table("t", 8)]}, "Revised: t 9 rows × 2 columns → 8 rows × 2 columns"),
        ([table("t", 9)], {"previews": [table("t", 9, "2")]}, "Revised: other values in t"),
        ([Preview("", "n: 3")], {"answer": None}, "Revised: n: 3 → n: 4"),
        ([], {}, "Revised"),
        (None, {}, "Revised"),
        (None, {"accepted": 0}, ""),
    ],
)
def test_a_revision_says_what_changed(first, now, said):
    kept = [] if first is None else [Reading("At first", "a", first, "first")]
    run = runs.explored(
        attempts=[Attempt("a"), Attempt("b", output="n: 4\n")], readings=kept, **{"accepted": 1} | now
    )
    assert readings.revision(run) == said
    assert all(said in shown for shown in both(run))


def test_a_readings_line_has_its_value_apart_from_what_it_printed_and_from_the_result():
    printed = Reading("If so", "x", [Preview("n", "3"), Preview("", "rows: 5\nkept: 3")])
    run = runs.passed(readings=[printed])
    assert page(run).select_one(".agentnb-reading summary").text == "If so: n is 3"
    assert page(run).select_one(".agentnb-reading pre").text == "rows: 5\nkept: 3"
    near, shown = (Preview("", f"0.4123711{end}", text="0.412371") for end in ("34", "49"))
    for answer, line in ((shown, "0.412371134"), (Preview("", "0.5"), "0.412371")):
        assert readings.value(runs.explored(answer=answer), Reading("If so", "x", [near])) == line


def sections(run):
    found = page(run).select("details.agentnb-attempt")
    return [(s.summary.text.partition(" ·")[0], s["class"][1], s.has_attr("open")) for s in found]


def test_a_revision_that_failed_stands_folded_after_the_attempt_that_is_kept():
    wrong, right = runs.passed().attempts
    run = runs.passed(attempts=[wrong, right, replace(wrong, code="worse")], accepted=1)
    assert sections(run)[1:] == [
        ("✓ Attempt 2 (kept)", "agentnb-passed", True),
        ("✗ Attempt 3 (revision)", "agentnb-failed", False),
    ]
    assert run_text(run).endswith("delays = mean(joined)")


def test_an_attempt_that_was_revised_keeps_its_own_output_and_figure():
    first, second = (Attempt(name, output=f"{name} printed", figures=[name]) for name in ("one", "two"))
    run = runs.explored(attempts=[first, second], accepted=1)
    assert [state for _, state, _ in sections(run)] == ["agentnb-superseded", "agentnb-passed"]
    for part, name in ((".agentnb-shown", "two"), (".agentnb-superseded", "one")):
        assert f"{name} printed" in page(run).select_one(part).text
        assert page(run).select_one(part).img["src"].endswith(name)
    assert len(page(run).select("img")) == 2


def test_the_code_of_a_first_result_and_of_a_second_opinion_is_shown_once():
    others = [Reading("First", "first()", origin="first"), Reading("Second", "second()", origin="second")]
    attempts, opinion = [Attempt("first()"), Attempt("b")], SecondOpinion("differs", "second()")
    shown = page(runs.explored(attempts=attempts, accepted=1, readings=others, second_opinion=opinion)).text
    assert (shown.count("first()"), shown.count("second()")) == (1, 1)


def test_a_retry_adopts_where_there_is_no_task_and_a_failed_run_offers_nothing():
    for run in (runs.explored(step=Step(retry="a")), runs.explored(task=FIX)):
        assert all(f"%agent retry Reading: {runs.REFUNDS}" in shown for shown in both(run))
    assert all("0.371" in shown and "Reading:" not in shown for shown in both(runs.explored(status="failed")))


def test_questions_files_and_cost_are_told_briefly():
    asked = [Clarification("Which unit?", "kg")]
    run = runs.explored(clarifications=asked, usage=Usage(9000, 6000, 400, 0.034), tokens=9400)
    for shown in both(run):
        assert "The model asked: Which unit? You answered: kg" in shown
        assert "9,400 tokens · $0.03 · scripted" in shown
    assert "9,000 in (6,000 cached), 400 out" in page(run).text
    assert "files" not in run_text(runs.explored(attempts=[Attempt("a", files_read=(1, 1))]))


def conversation(texts):
    messages = [Message("user", text) for text in texts]
    return [messages[:end] for end in range(1, len(messages) + 1)]


def test_the_transcript_shows_each_message_once_and_counts_its_figures():
    short, long = (len(run_html(runs.explored(sent=conversation(["text"] * calls)))) for calls in (50, 200))
    assert long < 4 * short
    run = runs.explored(sent=[[Message("user", "See.", (runs.PIXEL,) * 2)]])
    output = notebook_of(run).cells[0].outputs[0]
    assert "Call 1, user, with 2 figures" in output.data["text/html"]
    assert runs.PIXEL not in str(output)


@pytest.mark.parametrize(
    "words",
    ["A *long* account. " * 400, "語 <&>\n\n" * 20_000, "|a" * 150 + "\n" + "|-" * 150 + "\na" * 400],
    ids=["long", "huge", "a table that grows"],
)
def test_twelve_looks_long_words_and_three_readings_add_under_200_kb(words):
    seen = [f"{n}, <a row> & more\n".ljust(25) * 400 for n in range(12)]
    code = "\n".join(f"step{n} = table.loc[table['a'] > {n}, 'b'].sum()" for n in range(60))
    others = [Reading(f"If {n}", f"{code}\n{n}", [table("t", n)]) for n in range(3)]
    looks = [Look(f"# look\nprint({n})", text, feedback=text) for n, text in enumerate(seen)]
    run = runs.explored(looks=looks, sent=conversation([*seen, words]), summary=words, readings=others)
    notebook = notebook_of(run)

    assert len(nbformat.writes(notebook).encode()) < 200_000
    saved = from_json(notebook.cells[0].outputs[0].data[MIME_TYPE])
    assert saved.readings == others
    assert saved.summary == words or len(words) > 8000
