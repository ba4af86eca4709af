"""Choose the back end for a run."""

from collections.abc import Callable

from agentnb.errors import AgentError
from agentnb.sandbox.backends.bubblewrap import Bubblewrap
from agentnb.sandbox.backends.docker import Docker
from agentnb.sandbox.backends.interface import Backend, Unavailable
from agentnb.sandbox.backends.kubernetes import Kubernetes
from agentnb.sandbox.backends.landlock import Landlock
from agentnb.settings import SandboxSettings

BACKENDS: dict[str, Callable[[SandboxSettings], Backend]] = {
    "docker": lambda settings: Docker(settings.image, settings.base_image),
    "bubblewrap": lambda _: Bubblewrap(),
    "landlock": lambda _: Landlock(),
    "kubernetes": Kubernetes,
}
AUTO = ("docker", "bubblewrap", "landlock")
_WITHOUT_IMAGES = ("bubblewrap", "landlock")


class Choice:
    """The first of the wanted back ends that answers. If that cannot start, `auto` moves on to the next."""

    def __init__(self, settings: SandboxSettings) -> None:
        wanted, has_image = settings.sandbox, bool(settings.image or settings.base_image)
        if has_image and wanted in _WITHOUT_IMAGES:
            raise AgentError(
                f"{wanted.title()} cannot run an image. Unset `image` and `base_image`, "
                "or use `--sandbox docker`."
            )
        self._settings = settings
        self._left = [wanted] if wanted != "auto" else ["docker"] if has_image else list(AUTO)
        self._reasons: list[str] = []
        self.failures: list[str] = []  # of those that answered and could not start
        self.backend = self._next()

    @property
    def name(self) -> str:
        return self.backend.name

    def settle(self) -> None:
        """It has started. A later failure is reported, and does not lead to a weaker sandbox."""
        self._left.clear()
        self._reasons.clear()

    def move_on(self, failure: AgentError) -> None:
        """Raises AgentError if no other is left."""
        if not (self._left or self._reasons):
            raise failure
        self.failures.append(str(failure).partition("\n")[0])
        self._reasons.append(str(failure))
        self.backend = self._next()

    def _next(self) -> Backend:
        while self._left:
            try:
                return BACKENDS[self._left.pop(0)](self._settings)
            except Unavailable as unavailable:
                self._reasons.append(str(unavailable))
        reasons = (f"- {reason}" for reason in dict.fromkeys(self._reasons))
        raise AgentError(
            "\n".join(["There is no sandbox, and generated code never runs without one.", *reasons])
        )


def choose(settings: SandboxSettings) -> Backend:
    return Choice(settings).backend
