"""`%agent accept`: make the tables that a step last read its baseline."""

from agentnb.run.after_pass import drift
from agentnb.steps.store import is_verifying


def accept(step: str) -> None:
    """`step` is the id of any step but the last one to run."""
    print("Skipped: `agentnb verify` accepts only with `--accept`." if is_verifying() else drift.accept(step))
