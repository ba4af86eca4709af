"""The errors that users see."""


class AgentError(Exception):
    """A broken cell, endpoint or sandbox. The message says what happened and what to do."""

    def __init__(self, *args: object, is_of_tests: bool = False) -> None:
        super().__init__(*args)
        self.is_of_tests = is_of_tests  # so that whoever wrote those can mend it

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through our own code.
        return [f"{type(self).__name__}: {self}"]


class RunFailed(AgentError):
    """Raised by the magic when a run ends without a pass, so that Run All stops there."""


class ContextFull(AgentError):
    """The endpoint refused a prompt for its length."""
