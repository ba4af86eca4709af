"""IPython's own syntax in the notebook's other cells."""

import ast
import re
import textwrap
from collections.abc import Callable

from IPython.core.inputtransformer2 import TransformerManager

from agentnb.cell.check import as_plain
from agentnb.cell.source import comment

_OURS = re.compile(
    r"(?m)^([ \t]*)(?:%(?:re)?load_ext[ \t]+agentnb|%%?agent|%config[ \t]+AgentNB)(?![\w-]).*\n?"
)
_APPLY = re.compile(r"(?m)^([ \t]*)%agent[ \t]+apply\b.*")
_CALL = re.compile(r"(?m)^([ \t]*)((?:.*= *)??get_ipython\(\)\.(\w+)(\(.*\)))[ \t]*$")
_QUOTES = "'\""
_AROUND_PYTHON = {"time", "capture", "prun"}
# They make nothing that a later cell could use.
_FOR_SHOW = {
    *("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "aimport", "precision", "xmode"),
    *("timeit", "who", "whos", "pinfo", "pinfo2", "pwd", "ls", "html", "markdown", "latex", "javascript"),
}


def without_ours(source: str, applying: str = "") -> str:
    """The cell without the lines that load, set up or command the extension. `applying` is for an apply."""
    source = as_plain(source)
    if applying:
        source = _APPLY.sub(lambda match: textwrap.indent(applying, match[1]), source, count=1)
    return _OURS.sub(lambda match: f"{match[1]}pass\n" if match[1] else "", source)


def as_python(source: str, lost: Callable[[str], None]) -> str:
    """The cell as a script would have it. `lost` is told each magic that has no plain equal."""

    def plain(match: re.Match[str]) -> str:
        indent, call, method = match[1], match[2], match[3]
        try:
            arguments = ast.literal_eval(f"{match[4][:-1]},)")
        except (SyntaxError, ValueError):
            arguments = ("",)
        target = call.partition("get_ipython()")[0]
        name, line, body = (*arguments, "", "")[:3] if method.endswith("magic") else ("", "", "")
        if name in _AROUND_PYTHON:
            return textwrap.indent(target, indent) + (
                as_python(body, lost) if body else (line if target else indent + line)
            )
        if name == "cd" and line:
            return f"{indent}os.chdir(os.path.expanduser({line.removeprefix('-q ').strip(_QUOTES)!r}))"
        if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", line)):
            return f"{indent}os.environ[{setting[1]!r}] = {setting[2]!r}"
        typed = f"{'%%' if body else '%'}{name} {line}".strip() if name else f"!{arguments[0]}"
        if name not in _FOR_SHOW:
            lost(typed)
        return f"{indent}{'pass  ' if indent else ''}{comment(f'Left out: {target}{typed}'.splitlines()[0])}"

    return _CALL.sub(plain, TransformerManager().transform_cell(source)).strip("\n")
