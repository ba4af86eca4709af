"""Records to draw."""

from dataclasses import replace

from agentnb.record import (
    Attempt,
    Check,
    Message,
    Preview,
    Run,
    RunWarning,
    SecondOpinion,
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


def saying(text):
    """A run with this text in every field that can be shown."""
    checks = [Check(text, False, 4, text)]
    attempt = Attempt(f"a\nb\n{text}", checks, "", text, [text], [text], [text], feedback=text, gist=text)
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
        ],
        strength=Strength(1, 2, [Suggestion(text, 1)], text),
        second_opinion=SecondOpinion("differs", text),
        notes=[text],
        previews=[Preview(text, text, [[text], [text]], [text], [[text] * 4])],
        unbound=[text],
        sent=[[Message("user", text)]],
        model=text,
    )
