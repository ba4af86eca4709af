"""Whole explorations through the magic. The scripted model gives the right code, so every miss is ours."""

import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.shared_kernel

NOTEBOOKS = tomllib.loads((Path(__file__).parents[1] / "cases/explorations.toml").read_text("utf-8"))
# A second namespace, in which each answer runs plainly.
PLAIN = """\
from agentnb.values.comparing.compare import same as __same
__plain = {{}}
exec({setup!r}, __plain)
"""
DIFFERING = "[n for n, v in __plain.items() if not (n[0] == '_' or callable(v) or __same(v, globals()[n]))]"


@pytest.mark.parametrize("notebook", NOTEBOOKS["notebook"], ids=lambda notebook: notebook["id"])
def test_each_turn_gives_what_its_code_gives_plainly_and_replays(notebook, kernel, model):
    for replaying in (False, True):
        kernel.ok(notebook["setup"])
        kernel.ok(PLAIN.format(setup=notebook["setup"]))
        for number, turn in enumerate(notebook["turns"]):
            model.says(turn["code"])
            run = kernel.ok(f"%%agent\n{turn['ask']}", f"cell-{number}").run
            assert len(model.requests) == (0 if replaying else 1), turn
            assert all(f"`{name}`" in model.heard for name in run.used if not replaying), turn
            if turn.get("apply"):
                assert kernel.value(DIFFERING) == "[]", turn
                kernel.ok("%agent apply")
            if "binds" in turn:
                kernel.ok(f"exec({turn['code']!r}, __plain)")
            else:
                assert kernel.value(f"__same(_, eval({turn['code']!r}, __plain))") == "True", turn
            assert kernel.value(DIFFERING) == "[]", turn
        kernel.restart()
