"""The kernel's time zone, locale and library options, which change what the same code gives.

`read` runs in the kernel, and `apply` in the sandbox at the start of each job.
Warning filters and random seeds stay behind, and so does an option that is a function other than a format.
"""

import calendar
import csv
import decimal
import json
import locale
import os
import sys
import tempfile
import time
import warnings
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from agentnb.libraries import add_ons, chart_style

_PLAIN = (bool, int, float, str, type(None))  # a function could take any of the kernel's variables along
_CATEGORIES = ("LC_COLLATE", "LC_CTYPE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
_PYTHON: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
    "decimal context": (lambda: decimal.getcontext().copy(), decimal.setcontext),
    "first weekday": (calendar.firstweekday, calendar.setfirstweekday),
    "csv field size limit": (csv.field_size_limit, csv.field_size_limit),
    "recursion limit": (sys.getrecursionlimit, sys.setrecursionlimit),
    "limit on an integer's digits": (sys.get_int_max_str_digits, sys.set_int_max_str_digits),
}
# The sandbox decides for itself how much of a table to print, how to draw, and how many threads to use.
_LEFT_OUT = (
    *("display.max_", "display.min_rows", "display.large_repr", "plotting.", "mode.max_threads", "threshold"),
    *("POLARS_FMT_MAX_", "POLARS_VERBOSE", "POLARS_QUERY_MONITORING"),
)
_POLARS_DEFAULTS = {"set_fmt_float": "mixed", "set_decimal_separator": "."}  # the others' are empty
_SKLEARN_DEFAULTS = {"transform_output": "default", "enable_metadata_routing": False, "assume_finite": False}


@dataclass(frozen=True)
class Option:
    owner: str  # a library, or one of "python", "time", "locale" and "add-on"
    name: str
    value: Any

    def __str__(self) -> str:
        return f"the locale {self.value}" if self.owner == "locale" else f"{self.owner}'s {self.name}"


def read() -> list[Option]:
    """Return this thread's options. Of a slow library's, only those that were changed."""
    found = [Option("python", name, get()) for name, (get, _) in _PYTHON.items()]
    found += [Option("time", "zone", _zone()), *_locales()]
    for library in filter(sys.modules.__contains__, _READERS):
        options = _READERS[library](import_module(library))  # which waits, if another thread is importing it
        shared = (name for name in options if not name.startswith(_LEFT_OUT) and _is_plain(options[name]))
        found += (Option(library, name, options[name]) for name in shared)
    return found


def apply(options: list[Option]) -> list[int]:
    """Return the positions of those that cannot be set here."""
    failed = []
    with warnings.catch_warnings(action="ignore"):  # of a deprecated option, the user has been told
        for position, option in enumerate(options):
            try:
                _WRITERS[option.owner](option.name, option.value)
            except Exception:
                failed.append(position)
    return failed


def _is_plain(value: Any) -> bool:
    """Of functions, only a format such as `"{:.2f}".format` is."""
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return isinstance(value, _PLAIN) or isinstance(getattr(value, "__self__", None), str)


def _zone() -> tuple[str, bytes]:
    """Return the zone's name and its rules, which an image may lack. A name such as EST5 needs none."""
    if sys.platform == "win32":
        name = import_module("tzlocal").get_localzone_name()
        return name, resources.files("tzdata.zoneinfo").joinpath(name).read_bytes()
    time.tzset()  # after `%env TZ`, some of the kernel's functions would still use the old zone
    name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    for folder in (os.environ.get("TZDIR", ""), *zoneinfo.TZPATH):
        with suppress(OSError):
            path = Path(folder, name)
            if path.is_absolute() and (rules := path.read_bytes()).startswith(b"TZif"):
                return (str(path.resolve()).rpartition("zoneinfo/")[2] if name[0] == "/" else name), rules
    return name, b""


def _set_zone(_: str, zone: tuple[str, bytes]) -> None:
    name, rules = zone
    if rules and (name.startswith("/") or not Path("/usr/share/zoneinfo", name).is_file()):
        name = f"{tempfile.mkdtemp(prefix='.agentnb-')}/localtime"
        Path(name).write_bytes(rules)
    os.environ["TZ"] = name
    time.tzset()


def _locales() -> list[Option]:
    """Return the categories that are set, and the variables that `setlocale(LC_ALL, "")` would read."""
    chosen = {name: locale.setlocale(getattr(locale, name)) for name in _CATEGORIES}
    if sys.platform == "win32" or locale.getencoding().lower() == "utf-8":
        del chosen["LC_CTYPE"]  # Python sets this one for everybody, and the sandbox's is UTF-8 too
    variables = (name for name in ("LANG", "LC_ALL", *_CATEGORIES) if os.environ.get(name))
    return [
        *(Option("locale variable", name, os.environ[name]) for name in variables),
        *(Option("locale", name, value) for name, value in chosen.items() if value != "C"),
    ]


def _set_locale_variable(name: str, value: str) -> None:
    """Set it only if that locale is installed. Most code never asks for it, so its lack is no difference."""
    with suppress(locale.Error):
        before = locale.setlocale(locale.LC_TIME)
        locale.setlocale(locale.LC_TIME, value)
        locale.setlocale(locale.LC_TIME, before)
        os.environ[name] = value


def _pandas(pandas: Any) -> dict[str, object]:
    config = pandas._config.config  # nothing public lists the options, or reads a deprecated one in silence
    changed = {}
    for name, option in config._registered_options.items():
        group, key = config._get_root(name)
        if group[key] != option.defval:
            changed[name] = group[key]
    return changed


def _numpy(numpy: Any) -> dict[str, object]:
    errors = {name: way for name, way in numpy.geterr().items() if way not in ("call", "log")}
    return errors | {name: value for name, value in numpy.get_printoptions().items() if value is not None}


def _set_numpy(name: str, value: object) -> None:
    numpy = import_module("numpy")
    (numpy.seterr if name in numpy.geterr() else numpy.set_printoptions)(**{name: value})


def _polars(polars: Any) -> dict[str, object]:
    state = polars.Config.state(if_set=True)
    unset = (None, "", False)
    return {
        name: value
        for name, value in state.items()
        if value != _POLARS_DEFAULTS.get(name) and (value not in unset or type(value) is int)
    }


def _set_polars(name: str, value: object) -> None:
    group = "direct" if name.startswith("set_") else "environment"
    import_module("polars").Config.load(json.dumps({group: {name: value}}))


def _sklearn(sklearn: Any) -> dict[str, object]:
    config = sklearn.get_config()
    return {
        name: config[name] for name, usual in _SKLEARN_DEFAULTS.items() if config.get(name, usual) != usual
    }


_READERS = {
    "numpy": _numpy,
    "pandas": _pandas,
    "polars": _polars,
    "sklearn": _sklearn,
    "matplotlib": chart_style.changed,
}
_WRITERS: dict[str, Callable[[str, Any], object]] = {
    "python": lambda name, value: _PYTHON[name][1](value),
    "time": _set_zone,
    "locale": lambda name, value: locale.setlocale(getattr(locale, name), value),
    "locale variable": _set_locale_variable,
    "add-on": add_ons.offer,
    "matplotlib": chart_style.apply,
    "numpy": _set_numpy,
    "pandas": lambda name, value: import_module("pandas").set_option(name, value),
    "polars": _set_polars,
    "sklearn": lambda name, value: import_module("sklearn").set_config(**{name: value}),
}
