"""A replay shows the audit that it had, unless anything that the audit depended on has changed."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb.errors import AgentError
from agentnb.text.masking import MASK
from agentnb.verifiers.code import audit_cache
from agentnb.verifiers.code.audit import Auditor

CODE = "clean = sales.assign(price=pd.to_numeric(sales.price, errors='coerce'))"
TESTS = "assert len(clean) == len(sales)"


@pytest.fixture
def audits(model, monkeypatch):
    """One item for each audit that has really run."""
    done, findings = [], Auditor.findings
    monkeypatch.setattr(Auditor, "findings", lambda self, **told: done.append(1) or findings(self, **told))
    model.says(f"import pandas as pd\n{CODE}")
    return done


def solve(last="($4)", key="id", tests=TESTS, **options):
    sales = pd.DataFrame({key: [1, 2, 3, 4], "price": ["1.5", "2", "3", last]})
    return agentnb.solve("Make the prices in `sales` numbers.", tests, {"sales": sales}, **options)


def test_an_unchanged_replay_has_the_same_findings_and_no_audit(audits):
    first, again = solve(), solve(offline=True)
    assert {"lost-values", "weak-tests"} <= {warning.kind for warning in first.warnings}
    assert (again.warnings, again.strength, again.notes) == (first.warnings, first.strength, first.notes)
    assert len(audits) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"last": "four"},  # the result is the same
        {"tests": f"{TESTS}\nassert clean.id.is_unique"},
        {"hidden": "assert clean.id.is_unique"},
        {"strict": True},
        {"replay": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_change_is_audited_again(audits, change):
    solve()
    solve(**change)
    assert len(audits) == 2


def test_a_changed_file_is_audited_again(audits):
    for text in ("a", "ab"):
        Path("notes.txt").write_text(text)
        solve(files="notes.txt")
    assert len(audits) == 2


def test_an_audit_by_other_rules_is_not_shown(audits, monkeypatch, tmp_path):
    copy = shutil.copytree(Path(agentnb.__file__).parent, tmp_path / "installed")
    monkeypatch.setattr("agentnb.steps.cache.__file__", copy / "steps/cache.py")
    monkeypatch.setattr(audit_cache, "own_source", audit_cache.own_source.__wrapped__)
    solve(), solve()
    (copy / "review/damage/formulas.py").write_text("# another rule")
    solve()
    assert len(audits) == 2


def test_no_audit_shows_none_of_a_saved_one(audits):
    assert (bool(solve().strength), solve(audit=False).strength) == (True, None)


def test_an_audit_that_was_cut_short_is_not_kept(audits, monkeypatch):
    def broken(*_):
        raise AgentError("the sandbox went away")

    with monkeypatch.context() as patch:
        patch.setattr(Auditor, "_damage", broken)
        assert not solve().strength
    assert solve().strength


@pytest.mark.parametrize("damage", [b"", b"\xff{", b'{"facts": 1}'])
def test_a_damaged_file_is_replaced(audits, damage):
    first = solve()
    (saved,) = Path(".agentnb/audits").glob("[!.]*")
    saved.write_bytes(damage)
    assert (solve().warnings, solve().warnings, len(audits)) == (first.warnings, first.warnings, 2)


def test_it_holds_no_secret_and_git_ignores_it(audits, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", secret := "hunter2-hunter2")
    solve(key=secret, env="DB_PASSWORD")
    (saved,) = Path(".agentnb/audits").glob("[!.]*")
    assert (MASK in saved.read_text(), secret in saved.read_text()) == (True, False)
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.run(["git", "check-ignore", "-q", saved]).returncode == 0
