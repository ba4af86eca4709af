"""How pip reaches an index from this environment. pip itself may be missing, as in a venv of uv's.

Neither .netrc nor a keyring is read, so a login must be in the index's URL.
"""

import configparser
import os
import sys
from pathlib import Path

from agentnb.errors import AgentError

VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_FIND_LINKS", "PIP_NO_INDEX"),
    *("PIP_PROXY", "PIP_CERT"),
)


def variables() -> dict[str, str]:
    """The files are read in pip's order, and a variable goes before them all."""
    home, chosen = Path.home(), os.environ.get("PIP_CONFIG_FILE", "")
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/Library/Application Support"]
    own = [os.environ.get("XDG_CONFIG_HOME") or home / ".config", home / "Library/Application Support"]
    if sys.platform == "win32":
        system, own = [os.environ.get("PROGRAMDATA", "")], [home, os.environ.get("APPDATA", "")]
    users = [] if os.path.exists(chosen) else [home / ".pip", *(Path(folder, "pip") for folder in own)]
    folders = [*(Path(folder, "pip") for folder in system), Path("/etc"), *users, Path(sys.prefix)]
    files = [folder / ("pip.ini" if sys.platform == "win32" else "pip.conf") for folder in folders]
    parser = configparser.RawConfigParser()
    for file in [*map(str, files), chosen] if chosen != os.devnull else []:
        try:
            parser.read(file)
        except (configparser.Error, ValueError):  # whose text would quote a line, and so a password
            raise AgentError(f"pip's configuration in {file} cannot be read. Mend it.") from None
    sections = [section for section in ("global", "install") if section in parser]
    values = {_variable(key): value for section in sections for key, value in parser[section].items()}
    values |= {name: value for name, value in os.environ.items() if value}
    return {name: values[name] for name in VARIABLES if name in values}


def _variable(option: str) -> str:
    return f"PIP_{option.upper().replace('-', '_')}"
