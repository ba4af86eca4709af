"""A notebook gives the same variables and charts however it is run, and once its agent cells are gone."""

import html
import json
import re
import subprocess
import sys
from collections import Counter
from itertools import zip_longest
from pathlib import Path

import pytest

from tests.kernels import Kernel
from tests.notebooks import LOAD, agentnb, read, write

SETUP = """\
import pandas as pd
from datetime import datetime
df = pd.DataFrame({'kind': ['a', 'b', 'a'], 'mass': [3000.0, 5000.0, None]})
loaded, rows, limit, tmp, json = df, [3, 1, 2], 4000, 'mine', 'mine'"""
# It saves every variable but for what an import added and what IPython keeps, with a function as its name.
SAVE = """\
(lambda names: open('variables.json', 'w').write(__import__('json').dumps({
    name: 'callable' if callable(value) else repr(value) for name, value in names.items()
    if name not in get_ipython().user_ns_hidden and not __import__('re').match(r'_+(i*\\d*|\\w+__)$', name)
    if type(value).__name__ != 'module' and name not in ('expect', 'deepcopy')
})))(dict(globals()));"""
# A plain cell, or an agent cell with the code that the model writes for it.
NOTEBOOKS = {
    "tables": [
        ("%%agent\nWhich kind is heaviest?", "tmp = df.groupby('kind').mass.max()\ntmp.idxmax()"),
        "heaviest = _",
        ("%%agent\nHow many rows are whole?", "df.drop(index=2, inplace=True)\nlen(df)"),
        "whole, still = _, len(df)",
        (
            "%%agent -o df\nPut the mass in kg.\n---\nassert df.mass[0] == before.df.mass[0] / 1000",
            "limit = 1000\ndf['mass'] /= limit",
        ),
        ("%%agent\nSort `rows`.", "rows.sort()"),
        "%agent apply",
        (
            "%%agent\nCount the heavy ones, as `n`.\n---\ntmp = n\nassert tmp\nexpect(df).rows(3)",
            "limit = 4\nn = len(df.query('mass > @limit'))",
        ),
        (
            "%agent retry from 2 kg",
            "import json\nlimit = json.loads('2')\nn = len(df.query('mass > @limit'))",
        ),
        (
            "%%agent\nWrite `days(weeks)`.\n---\ndef test_days():\n    assert days(1) == 7",
            "import datetime\ndef tmp(n):\n    return datetime.timedelta(weeks=n)\n"
            "def days(weeks):\n    return tmp(weeks).days",
        ),
        "fortnight, year = days(2), datetime(2024, 1, 1).year",
        ("%%agent -o df\nDrop the nulls.\n---\nassert len(df) == 2", "df = df.dropna()"),
    ],
    "charts": [
        ("%%agent\nNo pyplot.", "from matplotlib.figure import Figure\ntmp = Figure()\ntmp.subplots()"),
        ("%%agent\nPlot it.", "import matplotlib.pyplot as plt\ntmp, ax = plt.subplots()\nax.plot(rows)"),
        (
            "%%agent\nPlot it, and close it.",
            "import matplotlib.pyplot as plt\ntmp, ax = plt.subplots()\nax.plot(rows)\nplt.close(tmp)",
        ),
        ("%%agent\nDraw bars.", "import plotly.express as px\ntmp = px.bar(df, x='kind', y='mass')"),
        ("%%agent\nDraw two.", "import plotly.express as px\n[px.bar(y=rows), px.line(y=rows)]"),
        ("%%agent\nShow one.", "import plotly.express as px\ntmp = px.area(y=rows)\ntmp.show()"),
        (
            "%%agent\nDraw layers.",
            "import altair as alt\ntmp = alt.Chart(df).encode(x='kind')\n"
            "both = tmp.mark_bar() + tmp.mark_point()",
        ),
        (
            "%%agent\nDraw it, and give `top`.\n---\nassert top == 3",
            "import plotly.express as px\ntop = max(rows)\npx.scatter(y=rows)",
        ),
        (
            "%%agent\nDraw it, and give `low`.\n---\nassert low == 1",
            "import altair as alt\nlow = min(rows)\ntmp = alt.Chart(df).mark_bar()\ntmp.encode(x='kind')",
        ),
    ],
}
EXPECTED = {
    "tables": {"heaviest": "'b'", "still": "3", "rows": "[1, 2, 3]", "n": "2", "fortnight": "14"},
    "charts": {"top": "3", "low": "1", "matplotlib": 3, "plotly": 5, "altair": 2},
}


def outcome(bundles):
    """The variables that the last cell saved, and how many charts of each library these outputs show."""
    charts = Counter()
    for bundle in bundles:
        page = bundle.get("text/html", "")
        charts["matplotlib"] += ("image/png" in bundle) + page.count("<img ")
        charts["plotly"] += "application/vnd.plotly.v1+json" in bundle
        charts["altair"] += "application/vnd.vegalite.v5+json" in bundle or "altair-viz" in page
    variables = json.loads(Path("variables.json").read_text())
    Path("variables.json").unlink()
    return variables | +charts


def in_kernel(sources, ids=()):
    kernel = Kernel(Path.cwd())
    try:
        done = [kernel.ok(source, id) for source, id in zip_longest(sources, ids)]
    finally:
        kernel.close()
    kinds = ("display_data", "update_display_data", "execute_result")
    return [[content["data"] for content in cell.contents(*kinds)] for cell in done]


def flat(cells):
    return [bundle for bundles in cells for bundle in bundles]


def by_command(*command):
    subprocess.run([sys.executable, "-m", *command], check=True)
    return outcome(out.get("data", {}) for cell in read("out.ipynb").cells for out in cell.outputs)


def replaced(sources, outputs):
    """What Replace with code leaves: the block that it reads, of each step's last run."""

    def block(bundles, name):
        page = "".join(bundle.get("text/html", "") for bundle in bundles)
        code = re.search(f'agentnb-{name}">.*?<code>(.*?)</code>', page, re.S)[1]
        return html.unescape(re.sub("<[^>]*>", "", code))

    cells = []
    for n, source in enumerate(sources):
        if source.startswith("%%agent"):
            cells.append(block(outputs[n], "plain"))
        elif source.startswith("%agent"):
            cells[-1] = block(outputs[n], "plain") if "retry" in source else block(outputs[n - 1], "applied")
        elif source != LOAD:
            cells.append(source)
    return cells


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_every_way_to_run_a_notebook_agrees(model, monkeypatch, name):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    cells = NOTEBOOKS[name]
    sources = [LOAD, SETUP, *(cell if isinstance(cell, str) else cell[0] for cell in cells), SAVE]
    model.says(*(cell[1] for cell in cells if not isinstance(cell, str)))
    path = write("book.ipynb", *sources)
    wanted = outcome(flat(outputs := in_kernel(sources, [cell.id for cell in read(path).cells])))
    assert wanted.items() >= (EXPECTED[name] | {"tmp": "'mine'", "json": "'mine'", "limit": "4000"}).items()
    assert "3000.0" in wanted["loaded"]

    model.says()
    assert outcome(flat(in_kernel(replaced(sources, outputs)))) == wanted
    assert (result := agentnb("export", path)).exit_code == 0, result.output
    exported = [cell.source for cell in read("book.exported.ipynb").cells]
    assert exported == replaced(sources, outputs)  # so the export has just been run too

    assert by_command("nbconvert", "--to=notebook", "--execute", "--output=out.ipynb", path) == wanted
    assert by_command("papermill", "--kernel=python3", "--language=python", path, "out.ipynb") == wanted
    assert (verified := agentnb("verify", path)).exit_code == 0, verified.output
    assert outcome([]).items() == {(k, v) for k, v in wanted.items() if isinstance(v, str)}
    assert model.requests == []
