"""Putting mended code in the place of a broken cell."""

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button

# The broken cell, the model's code, and the cell that they make.
MENDED = [
    (
        "%%time\n%precision 3\n\nword = 'a'\nnäme = !echo {word}\nlen?\nn = 1 / 0\n!echo \\\n  done\n\n",
        "import math\nword = 'a'\nn = 1",
        "%%time\n%precision 3\nimport math\nword = 'a'\nnäme = !echo {word}\nlen?\nn = 1\n!echo \\\n  done",
    ),
    (
        "for k in (1, 2):\n    !echo {k}\n    m = (k\n         != 2) / 0",
        "for k in (1, 2):\n    m = k != 2",
        "for k in (1, 2):\n    !echo {k}\n    m = k != 2",
    ),
    (
        'a = """\n%s\n"""\n%precision 3\nb = a / 0',
        'a = (\n    "%s"\n)\nb = a * 0',
        'a = (\n    "%s"\n)\n%precision 3\nb = a * 0',
    ),
    (
        "# Why.\n%%check --no-audit\nc = 1\n%precision 3\nfor n in (c, c):\n    assert n == 2",
        "# Why.\nc = 2",
        "%%check --no-audit\n# Why.\nc = 2\n%precision 3\nfor n in (c, c):\n    assert n == 2",
    ),
]


def mend(notebook, model, broken, code):
    notebook.set_source(1, broken)
    notebook.insert(2, "%agent fix --no-audit")
    notebook.run(1)
    notebook.settle()
    model.says(code)
    notebook.run(2)
    notebook.settle()
    return button(notebook.page, "Replace the broken cell").last


def test_the_lines_that_were_not_sent_keep_their_places(open_notebook, model):
    notebook = open_notebook(LOAD, "")
    notebook.run(0)
    for broken, code, mended in MENDED:
        mend(notebook, model, broken, code).click()
        assert notebook.sources[1:] == [mended]
        assert "precision" not in model.prompt().rpartition("Fix this cell")[2]


def test_an_edited_cell_or_a_magic_with_no_place_is_left_alone(open_notebook, model):
    broken = "for k in (1, 2):\n    m = k / 0\n    !echo {k}"
    notebook = open_notebook(LOAD, "")
    notebook.run(0)
    replace = mend(notebook, model, broken, "m = 2")
    for source, why in ((broken, "has no place for"), (f"{broken}\nmine = 1", "has changed since")):
        notebook.set_source(1, source)
        replace.click()
        expect(notebook.page.get_by_text(why)).to_be_visible()
        assert notebook.sources[1] == source
