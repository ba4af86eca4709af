"""Every setting, defined once. Flags, keywords, traits and variables all derive from `Settings`."""

import difflib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from traitlets import Any as AnyTrait
from traitlets.config import SingletonConfigurable

from agentnb.errors import AgentError

MB, GB = 2**20, 2**30
OFFLINE_VARIABLE = "AGENTNB_VERIFY_OFFLINE"  # set by `agentnb verify`; no flag or trait outranks it


def _quantity(units: Mapping[str, float], example: str) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        text = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", str(value).strip().lower())
        match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)", text)
        if match and match[2] in units:
            amount = float(match[1]) * units[match[2]]
            if 0 < amount < math.inf:
                return amount
        raise ValueError(example)

    return parse


_seconds = _quantity(
    {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}, "a time above zero, such as 90, 90s or 5min"
)
_number = _quantity({"": 1}, "a number above zero")


def _size(value: Any) -> int:
    scales = {"k": 2**10, "m": MB, "g": GB, "t": 2**40}
    units = {unit + ending: scale for unit, scale in scales.items() for ending in ("", "b", "ib")}
    example = "a size with its unit, such as 512MB or 4GB"
    size = int(_quantity({"": 1, "b": 1, **units}, example)(value))
    if size < 2**10:  # `memory=4` means gigabytes to its author, and bytes to us
        raise ValueError(example)
    return size


def _count(value: Any) -> int:
    example = "a whole number above zero"
    count = _quantity({"": 1, "k": 1000}, example)(value)
    if count != int(count):
        raise ValueError(example)
    return int(count)


def _count_or_none(value: Any) -> int:
    if not str(value).strip().isdecimal():
        raise ValueError("a whole number, or 0 for none")
    return int(value)


def _temperature(value: Any) -> float:
    if not re.fullmatch(r"[01]?\.\d+|[012]|2\.0+", str(value).strip()):
        raise ValueError("a number from 0 to 2")
    return float(value)


def _choice(choices: tuple[str, ...], help: str, unset: bool = False) -> Any:
    """Define a setting that is one of a few words: by default the first, unless it starts `unset`."""

    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(" or ".join(choices))
        return word

    return _setting("" if unset else choices[0], parse, help, choices=choices)


def _switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("on or off")
    return word in ("1", "true", "yes", "on")


def _text(value: Any) -> str:
    return str(value).strip()


def _variable(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", _text(value)):
        raise ValueError("the name of the environment variable that holds the key, not the key itself")
    return _text(value)


def _modules(value: Any) -> tuple[str, ...]:
    names = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(str(name).isidentifier() for name in names):
        raise ValueError("names of top-level modules, as they are imported, such as teamlib,helpers")
    return tuple(sorted(set(names)))


def _command(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("a shell command, as one string")
    return value.strip()


def _fields(value: Any) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        given = json.loads(
            json.dumps(json.loads(value) if isinstance(value, str) else value, allow_nan=False)
        )
        if isinstance(given, dict) and given.keys().isdisjoint({"model", "messages", "input", "stream"}):
            return given
    raise ValueError(
        """a JSON object, as in `--request-options '{"seed": 1}'`, without model, messages, input or stream"""
    )


def _setting(
    default: Any, parse: Callable[[Any], Any], help: str, short: str = "", choices: tuple[str, ...] = ()
) -> Any:
    return field(default=default, metadata={"parse": parse, "help": help, "short": short, "choices": choices})


@dataclass(frozen=True)
class ModelSettings:
    model: str = _setting("", _text, "The model's name. Default: the endpoint's only model.", "-m")
    base_url: str = _setting("", _text, "Any OpenAI-compatible endpoint. Default: OPENAI_BASE_URL.")
    api_key_env: str = _setting("OPENAI_API_KEY", _variable, "The variable that holds the API key.")
    api_key_command: str = _setting(
        "", _command, "A shell command that prints the key, for keys that expire."
    )
    reasoning: str = _choice(
        ("none", "minimal", "low", "medium", "high", "xhigh", "max"),
        "How hard the model thinks: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`.",
        unset=True,
    )
    request_options: Mapping[str, Any] | None = _setting(
        None, _fields, "Further fields for each request, as a JSON object."
    )
    temperature: float | None = _setting(None, _temperature, "Sampling temperature; sent only if set.")
    guidelines: str = _setting("", _text, "House rules added to every prompt.")
    share: str = _choice(("sample", "schema"), "`sample`, or `schema` to send the model no data value.")
    context: str = _choice(
        ("notebook", "named"), "`notebook`, or `named` to tell the model only of what the cell names."
    )


@dataclass(frozen=True)
class BudgetSettings:
    max_iters: int = _setting(5, _count, "The most attempts by the model.", "-n")
    max_looks: int = _setting(12, _count_or_none, "The most looks at the data, which cost no attempt.")
    max_steps: int = _setting(12, _count, "The most steps in a plan.")
    token_budget: int | None = _setting(None, _count, "Tokens for the whole run, or for all of a plan.")
    deadline: float | None = _setting(None, _seconds, "Time for the whole run, or for all of a plan.")


@dataclass(frozen=True)
class SandboxSettings:
    timeout: float = _setting(60.0, _seconds, "Time for one attempt's code, and again for its tests.")
    memory: int = _setting(2 * GB, _size, "Memory for an attempt, above its inputs.")
    cpus: float = _setting(2.0, _number, "Processors for an attempt.")
    max_input: int = _setting(4 * GB, _size, "The largest inputs, and the largest results, of a run.")
    max_rows: int = _setting(
        5_000_000, _count, "The most rows that one statement on a live database may give."
    )
    read_only_role: bool = _setting(
        False, _switch, "Your database role can only read, so any dialect and any function may be used."
    )
    idle: float = _setting(1800.0, _seconds, "Time until an unused sandbox stops.")
    sandbox: str = _choice(
        ("auto", "docker", "bubblewrap", "landlock", "kubernetes"),
        "`docker`, `bubblewrap`, `landlock`, or the first of these that starts; or `kubernetes`.",
    )
    image: str = _setting("", _text, "A container image of your own to run the code in.")
    namespace: str = _setting(
        "", _text, "The Kubernetes namespace of the sandbox's pod. Default: the current one."
    )
    base_image: str = _setting("", _text, "Build the sandbox's image from this base instead of mounting.")
    packages: tuple[str, ...] = _setting((), _modules, "Your own modules, which the sandbox may import.")
    fresh: bool = _setting(False, _switch, "A new sandbox for every attempt.")


@dataclass(frozen=True)
class Settings(SandboxSettings, BudgetSettings, ModelSettings):
    """All settings of one run. They are resolved once, and each part asks for the piece that it needs."""

    sample: int | None = _setting(None, _count, "Give the sandbox at most this many rows of each table.")
    audit: bool = _setting(True, _switch, "After a pass, probe the tests and the code for weak spots.")
    review: str = _choice(
        ("auto", "always", "never"),
        "When the model sees its result: `auto` (with no tests of yours, or a doubt), `always` or `never`.",
    )
    second_opinion: bool = _setting(
        False, _switch, "Have a second solution written unseen, and compare them."
    )
    suggest: bool = _setting(
        False, _switch, "After a pass, have the model suggest checks, with no sight of the code."
    )
    strict: bool = _setting(
        False, _switch, "Always audit, and fail a pass whose warnings put it in question."
    )
    write_up: bool = _setting(
        False, _switch, "Where a stored plan's results have changed, have the model write them up again."
    )
    replay: bool = _setting(True, _switch, "Try the last passing code before asking the model.")
    cache: bool = _setting(False, _switch, "Reuse a step's result while all that it is given is unchanged.")
    repair: bool | None = _setting(
        None,
        _switch,
        "Send stored code that fails to the model. Default: on, but off under papermill and nbconvert.",
    )
    offline: bool = _setting(False, _switch, "Never call the model: replay stored code, or fail.")
    store: str = _setting(".agentnb", _text, "The folder of passing code and of your prompt templates.")

    @classmethod
    def load(cls, given: Mapping[str, Any] | None = None) -> "Settings":
        """Flags or keywords first, then traits, then variables, then defaults."""
        given = given or {}
        for name in given.keys() - DEFINITIONS.keys():
            close = difflib.get_close_matches(name, DEFINITIONS, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(DEFINITIONS)}."
            raise AgentError(f"There is no setting `{name}`. {hint}")
        traits, here = AgentNB.instance(), working_folder()
        chosen = {}
        for name in DEFINITIONS:
            variable = f"AGENTNB_{name.upper()}"
            sources = {
                name: given.get(name),
                f"AgentNB.{name}": getattr(traits, name),
                variable: os.environ.get(variable) or None,
            }
            if source := next((source for source, value in sources.items() if value is not None), None):
                chosen[name] = _parse(name, sources[source], source)
        if os.environ.get(OFFLINE_VARIABLE):
            chosen["offline"] = True
        if OFFLINE_VARIABLE in os.environ:  # `agentnb verify` has the model only in order to repair
            chosen["repair"] = True
        chosen.setdefault("repair", is_attended())
        if chosen.get("share") == "schema":
            chosen["context"], chosen["review"] = "named", "never"
        chosen["store"] = os.path.join(traits.folder or here, chosen.get("store", cls.store))
        return cls(**chosen)


DEFINITIONS = {definition.name: definition for definition in fields(Settings)}


def _parse(name: str, value: Any, source: str) -> Any:
    try:
        return DEFINITIONS[name].metadata["parse"](value)
    except ValueError as error:
        shown = "" if name in ("api_key_env", "api_key_command", "request_options") else f", not {value!r}"
        raise AgentError(f"`{source}` must be {error}{shown}.") from None


def is_switch(name: str) -> bool:
    return DEFINITIONS[name].metadata["parse"] is _switch


def is_on(variable: str) -> bool:
    """Read a switch that is only an environment variable."""
    return bool(_parse("strict", os.environ.get(variable) or "off", variable))


def is_attended() -> bool:
    """nbconvert and papermill send no cell id, and say that nobody is there to answer `input()`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = getattr(shell, "parent_header", None) or {}
    return bool(
        request.get("metadata", {}).get("cellId") or request.get("content", {}).get("allow_stdin", True)
    )


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise AgentError(
            "The working folder has been deleted. Change to one that exists, with `%cd PATH` in a notebook, "
            "or `os.chdir` or `cd` elsewhere."
        ) from None


def size_text(size: float) -> str:
    return f"{size / GB:.3g} GB" if size >= 1000 * MB else f"{size / MB:.3g} MB"


def explain(name: str) -> str:
    """A setting's help, with its default."""
    definition = DEFINITIONS[name]
    default, parse = definition.default, definition.metadata["parse"]
    if default in (None, "", ()):
        return str(definition.metadata["help"])
    wordings: dict[Any, Callable[[Any], str]] = {
        _size: size_text,
        _seconds: "{:g} s".format,
        _number: "{:g}".format,
        _switch: lambda on: "on" if on else "off",
    }
    return f"{definition.metadata['help']} Default: {wordings.get(parse, str)(default)}."


class AgentNB(SingletonConfigurable):
    """The settings as traits, for `%config` and `ipython_config.py`. None leaves one unset."""

    folder = ""  # where the extension was loaded; a later `%cd` must not move the store
    vars().update(
        {name: AnyTrait(None, allow_none=True, help=explain(name)).tag(config=True) for name in DEFINITIONS}
    )
