"""A run's live databases. All its jobs share one broker for each, and so see the same rows."""

from collections.abc import Collection, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentnb.databases.exchange import Exchange
from agentnb.databases.sources import Source
from agentnb.errors import AgentError
from agentnb.record import RunWarning
from agentnb.sandbox.uploads import Uploads
from agentnb.sandbox.versions import refuse_old
from agentnb.settings import SandboxSettings
from agentnb.state import Progress

if TYPE_CHECKING:
    from agentnb.databases.broker import Broker

_LIBRARIES = ("sqlalchemy", "sqlglot")


class Databases:
    def __init__(self, settings: SandboxSettings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self._brokers: dict[int, Broker] = {}

    def connect(self, uploads: Uploads) -> None:
        """Raise AgentError for one that cannot be used, before the model has been paid to write for it."""
        for name, sources in uploads.databases.items():
            for source in sources:
                if source.key not in self._brokers:
                    self._brokers[source.key] = self._broker(name, source)

    def _broker(self, name: str, source: Source) -> "Broker":
        if missing := [library for library in _LIBRARIES if not find_spec(library)]:
            raise AgentError(
                f"`{name}` needs {' and '.join(missing)} to reach its database. "
                f"Install agentnb with its extra `databases`, or run `%pip install {' '.join(missing)}`."
            )
        refuse_old(_LIBRARIES)
        from agentnb.databases.broker import Broker, Limits

        settings = self._settings
        limits = Limits(settings.timeout, settings.max_rows, settings.read_only_role)
        if (broker := Broker(name, source, limits)).caveat:
            message = f"`{name}` may have {broker.caveat}, and the code has another connection."
            self._progress(RunWarning("unseen-rows", message))
        return broker

    def given(self, uploads: Uploads, blobs: Collection[str]) -> dict[int, "Broker"]:
        """Return those that a job with these blobs may ask."""
        names = [name for name in uploads.databases if uploads.inputs[name].key in blobs]
        return {source.key: self._brokers[source.key] for name in names for source in uploads.databases[name]}

    def answers(self) -> Iterator[Exchange]:
        """Yield all that the servers have given so far."""
        for broker in list(self._brokers.values()):
            yield from broker.exchanges

    def close(self) -> None:
        while self._brokers:
            self._brokers.popitem()[1].close()
