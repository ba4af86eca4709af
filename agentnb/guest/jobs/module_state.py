"""What generated code has set outside its own objects: environment variables and the libraries' options."""

import decimal
import os
from dataclasses import dataclass, field

from agentnb.libraries import options
from agentnb.libraries.options import Option


@dataclass(frozen=True)
class ModuleState:
    options: list[Option] = field(default_factory=list)
    environ: dict[str, str | None] = field(default_factory=dict)  # None for one that was removed

    @classmethod
    def read(cls) -> "ModuleState":
        found = options.read()
        for option in found:
            if isinstance(option.value, decimal.Context):
                option.value.clear_flags()  # which any arithmetic sets
        return cls(found, dict(os.environ))

    def since(self, start: "ModuleState") -> "ModuleState":
        """Keep what differs, and scikit-learn's options, with which a model was fitted."""
        known = {repr(option) for option in start.options if option.owner != "sklearn"}
        names = sorted(self.environ.keys() | start.environ.keys())
        return ModuleState(
            [option for option in self.options if repr(option) not in known],
            {
                name: self.environ.get(name)
                for name in names
                if self.environ.get(name) != start.environ.get(name)
            },
        )

    def apply(self) -> None:
        options.apply(self.options)
        for name, value in self.environ.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
