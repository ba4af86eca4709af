"""Words in any script: where one ends, which known names a text holds, and which words are alike.

Nothing here knows a language. Where a script has no spaces, the names that exist say where its words are.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import groupby, pairwise, takewhile

# By the start of their letters' names. Korean has spaces, but none before a particle.
_UNSPACED = {"CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"}
_SAME_SCRIPT = {"IDEOGRAPHIC": "CJK", "KATAKANA-HIRAGANA": "KATAKANA"}
_LONGEST_ENDING = 3


class Edge(IntEnum):
    """Whether a word starts or ends at some place."""

    NO = 0
    MAYBE = 1
    YES = 2


def _is_mark(sign: str) -> bool:
    return unicodedata.category(sign)[0] == "M"


@lru_cache(maxsize=2**14)
def _is_in_a_word(sign: str) -> bool:
    """`\\w` leaves out the vowels of Hindi and Thai, and an accent that is typed apart from its letter."""
    return sign.isalnum() or sign == "_" or _is_mark(sign)


@lru_cache(maxsize=2**14)
def _script(sign: str) -> str:
    """Nothing for digits and for alphabets with capitals, which mix in one word, as in `Δt2`."""
    if unicodedata.category(sign) not in ("Lo", "Lm"):
        return ""
    name = unicodedata.name(sign, "").removeprefix("HALFWIDTH ").partition(" ")[0]
    return _SAME_SCRIPT.get(name, name)


def is_unspaced(sign: str) -> bool:
    return _script(sign) in _UNSPACED


def as_name(word: str) -> str:
    """Spell it as Python does, to which a name is the same in full-width or decomposed letters."""
    return unicodedata.normalize("NFKC", word) if word.isidentifier() else word


def folded(text: str) -> str:
    return text.casefold() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def runs(text: str) -> list[str]:
    """Each unbroken run of letters, digits and underscores. In Chinese, that may be a whole clause."""
    if text.isascii():
        return re.findall(r"\w+", text)
    return ["".join(run) for is_word, run in groupby(text, _is_in_a_word) if is_word]


def edge(text: str, at: int, *, is_start: bool = False) -> Edge:
    """Whether a word ends just before this position, or starts at it."""
    if not (0 < at < len(text) and _is_in_a_word(text[at - 1]) and _is_in_a_word(text[at])):
        return Edge.YES
    if _is_mark(text[at]):
        return Edge.NO
    last = next((sign for sign in reversed(text[max(at - 8, 0) : at]) if not _is_mark(sign)), " ")
    before, after = _script(last), _script(text[at])
    if "_" in (last, text[at]) or (is_start and before == after == "HANGUL"):
        return Edge.NO
    if before == after or (text[at].isdigit() and not (is_start and before)):
        return Edge.MAYBE if before in _UNSPACED else Edge.NO
    return Edge.YES


def places(word: str, text: str) -> Iterator[tuple[int, Edge]]:
    """Where the text holds it, other than inside a longer word, and how sure that is."""
    start = -1
    while word and (start := text.find(word, start + 1)) >= 0:
        opens = edge(text, start, is_start=True) if _is_in_a_word(word[0]) else _is_apart(text, start - 1)
        end = start + len(word)
        closes = edge(text, end) if _is_in_a_word(word[-1]) else _is_apart(text, end)
        if sure := min(opens, closes):
            yield start, sure


def _is_apart(text: str, at: int) -> Edge:
    """Beside a text that starts or ends in a sign, a letter goes on with it unless its script is another."""
    goes_on = 0 <= at < len(text) and _is_in_a_word(text[at]) and not _script(text[at])
    return Edge.NO if goes_on else Edge.YES


def holds(text: str, word: str, least: Edge = Edge.MAYBE) -> bool:
    return any(sure >= least for _, sure in places(word, text))


def names_in(text: str, known: Collection[str], least: Edge = Edge.MAYBE) -> list[str]:
    """The known names that are words of the text, in its order. Of two that overlap, the longer counts."""
    found = [unicodedata.normalize("NFKC", run) if _mixes(run) else as_name(run) for run in runs(text)]
    unbroken = " ".join(filter(_mixes, found))
    spelled = {as_name(name): name for name in known}
    inside = sorted((name for name in spelled if name in unbroken), key=len, reverse=True)
    names = (name for run in dict.fromkeys(found) for name in _names_of_a_run(run, inside, least))
    return list(dict.fromkeys(spelled[name] for name in names if name in spelled))


def _mixes(run: str) -> bool:
    """Whether it may be more than one word."""
    return not run.isascii() and any(map(_script, run))


def _names_of_a_run(run: str, longest_first: Iterable[str], least: Edge) -> list[str]:
    if not _mixes(run):
        return [run]
    found: dict[int, str] = {}
    taken: set[int] = set()
    for name in longest_first:
        for start, sure in places(name, run):
            # A single character is a part of too many words.
            if (sure is Edge.YES or len(name) > 1) and taken.isdisjoint(
                span := range(start, start + len(name))
            ):
                taken.update(span)
                found |= {start: name} if sure >= least else {}
    return [found[start] for start in sorted(found)]


def pieces(text: str) -> Iterator[str]:
    """Its runs, cut at underscores and wherever the script changes. The kanji and kana of a word part too."""
    for run in runs(text.replace("_", " ")):
        cuts = (at for at in range(1, len(run)) if _changes_script(run, at)) if _mixes(run) else ()
        yield from (run[start:end] for start, end in pairwise([0, *cuts, len(run)]))


def _terms(text: str) -> set[str]:
    """What to match a text by, in lower case: its words, or each two characters where it has no spaces."""
    found: set[str] = set()
    for run in runs(folded(text)):
        for piece in pieces(run) if _mixes(run) else [run]:
            has_pairs = len(piece) > 1 and is_unspaced(piece[0])
            found.update(map("".join, pairwise(piece)) if has_pairs else [piece])
    return found


def mentioned_in(text: str) -> set[str]:
    """The terms of a task. A number is none, since it is seldom meant as a label."""
    found = {
        *runs(folded(text)),
        *_terms(text),
        *re.findall(r"(?a)\w+", text.casefold() if _mixes(text) else ""),
    }
    return {re.sub(r"^\d+", "", term) for term in found} - {""}


def _changes_script(run: str, at: int) -> bool:
    sure = edge(run, at)
    return sure is Edge.YES or (sure is Edge.MAYBE and run[at].isdigit())


def is_among(label: str, mentioned: Collection[str]) -> bool:
    """Whether a text with these terms has all the words of a label."""
    label = label[:200]
    if label.isascii() and label.isidentifier():  # as most are, of which a table may have very many
        return label.casefold() in mentioned
    whole, parts = runs(folded(label)), () if label.isascii() else _terms(label)
    return any(each and all(word in mentioned for word in each) for each in (whole, parts))


def parts_of(name: str) -> set[str]:
    """The terms of a name or a text, without numbers. `dim_customer` and `OrderLines` have two each."""
    apart = re.sub(r"[\d_]+", " ", name)
    if not (apart.islower() or apart.isupper()):
        pairs = zip(" " + apart, apart, strict=False)
        apart = "".join(f" {sign}" if last.islower() and sign.isupper() else sign for last, sign in pairs)
    return {term for term in _terms(apart) if len(term) > 2 or is_unspaced(term[0])}


class Asked:
    """A task's words, to be found in other forms too: `city` in `cities`, and `Kunde` in `Kunden`."""

    def __init__(self, text: str) -> None:
        self.words = parts_of(text) - {"assert", "expect"}  # which all tests have
        self._by_start = defaultdict(list)
        for word in self.words:
            self._by_start[word[:3]].append(word)

    def found_in(self, parts: Iterable[str]) -> set[str]:
        return {word for part in parts for word in self._by_start.get(part[:3], ()) if _alike(word, part)}


def _alike(one: str, other: str) -> bool:
    """Whether they differ only in their endings. The shorter a word, the less it may differ."""
    shared = len(list(takewhile(bool, map(str.__eq__, one, other))))
    fewer, more = sorted((len(one) - shared, len(other) - shared))
    if shared > 3:
        return fewer <= 1 and more <= _LONGEST_ENDING
    return (fewer, more) in ((0, 0), (0, 1), (1, _LONGEST_ENDING))
