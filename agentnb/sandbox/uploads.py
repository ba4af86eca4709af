"""A run's inputs and files, checked and made ready to stream into the sandbox."""

import posixpath
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from types import FunctionType
from urllib.parse import quote

from xxhash import xxh3_128

from agentnb.databases.sources import Source
from agentnb.errors import AgentError
from agentnb.libraries.chart_style import FONT_KEY
from agentnb.protocol.job import SCRATCH
from agentnb.sandbox.files import open_keeping_locks, with_logs
from agentnb.sandbox.fonts import font_files
from agentnb.sandbox.versions import refuse_old
from agentnb.settings import size_text
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.comparing.compare import is_table
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.lazy.tables import QueryFailed
from agentnb.values.packing.granted_paths import granted, typed_paths
from agentnb.values.packing.pack import Packed, TooLarge, library_folders, names_in
from agentnb.values.packing.sample import sample_of


@dataclass(frozen=True)
class Blob:
    size: int
    chunks: Callable[[], Iterable[bytes | memoryview]]
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    is_reusable: bool = False  # its key is a digest of its content, so a later run can find it in the sandbox

    @classmethod
    def of(cls, chunks: Sequence[memoryview]) -> "Blob":
        size = sum(chunk.nbytes for chunk in chunks)
        return cls(size, partial(iter, chunks), fingerprint(chunks), is_reusable=True)


def fingerprint(chunks: Iterable[bytes | memoryview]) -> str:
    """Digest all the bytes, about as fast as memory can be read."""
    found = xxh3_128()
    for chunk in chunks:
        found.update(chunk)
    return found.hexdigest()


@dataclass(frozen=True)
class Uploads:
    inputs: dict[str, Blob] = field(default_factory=dict)
    carried: dict[str, list[str]] = field(default_factory=dict)  # input → the globals that go with it
    files: list[tuple[str, int]] = field(default_factory=list)  # path as typed, and size
    file_blob: Blob | None = None
    modules: frozenset[str] = frozenset()  # of the inputs' types
    times: dict[str, tuple[int, int]] = field(default_factory=dict)  # as in `JobInputs`
    write: tuple[str, ...] = ()  # as in `Task`
    sample: int | None = None  # the most rows of each table
    sampled: dict[str, int] = field(default_factory=dict)  # an input that was cut → the rows that it had
    spark: dict[str, str] = field(default_factory=dict)  # the session's settings, if an input needs Spark
    databases: dict[str, list[Source]] = field(default_factory=dict)  # input → the live ones in it
    names: frozenset[str] = frozenset()  # all that the code in the named inputs mentions
    fonts: tuple[Blob, ...] = ()  # which every job gets

    @property
    def blobs(self) -> list[Blob]:
        return [*self.inputs.values(), *filter(None, [self.file_blob]), *self.fonts]

    @property
    def font_keys(self) -> list[str]:
        return [font.key for font in self.fonts]

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)

    @property
    def passwords(self) -> list[str]:
        return [word for sources in self.databases.values() for each in sources for word in each.passwords]

    def plus(self, values: Mapping[str, object], limit: int) -> "Uploads":
        """Add variables that the cell does not name."""
        more = load(values, (), limit, taken=self.size, sample=self.sample)
        for name in more.databases:  # as a table's `attrs` can
            raise AgentError(
                f"`{name}` holds a database connection. To let the code use it, add `-i {name}`."
            )
        return replace(
            self,
            inputs=self.inputs | more.inputs,
            modules=self.modules | more.modules,
            sampled=self.sampled | more.sampled,
            spark=self.spark | more.spark,
        )

    @property
    def paths(self) -> list[str]:
        return [*(path for path, _ in self.files), *self.write]

    @property
    def folders(self) -> tuple[str, ...]:
        """Where the sandbox needs scratch space to hold the files that have absolute paths."""
        paths = [*(posixpath.normpath(path) for path, _ in self.files), *self.write]
        parents = {posixpath.dirname(path) for path in paths if path.startswith("/")}
        parents.difference_update(SCRATCH)
        return tuple(sorted(folder for folder in parents if not _can_be_made(PurePosixPath(folder), parents)))


def _can_be_made(folder: PurePosixPath, scratch: set[str]) -> bool:
    """Inside other scratch space, unless the way there is also the way to a read-only venv or interpreter."""
    fixed = (Path(sys.base_prefix), *library_folders())
    for step in (folder, *folder.parents):
        if str(step.parent) in scratch:
            return not any(path.resolve().is_relative_to(step) for path in fixed)
    return False


def load(
    values: Mapping[str, object],
    files: Sequence[str],
    limit: int,
    root: Path = Path(),
    taken: int = 0,
    sample: int | None = None,
) -> Uploads:
    """Raises AgentError for whatever cannot travel. Relative `files` are read from `root`."""
    facts = {path: (root / path).stat() for path in with_logs(files, root)}
    sizes = [(path, stat.st_size) for path, stat in facts.items()]
    room = limit - taken - sum(size for _, size in sizes)
    if room < 0:
        raise _too_large("The files are", limit, "Grant a sample of them")
    modules = frozenset(type(value).__module__ for value in values.values())
    refuse_old(modules)
    inputs, carried, sampled, spark = {}, {}, {}, dict[str, str]()
    databases, names = {}, set[str]()
    places = typed_paths(facts, root) if values else {}
    for name, value in values.items():
        with _explaining(name, value, limit, sample), granted(places):
            part, rows = sample_of(value, sample, room) if sample else (value, 0)
            packed = kind_of(part).pack(part, room)
        _refuse_passwords(name, packed)
        inputs[name] = Blob.of(packed.chunks)
        room -= packed.size
        spark |= packed.spark
        names.update(*(names_in(code.__code__) for code in packed.own if isinstance(code, FunctionType)))
        if packed.carried:
            carried[name] = packed.carried
        if packed.databases:
            databases[name] = packed.databases
            modules |= {
                f"sqlalchemy.dialects.{source.dialect}"
                for source in packed.databases
                if source.kind != "psycopg"
            }
        if rows:
            sampled[name] = rows
    blob = Blob(sum(size for _, size in sizes), partial(_read, root, sizes)) if sizes else None
    times = {path: (stat.st_atime_ns, stat.st_mtime_ns) for path, stat in facts.items()}
    uploads = Uploads(inputs, carried, sizes, blob, modules, times, (), sample, sampled, spark, databases)
    return replace(uploads, names=frozenset(names), fonts=tuple(map(_font, font_files())))


def _font(path: Path) -> Blob:
    stat = path.stat()
    key = f"{FONT_KEY}{fingerprint([repr((path, stat.st_size, stat.st_mtime_ns)).encode()])}{path.suffix}"
    return Blob(stat.st_size, partial(_read, Path(), [(str(path), stat.st_size)]), key, is_reusable=True)


def _refuse_passwords(name: str, packed: Packed) -> None:
    """An object may keep its address beside its engine. A password that is a word counts only in a URL."""
    for password in {password for source in packed.databases for password in source.passwords}:
        is_word = password.isalpha() or len(password) < 8
        forms = [f":{password}@" if is_word else password, f":{quote(password, safe='')}@"]
        if any(form.encode() in bytes(chunk) for chunk in packed.chunks for form in forms):
            raise AgentError(
                f"`{name}` holds its database's password, which must not enter the sandbox. "
                "Name the engine itself, or a function that uses only the engine."
            )


@contextmanager
def _explaining(name: str, value: object, limit: int, sample: int | None) -> Iterator[None]:
    try:
        yield
    except TooLarge:
        advice = "Pass less"
        if is_table(value) or isinstance(value, dict | list | tuple):
            advice = "Lower `--sample`" if sample else "Add `--sample N` to work on N rows of each table"
        raise _too_large(f"With `{name}`, the inputs are", limit, advice) from None
    except QueryFailed as error:
        cause = " ".join(str(error).split())[:300]
        raise AgentError(f"`{name}` cannot be read, since its own query fails: {cause}") from None
    except Unsupported as error:
        raise AgentError(f"`{name}` cannot be copied into the sandbox: {error}.") from None
    except Exception as error:
        raise AgentError(
            f"`{name}` ({type(value).__name__}) cannot be copied into the sandbox: {str(error)[:200]}\n"
            "Sessions, cursors and open files stay here. Fetch the data into a table and name that, "
            "or name a SQLAlchemy engine."
        ) from None


def _too_large(subject: str, limit: int, advice: str) -> AgentError:
    return AgentError(f"{subject} over the limit of {size_text(limit)}. {advice}, or raise `max_input`.")


def _read(root: Path, sizes: list[tuple[str, int]]) -> Iterator[bytes]:
    for path, left in sizes:
        try:
            with open_keeping_locks(root / path) as file:
                while left:
                    if not (chunk := file.read(min(left, 2**20))):
                        raise OSError("it changed during the run")
                    left -= len(chunk)
                    yield chunk
        except OSError as error:
            raise AgentError(
                f"Cannot read {path}: {error}. Run the cell again when it is readable."
            ) from None
