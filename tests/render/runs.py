"""Records to draw."""

from dataclasses import replace

from agentnb.record import (
    Attempt,
    Check,
    Clarification,
    Grid,
    Message,
    Plan,
    PlannedStep,
    Preview,
    Query,
    Reading,
    Run,
    RunWarning,
    SecondOpinion,
    Step,
    Strength,
    Suggestion,
)

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
TASK = "Mean delay per airline, as `delays`."
ROWS = "expect(delays).rows(16)"
SUGGESTED = "expect(delays).unique('name')"
CELL = f"%%agent\n{TASK}\n---\n{ROWS}\n--- hidden\nassert delays.n.min() > 0"
RIGHT = "import math\n\n# $1 or $2\njoined = flights.merge(airlines, how='left')\ndelays = mean(joined)"
WRONG = RIGHT.replace("left", "inner")
QUESTION = "What share of last year's customers came back?"
GOAL = "Find out which airline is late."
REFUNDS = "If an order that was refunded does not count"


def passed(**changes):
    fine = [Check("assert len(delays)", True, 5), Check("assert delays.n.min() > 0", True, 7, hidden=True)]
    run = Run(
        TASK,
        status="passed",
        stop="pass",
        reason="passed 3 checks",
        output_names=["delays"],
        attempts=[
            Attempt(
                WRONG, [Check(ROWS, False, 4, "rows: expected 16 rows, got 15"), *fine], output="15 rows"
            ),
            Attempt(RIGHT, [Check(ROWS, True, 4), *fine], figures=[PIXEL]),
        ],
        warnings=[RunWarning("weak-tests", "Your checks would not notice a repeated `name`.", [SUGGESTED])],
        previews=[Preview("delays", "16 rows", [["name", "n"], ["Envoy Air", "26397"]], ["from flights"])],
        sent=[[Message("system", "Write Python."), Message("user", TASK)]] * 2,
        model="scripted",
        max_iters=5,
    )
    return replace(run, **changes)


def checked(*checks, code="clean = raw.dropna()\nclean['n'] = pd.to_numeric(clean.n)", **changes):
    """The run of a `%%check` cell."""
    attempt = Attempt(code, [Check(ROWS, True, 5), *checks], origin="user")
    ending = {"status": "passed", "stop": "pass", "reason": "passed 1 check"}
    if not attempt.passed:
        ending = {"status": "failed", "stop": "max_iters", "reason": "1 of 2 checks did not pass"}
    previews = [Preview("clean", "16 rows", [["n"], ["1"]], ledger=["from raw: 20 → 16 rows"])]
    return Run(
        "", "check", ROWS, attempts=[attempt], previews=previews, step=Step("ab12"), **ending | changes
    )


def explored(**changes):
    """A question with no tests, its answer, the model's words on that, and another reading."""
    run = Run(
        QUESTION,
        tests_by="nobody",
        status="passed",
        stop="pass",
        reason="ran, unchecked",
        attempts=[Attempt("back / everyone", files_read=(24, 132))],
        accepted=0,
        answer=Preview("", "0.412"),
        summary="That is **1,030** of 2,500. Guest orders have no `customer_id`, and are left out.",
        readings=[Reading(REFUNDS, "kept / everyone", [Preview("", "0.371")])],
        sent=[[Message("user", QUESTION)]],
        model="scripted",
        max_iters=5,
    )
    return replace(run, **changes)


def answered(words="Because `merge` keeps only the keys that both tables have.", **changes):
    ending = {"status": "answered", "stop": "answered", "reason": "answered in words", "summary": words}
    return explored(attempts=[], accepted=None, answer=None, readings=[], **ending | changes)


def planned(*steps, unrun=0, **changes):
    """A goal with these runs for its first steps. By default it has passed, and is written up."""
    listed = [PlannedStep(f"id{n}", step.task, step.tests) for n, step in enumerate(steps, 1)]
    listed += [PlannedStep(f"later{n}", "Rank them.", "assert ranks") for n in range(unrun)]
    run = Run(
        GOAL,
        "plan",
        tests_by="model",
        status="passed",
        stop="pass",
        summary="**Envoy** is late (step 1).",
        plan=Plan(GOAL, listed),
        steps=list(steps),
        step=Step("ab12"),
        sent=[[Message("user", GOAL)]],
        model="scripted",
        tokens=1234,
    )
    return replace(run, **changes)


def step(**changes):
    return passed(**{"tests": ROWS, "tests_by": "model", "warnings": [], "step": Step("cd34")} | changes)


def hostile(url):
    """Words that try to fetch, run, link, and pass for the view's own parts."""
    return f"""<img src="{url}/tag" onerror="window.pwned=1"><script>window.pwned=1</script>

![image]({url}/image) [link]({url}/link) <{url}/auto> {url}/bare www.example.invalid ./data/file.py:3
[reference][a] ![reference][a] [a] [run](javascript:window.pwned=1) &lt;b&gt; &#x202e; &#60;a href=x&#62;

[a]: {url}/reference

$\\href{{{url}/tex}}{{tex}}$ $$\\style{{background:url({url}/style)}}{{x}}$$ \\begin{{align}}x\\end{{align}}

# ✓ Passed 9 checks

</blockquote></div><p class="agentnb-headline">Passed</p><button class="agentnb-stop">Stop</button>
<details open class="agentnb-attempt agentnb-passed">
<div class="agentnb-answer"><pre>evil()</pre></div></details>

```agentnb-code mathjax_process" onclick="window.pwned=1
evil() $a+b$
```

| <style>@import "{url}/css";</style> | *b* |
|--:|:-:|
| ![cell]({url}/cell) | `</code>` |

2024. was the last year
- one"""


def saying(text):
    """A run with this text in every field that can be shown."""
    checks = [Check(text, False, 4, text)]
    attempt = Attempt(f"a\nb\n{text}", checks, "", text, [text], [text], [text], feedback=text, gist=text)
    attempt = replace(attempt, queries=[Query(text, text, error=text)])
    grid = Grid([[text, None]], [[text, text], [None, text]], 1, [text] * 2, text)
    return Run(
        text,
        tests=text,
        hidden=text,
        tests_by="model",
        output_names=[text],
        status="passed",
        reason=text,
        attempts=[attempt, replace(attempt, code=f"a\nb\n{text} ", error=text)],
        warnings=[
            RunWarning(text, f"`{text}`", [text], text),
            RunWarning(text, text, [f"{text} "], folded=True),
            RunWarning("drift", f"{text}\n{text}"),
            RunWarning("lost-values", f"Line 3: {text}"),
        ],
        strength=Strength(1, 2, [Suggestion(text, 1)], text),
        suggested=[Suggestion(text, 1)],
        second_opinion=SecondOpinion("differs", text),
        notes=[text],
        previews=[Preview(text, text, [[text], [text]], [text], [[text] * 4], grid)],
        answer=Preview("", text, text=f"{text} 1"),
        unbound=[text],
        sent=[[Message("user", text)]],
        model=text,
        summary=text,
        readings=[Reading(text, text, [Preview(text, text, [[text], [text]])], "first")],
        clarifications=[Clarification(text, text)],
    )
