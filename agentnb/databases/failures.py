"""Why a statement has no rows, by who can do something about it."""

from agentnb.errors import AgentError


class Refused(Exception):
    """Other SQL would do. The `reason` is in our own words, so it holds no data. The `subject` may."""

    def __init__(self, reason: str, subject: str = "") -> None:
        super().__init__(reason)
        self.reason, self.subject = reason, subject


class Cancelled(Exception):
    """The job that asked has ended."""


class Unavailable(AgentError):
    """Only the user can mend it, so it costs no attempt."""


class Denied(Unavailable):
    """The role may not read this. A look can go on to another table."""
