"""Choose the parts of a repository that the model reads: those that a failure points to, within a budget."""

import ast
import keyword
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from agentnb.cell.syntax import tree_of
from agentnb.text.phrases import fence_for
from agentnb.text.words import is_unspaced
from agentnb.verifiers.repo.edit_policy import EditPolicy

BUDGET = 16_000  # characters of files in one message
_ONE_FILE, _ONE_READ_ONLY, _ALL_READ_ONLY = 6000, 2000, 4000
_MOST_FILES, _MOST_GUESSES, _MOST_WORDS = 8, 3, 60
_LARGEST_SEARCHED = 500_000
_PLACE = re.compile(r"([\w./@+-]*\w\.\w+)(?:(?::|\(|\"?,? line )(\d+))?")
_PRIVATE = re.compile(
    r"(?i)(^|/)(\.|id_[a-z\d]+$)|\.(env|key|pem|tfstate|tfvars)(\.|$)|(secrets?|credentials)(\.(?!py$)\w+)?$"
)
_DEFINES = (
    r"(?:def|class|function|func|fn|resource|variable|module|output)\b[^(\n]*\b(?:{0})\b|^(?:{0})\s*[:=]"
)


@dataclass(frozen=True)
class Excerpt:
    path: str
    text: str
    whole: bool
    editable: bool

    @property
    def fence(self) -> str:
        return fence_for(self.text)


class Reader:
    def __init__(self, policy: EditPolicy) -> None:
        self._policy, self._tree = policy, policy.tree
        self._by_name = defaultdict(list)
        for path in self._tree.files:
            if not _PRIVATE.search(path) or path in policy.allowed:
                self._by_name[posixpath.basename(path)].append(path)

    def excerpts(self, failure: str, edited: Mapping[str, str], known: Collection[str] = ()) -> list[Excerpt]:
        """`edited` are the files as they now stand. Those that are `known` need not be shown again."""
        # A name or a path may touch the words of a task that has no spaces.
        failure += " " + re.sub(r"[^\0-\x7f]+", " ", failure) if any(map(is_unspaced, failure)) else ""
        places = self._places(failure)
        words = [
            w for w in dict.fromkeys(re.findall(r"[A-Za-z_]\w{2,}", failure)) if not keyword.iskeyword(w)
        ]
        direct = self._imported(places)
        paths = list(dict.fromkeys([*places, *direct, *self._imported(direct)]))
        if all(map(self._policy.refusal, paths)):
            paths += self._guesses(words[:_MOST_WORDS])
        # Of many imports, first those that define what the failure speaks of.
        defines = re.compile(_DEFINES.format("|".join(words[: 5 * _MOST_WORDS]) or "(?!)"), re.M)
        texts = {path: edited.get(path, self._tree.text(path) or "") for path in paths if path not in known}
        ranked = sorted(texts, key=lambda path: (path not in places, not defines.search(texts[path])))

        chosen: list[Excerpt] = []
        room, read_only_room = BUDGET, _ALL_READ_ONLY
        for path in ranked:
            editable, text = not self._policy.refusal(path), texts[path]
            limit = min(room, _ONE_FILE) if editable else min(room, _ONE_READ_ONLY, read_only_room)
            if len(chosen) == _MOST_FILES or limit < min(len(text), 500) or not (text or path in places):
                continue
            shown = text if len(text) <= limit else _windows(text, places.get(path, []), defines, limit)
            chosen.append(Excerpt(path, shown.rstrip("\n"), len(text) <= limit, editable))
            room -= len(shown)
            read_only_room -= 0 if editable else len(shown)
        # What may be changed comes last, nearest the question.
        return sorted(chosen, key=lambda excerpt: excerpt.editable)

    def _find(self, name: str) -> list[str]:
        """Find the text files that a name can mean, whichever folder it was printed from."""
        alike = [p for p in self._by_name.get(posixpath.basename(name), []) if self._tree.text(p) is not None]
        exact = [path for path in (self._tree.from_here(name), posixpath.normpath(name)) if path in alike]
        ending = [path for path in alike if path.endswith(f"/{name}")]
        return exact[:1] or (ending if len(ending) <= 2 else [])

    def _places(self, failure: str) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for name, line in _PLACE.findall(failure):
            for path in self._find(name):
                places.setdefault(path, []).extend([int(line)] if line else [])
        return places

    def _imported(self, paths: Iterable[str]) -> list[str]:
        sources = [path for path in paths if path.endswith(".py")][:20]
        modules = (module for path in sources for module in _imports(path, self._tree.text(path) or ""))
        names = (f"{module}{ending}" for module in modules for ending in (".py", "/__init__.py"))
        return list(dict.fromkeys(path for name in names for path in self._find(name)))

    def _guesses(self, words: list[str]) -> list[str]:
        """With no path to follow, pick the editable files that share the failure's rarest words."""
        texts = {
            path: f"{path}\n{self._tree.text(path)}"
            for path in self._policy.editable
            if path in self._by_name[posixpath.basename(path)]
            and len(self._tree.files[path].data) <= _LARGEST_SEARCHED
        }
        found = {path: [word for word in words if word in text] for path, text in texts.items()}
        spread = Counter(word for shared in found.values() for word in shared)
        scores = {path: sum(1 / spread[word] for word in shared) for path, shared in found.items()}
        prose = (".md", ".rst", ".txt", "LICENSE")  # shares words with anything
        return sorted(scores, key=lambda path: (path.endswith(prose), -scores[path]))[:_MOST_GUESSES]


def _imports(path: str, source: str) -> Iterator[str]:
    """Yield what the source may import, as paths with no ending."""
    for node in ast.walk(tree_of(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.replace(".", "/") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            module = [*package, *filter(None, (node.module or "").split("."))]
            yield from ("/".join([*module, alias.name]) for alias in node.names)
            yield "/".join(module)


def _windows(text: str, numbers: list[int], defines: re.Pattern[str], limit: int) -> str:
    """Keep the lines that the failure names, then the definitions of its words, then the file's top."""
    lines = [line[:300] for line in text.split("\n")]
    spans = [
        *(range(number - 15, number + 10) for number in numbers),
        *(range(n - 2, n + 30) for n, line in enumerate(lines) if defines.search(line)),
        range(20),
    ]
    kept: set[int] = set()
    for n in (n for span in spans for n in span):
        if 0 <= n < len(lines) and n not in kept:
            if (limit := limit - len(lines[n]) - 1) < 0:
                break
            kept.add(n)
    marked = (
        line if n in kept else "[…]" for n, line in enumerate(lines) if n in kept or n - 1 in kept or not n
    )
    return "\n".join(marked)
