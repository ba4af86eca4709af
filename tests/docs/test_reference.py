"""The generated reference is current and whole."""

import ast
import dataclasses
from pathlib import Path

import agentnb
from agentnb.agent.prompts import BUILT_IN
from scripts import reference
from tests.docs.pages import ROOT


def test_the_reference_is_current():
    saved = (ROOT / "docs/reference.md").read_text("utf-8")
    assert saved == reference.page(), "run: python scripts/reference.py > docs/reference.md"


def test_it_explains_every_kind_of_warning_that_the_source_makes():
    sources = (path.read_text("utf-8") for path in Path(agentnb.__file__).parent.rglob("*.py"))
    calls = (node for text in sources if "RunWarning(" in text for node in ast.walk(ast.parse(text)))
    kinds = {
        call.args[0].value
        for call in calls
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("RunWarning", "_Words")
        and isinstance(call.args[0], ast.Constant)
    }
    assert kinds == set(reference.WARNINGS)


def test_it_lists_every_template_and_only_attributes_that_a_run_has():
    assert set(reference.PURPOSES) == {path.stem for path in BUILT_IN.glob("*.md")}
    attributes = {*dir(agentnb.Run), *(field.name for field in dataclasses.fields(agentnb.Run))}
    assert set(" ".join(reference.RUN).split()) <= attributes
