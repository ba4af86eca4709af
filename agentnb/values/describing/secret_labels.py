"""Whether a label, such as a column's, a key or a variable's name, says that its values are secrets."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from agentnb.text.words import folded, is_unspaced, pieces
from agentnb.values.scalars import is_null
from agentnb.values.table import Column

JUDGED = 100  # values, by which a column is judged
Quotes = Callable[[object, Sequence[object]], bool]  # by its label and first cells: may a column be quoted?
Secrecy = Literal["sure", "maybe", ""]

_IN_OTHER_SCRIPTS = (
    "пароль|密码|密碼|口令|密钥|パスワード|暗証番号|비밀번호|패스워드|รหัสผ่าน|पासवर्ड|كلمة.?(المرور|السر)"
)
# These match the end of a label, since that says what it is: a `password_length` is a length.
_SURE = re.compile(
    r"(pass ?(word|wd|phrase|code)|secret|passwort|kennwort|wachtwoord|contraseña|senha"
    rf"|mot ?de ?passe|{_IN_OTHER_SCRIPTS}|(pin|secret) number|secret code"
    r"|\b(pwd?|pin|otp|cvv|cvc|ssn)|social security( number)?|\b(card|cc) ?(number|num|no)"
    r"|(api|access|secret|private|signing|encryption|master|ssh) ?key"
    r"|(api|access|auth|refresh|bearer|session|secret) ?token)s?$"
)
# These also name ordinary things: a word in a corpus, an exam's result, a brand of card.
_MAYBE = re.compile(
    r"(token|credential|authorization|credit ?card"
    r"|\b(tok|auth|cred|pass|cookie|jwt|salt|(session|license) key))s?$"
    r"|(password|passwd|secret|api ?key) (for|of|to|[a-z]+$)"
)
# Every label that those two match holds one of these.
STEMS = (
    "pass|pw|secret|wort|woord|contraseña|senha|pin|otp|cv[vc]|ssn|security|card|cc|key|tok|cred|auth"
    f"|cookie|jwt|salt|{_IN_OTHER_SCRIPTS}"
)
_FORM = re.compile(r"( (hash(ed)?|digest|value|plain|(plain)?text|raw|enc(rypted)?|str|old|new|b|\d+))+$")
_ABOUT_ONE = re.compile(r"^(is|has|n|num) | (id|name|type|kind|url|path|file|policy|status|env|var|column)$")


def secrecy(label: object) -> Secrecy:
    """Under "maybe" the values decide."""
    if isinstance(label, tuple):
        return secrecy(label[-1]) if label else ""
    return _secrecy(label) if isinstance(label, str) and len(label) <= 80 else ""


@lru_cache(maxsize=2**14)
def _secrecy(label: str) -> Secrecy:
    spaced = folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))
    words = _FORM.sub("", " ".join(pieces(re.sub(r"\d+", r" \g<0> ", spaced))))
    if _ABOUT_ONE.search(words):
        return ""
    return "sure" if _SURE.search(words) else "maybe" if _MAYBE.search(words) else ""


def are_secrets(label: object, values: Iterable[object]) -> bool:
    """Judge a column by its label and its first values. Flags and measurements are never secrets."""
    if not (kind := secrecy(label)):
        return False
    texts = [as_text(value) for value in values if not is_null(value)]
    if kind == "sure":
        return not texts or 2 * sum(map(bool, texts)) >= len(texts)
    distinct = set(texts)
    is_category = len(distinct) <= len(texts) // 3 and all(not re.search(r"\d", text) for text in distinct)
    return not is_category and 2 * sum(map(is_opaque, texts)) >= len(texts) > 0


def first_cells(column: Column, rows: int = JUDGED) -> list[Any]:
    head = column.head(rows).native
    cells = head.to_pylist() if hasattr(type(head), "to_pylist") else head.to_list()
    return [cell for cell in cells if not is_null(cell)]


def as_text(value: Any) -> str:
    """Give text, or a whole number of three digits or more, as it prints. Anything else gives nothing."""
    if isinstance(value, str | bytes):
        return str.__str__(value) if isinstance(value, str) else value.decode(errors="backslashreplace")
    is_whole = (
        isinstance(value, int | float | np.integer | np.floating) and 100 <= value < 1e30 and not value % 1
    )
    return str(int(value)) if is_whole else ""


def is_opaque(text: str) -> bool:
    """Whether it is one run of signs that is no word, date, short number or marker such as `<pad>`."""
    text = re.sub(r"(?i)^(bearer|basic|token) ", "", text)
    is_word = text.isalpha() and (text[1:].islower() or text.isupper()) and len(text) < 20
    is_word = is_word or 2 * sum(map(is_unspaced, text[:200])) > len(text[:200])  # or a sentence
    if len(text) < 7 or is_word or re.search(r"\s|^<.*>$|^\[.*\]$", text):
        return False
    return sum(map(str.isalpha, text)) > 2 or bool(re.fullmatch(r"\d{12,}|(\d{4}-){3}\d{4}", text))


def is_no_secret(label: object, cells: Sequence[object]) -> bool:
    return not are_secrets(label, cells)
