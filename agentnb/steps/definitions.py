"""The user's definitions: a text file in the store, which is sent with every task."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.steps.entry import words_of
from agentnb.steps.store_file import put_in_store
from agentnb.text.phrases import digest

FILE = "definitions.md"
LARGEST = 20_000  # bytes
_COMMENT = re.compile(r"(?s)<!--.*?-->")
_HEADING = re.compile(r" {,3}#{1,6}\s")
_BULLET = re.compile(r"\s*([-*+\u2022]|\d+[.)])\s+")


def read_definitions(store: str) -> list[str]:
    """Give the file's lines as Markdown: each definition as a bullet, and the headings between them."""
    path, lines = Path(store, FILE), list[str]()
    is_in_a_bullet = False
    for line in _COMMENT.sub("", _text_of(path)).splitlines():
        if line.startswith("<<<<<<< "):
            raise AgentError(f"{path} holds a merge conflict. Resolve it, and run this again.")
        if not re.search(r"\w", line):  # a blank line, a rule or an empty bullet
            continue
        bullet = _BULLET.match(line)
        text = " ".join(words_of(line[bullet.end() if bullet else 0 :]))
        if is_in_a_bullet and not bullet and line[0].isspace():
            lines[-1] += f" {text}"
        else:
            lines.append(text if _HEADING.match(line) else f"- {text}")
            is_in_a_bullet = bool(bullet)
    return lines


def digests(definitions: Iterable[str]) -> list[str]:
    """What a signature keeps of them. Their order, spacing and headings do not count."""
    return sorted({_digest(line) for line in definitions if line.startswith("- ")})


def _digest(definition: str) -> str:
    return digest(words_of(unicodedata.normalize("NFC", definition)))


def add_definition(store: str, text: str, cell: str | None) -> str:
    """Add a line unless `cell`, or any if that is None, has added it before. Say what became of it."""
    path, line = Path(store, FILE), f"- {text}"
    if "<!--" in text:
        raise AgentError(f"`<!--` starts a comment in {FILE}. Say it in other words.")
    if _digest(line) in digests(read_definitions(store)):
        return f"{path} has that already."
    # Or Run All would bring back a line that the user has edited or removed.
    mark = f"remembered/{_digest(line)}-"
    if cell != "" and any(Path(store).glob(f"{mark}{cell or '*'}")):
        return f"That was remembered before, and has been edited or removed since. {path} is left as it is."
    old = _text_of(path)
    end = "\r\n" if "\r\n" in old else "\n"
    new = end.join([*([old.removesuffix(end)] if old else []), line, ""]).encode(errors="replace")
    _refuse_too_large(path, len(new))
    try:
        put_in_store(Path(store), FILE, new)
        put_in_store(Path(store), f"{mark}{cell or 'none'}", b"")
    except OSError as error:
        raise AgentError(
            f"{store} cannot be written ({error.strerror}). Set `store` to another folder."
        ) from None
    return f"Added to {path}, which is sent with every task."


def _text_of(path: Path) -> str:
    if not os.path.lexists(path):
        return ""
    # A store arrives with its repository, and a link in it could name any file of the user's.
    if path.is_symlink() or not path.is_file():
        raise AgentError(f"{path} is a link or no file, and is not read. Put a copy there, or delete it.")
    try:
        _refuse_too_large(path, path.stat().st_size)
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise AgentError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise AgentError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _refuse_too_large(path: Path, size: int) -> None:
    if size > LARGEST:
        raise AgentError(f"{path} is sent with every task, and may hold {LARGEST:,} bytes. Shorten it.")
