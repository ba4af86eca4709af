"""Two workers wait for the next attempt, one for its code and one for its tests, while the model writes.

The one that is left waits beside the first job. It has read nothing yet, and like the supervisor that it was
forked from it cannot be traced or read. A job may be able to kill or stop it, and then another is forked.
"""

from collections.abc import Iterator

from agentnb.guest.supervisor.isolation import Isolation
from agentnb.guest.supervisor.rehearsal import ROLES, Role
from agentnb.guest.supervisor.worker import Files, PreforkedWorker, Terms
from agentnb.review.testing.runner import Runner


class Standby:
    def __init__(self, runner: Runner, isolation: Isolation) -> None:
        self._runner, self._isolation = runner, isolation
        self._workers: dict[Role, PreforkedWorker] = {}

    def fill(self) -> None:
        for role, steps in ROLES.items():
            if role not in self._workers:
                self._workers[role] = PreforkedWorker(self._runner, self._isolation, steps(self._runner))

    def start(self, role: Role, files: Files, terms: Terms) -> int:
        """Give a job to a worker, and return its process id."""
        for worker in self._candidates(role):
            if worker.is_alive:
                self._isolation.admit(worker.pid)
                worker.resume()  # a job may have stopped it
                if worker.start(files, terms):
                    break
            worker.kill()
        return worker.pid

    def _candidates(self, role: Role) -> Iterator[PreforkedWorker]:
        if self._workers:
            yield self._workers.pop(role if role in self._workers else next(iter(self._workers)))
        yield PreforkedWorker(self._runner, self._isolation)

    @property
    def pid(self) -> int | None:
        """That of the one that waits beside a job."""
        return next((worker.pid for worker in self._workers.values() if worker.is_alive), None)

    def renew(self) -> None:
        """End the one that has waited beside a job, so that nothing passes from one attempt to the next."""
        if len(self._workers) < len(ROLES):
            self.dismiss()

    def dismiss(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()
