"""What the kernel tells a guest that is to confine itself."""

from dataclasses import dataclass

ARGUMENT = "--agentnb-landlock"  # on the guest's command line, followed by the policy as JSON
NEWEST = 8  # the last version of Landlock that adds something of use


@dataclass(frozen=True)
class Policy:
    version: int
    scratch: str  # it must not exist yet
    readable: list[str]
    masks: list[str]  # folders within those, whose files are not
