"""Whatever a user does to a notebook, each variable is what plain Python gives, or the cell says otherwise.

Every change appends a letter to `df.log`, so that one which is made twice, or taken back, can be read off.
The test keeps its own account of the notebook and of the log, and shares no code with the product.
"""

import html
import random
import re
import shutil
from dataclasses import dataclass, replace
from itertools import count

import pytest

pytestmark = pytest.mark.shared_kernel

LOADS = [
    "import pandas as pd\ndf = pd.DataFrame({'log': ['']})\nold = 'mine'",
    "%%time\nimport pandas as pd\ndf = pd.DataFrame({'log': [0]})\ndf = df.assign(log='')\nold = 'mine'",
]
ANSWERS = [
    "df['log'] = df.log + 'LETTER'",
    "df = df.assign(log=df.log + 'LETTER')",
    "old = df.log\ndf = df.assign(log=old + 'LETTER')",
]
EDITS = [
    "df['log'] += 'LETTER'",
    "def mark(table):\n    table['log'] += 'LETTER'\nmark(df)",
    "other = df.assign(log=df.log + 'LETTER')\ndf = other",
    "%%time\ndf = df.assign(log=df.log + 'LETTER')",
]


@dataclass(eq=False)
class Cell:
    id: str
    kind: str  # load, plain, agent or copy
    source: str
    letter: str = ""  # that it appends, if anything
    step: object = None  # of an agent cell and its copies
    answer: str = ""  # the model's
    applied: bool = False  # whether an agent cell has `-o`, or had it when the copy was made
    edited: bool = False
    ran_as: str = ""  # its id when it last passed
    shown: str = ""  # the HTML of its last pass, as the cell now reads


class Notebook:
    def __init__(self, kernel, model, seed, in_lab):
        self.kernel, self.model, self.in_lab, self.random = kernel, model, in_lab, random.Random(seed)
        self.ids, self.letters = (f"cell-{n}" for n in count()), (chr(0x4E00 + n) for n in count())
        self.cells = [Cell(next(self.ids), "load", LOADS[seed % 2])]
        self.story = []
        self.log, self.results, self.copied = "", {}, set()  # step → the log before and after its change
        self.run(self.cells[0])

    def send(self, cell):
        self.model.says(cell.answer)
        self.story.append(f"run {cell.id}: {cell.source!r}")
        if self.in_lab:
            return self.kernel.in_lab({each.id: each.source for each in self.cells}, cell.id)
        return self.kernel.execute(cell.source, cell.id)

    def step_of(self, copy):
        return next((cell for cell in self.cells if cell.kind == "agent" and cell.step is copy.step), None)

    def expected(self, cell):
        """The log after this cell, or None if no value would be right."""
        if cell.kind == "load":
            return ""
        before, after, letter = self.results.get(cell.step, (None, None, None))
        if cell.kind == "plain":
            return self.log + cell.letter
        if not cell.applied:
            return self.log
        if cell.kind == "copy" and letter:
            return self.log if letter == cell.letter and not cell.edited else None
        if cell.kind == "agent" and cell.step in self.copied:
            return None
        # With both another id and other words, it is a new cell to any kernel.
        if cell.kind == "agent" and letter and (cell.id == cell.ran_as or cell.letter == letter):
            return before + cell.letter if self.log == after else None
        return self.log + cell.letter

    def run(self, cell):
        """Say whether the cell ran with no stop and no warning."""
        expected, done = self.expected(cell), self.send(cell)
        stopped = done.reply["status"] != "ok"
        warned = (
            cell.kind == "agent" and not stopped and "applied-twice" in [w.kind for w in done.run.warnings]
        )
        log, old = eval(self.kernel.value("df.log[0], old"))
        story = "\n".join([*self.story, done.error])
        assert not stopped or done.reply["ename"] in ("AgentError", "NotRun"), story
        assert warned or log == (self.log if stopped else expected), story
        assert old == "mine", story
        if cell.kind == "agent":
            cell.shown = "" if stopped else done.bundle["text/html"]
            cell.ran_as = cell.ran_as if stopped else cell.id
        if cell.kind == "load":
            self.results, self.copied = {}, set()
        elif cell.kind == "agent" and cell.applied and not stopped:
            self.results[cell.step] = (log[:-1], log, cell.letter)
        elif cell.kind == "copy" and log != self.log:
            self.copied.add(cell.step)
        self.log = log
        if warned:  # which says to rerun from the top
            self.run(self.cells[0])
        return not (stopped or warned)

    def pick(self, *kinds, where=lambda cell: True):
        cells = [cell for cell in self.cells if cell.kind in kinds and where(cell)]
        return self.random.choice(cells) if cells else None

    def add(self, cell, below=None):
        self.cells.insert(self.cells.index(below) + 1 if below else len(self.cells), cell)
        return cell

    def word(self, cell):
        cell.letter, cell.shown = next(self.letters), ""
        cell.answer = self.random.choice(ANSWERS).replace("LETTER", cell.letter)
        flags = "--no-audit --no-tests" + " -o df" * cell.applied
        cell.source = f"%%agent {flags}\nAppend {cell.letter} to the log of `df`."
        return cell

    def write_step(self):
        applied = self.random.random() < 0.7
        self.run(self.add(self.word(Cell(next(self.ids), "agent", "", step=object(), applied=applied))))

    def write_edit(self):
        letter = next(self.letters)
        self.run(
            self.add(
                Cell(next(self.ids), "plain", self.random.choice(EDITS).replace("LETTER", letter), letter)
            )
        )

    def rerun(self):
        self.run(self.pick("load", "plain", "agent", "copy"))

    def reword(self):
        if cell := self.pick("agent"):
            self.word(cell)
            if self.random.random() < 0.5:
                self.run(cell)

    def apply(self):
        if cell := self.pick("agent", where=lambda cell: cell.shown and not cell.applied):
            cell.source, cell.applied = cell.source.replace("--no-tests", "--no-tests -o df"), True
            self.run(cell)

    def insert(self):
        if cell := self.pick("agent", where=lambda cell: cell.shown):
            source = code_in(cell.shown, "agentnb-answer")
            copy = self.add(replace(cell, id=next(self.ids), kind="copy", source=source, shown=""), cell)
            if self.random.random() < 0.7:
                self.run(copy)

    def edit_copy(self):
        if cell := self.pick("copy"):
            if self.random.random() < 0.5:
                cell = self.add(replace(cell, id=next(self.ids)), cell)
            letter = next(self.letters)
            cell.source = cell.source.replace(f"'{cell.letter}'", f"'{letter}'")
            cell.letter, cell.edited = letter, True
            self.run(cell)

    def delete_copy(self):
        if cell := self.pick("copy"):
            self.cells.remove(cell)

    def cut_and_paste(self):
        if cell := self.pick("plain", "agent", "copy"):
            self.cells.remove(cell)
            cell.id = next(self.ids)
            self.add(cell, self.random.choice(self.cells))
            if self.random.random() < 0.5:
                self.run(cell)

    def replace_with_code(self):
        if cell := self.pick("agent", where=lambda cell: cell.shown):
            self.cells = [each for each in self.cells if each.step is not cell.step or each is cell]
            letter = cell.letter * cell.applied
            plain = Cell(next(self.ids), "plain", code_in(cell.shown, "agentnb-plain"), letter)
            self.cells[self.cells.index(cell)] = plain
            self.run(self.cells[0])

    def restart(self):
        self.story.append("restart")
        self.kernel.restart()
        if self.random.random() < 0.3:
            shutil.rmtree(".agentnb", ignore_errors=True)
        self.run_all()

    def run_all(self):
        is_tidy = all(self.is_current(cell) for cell in self.cells if cell.kind == "copy")
        is_quiet = all(self.run(cell) for cell in self.cells)
        assert is_quiet or not is_tidy, "\n".join(self.story)

    def is_current(self, copy):
        step = self.step_of(copy)
        is_below = self.cells.index(step) < self.cells.index(copy)
        return is_below and not copy.edited and (copy.letter, copy.applied) == (step.letter, step.applied)


def code_in(shown, block):
    """The text that a button would take from the last block of this class."""
    code = re.search(r"(?s)<pre.*?</pre>", shown[shown.rindex(f'{block}"') :])[0]
    return html.unescape(re.sub(r"<[^>]*>", "", code)).strip()


ACTIONS = {
    **{"write_step": 3, "write_edit": 2, "rerun": 5, "reword": 2, "apply": 2, "insert": 4, "edit_copy": 1},
    **{"delete_copy": 1, "cut_and_paste": 2, "replace_with_code": 1, "restart": 1, "run_all": 2},
}


@pytest.mark.parametrize("in_lab", [True, False], ids=["JupyterLab", "cell ids alone"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.matrix) for n in (1, 2))])
def test_each_variable_is_what_plain_python_gives_or_the_cell_says_otherwise(kernel, model, seed, in_lab):
    notebook = Notebook(kernel, model, 2 * seed + in_lab, in_lab)
    notebook.write_step()
    for action in notebook.random.choices(list(ACTIONS), list(ACTIONS.values()), k=25):
        notebook.story.append(action)
        getattr(notebook, action)()
    notebook.run_all()
