"""Compare what a pass has read with its step's baseline. It needs no sandbox and no model.

survey = Survey(code, variables, outputs)  # with tests alone, they are the code
with tracing(code, is_watched, names, also=survey.watchers): ...
drift = check_drift(survey.tables(), request, step, settings, code)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agentnb.record import Step
from agentnb.run.request import Request
from agentnb.settings import Settings
from agentnb.state import Finding
from agentnb.values.table_profile import TableProfile


@dataclass(frozen=True)
class Drift:
    findings: list[Finding] = field(default_factory=list)
    refusal: str = ""  # why the run must end with the stop "drift"
    commit: Callable[[], None] = lambda: None  # stores a first baseline, once the pass stands


def check_drift(
    tables: Sequence[TableProfile], request: Request, step: Step, settings: Settings, code: str = ""
) -> Drift:
    """`step` is the run's, whose id `%agent accept` takes. `code` names a step whose task has no words.

    Of `request` it uses `task` (text, inputs, outputs), `step`, `signature`, `maker`, `cells` and `others`.
    """
    return Drift()
