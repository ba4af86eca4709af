"""The job that holds the objects behind stand-ins, and the calls that it answers."""

import pickle
from dataclasses import dataclass, field

from agentnb.protocol.job import JobInputs, Report
from agentnb.protocol.run_code import RunCode
from agentnb.values.codec import encoding

SAVE = "<save>"  # the operation that does nothing but save the objects of each key that is involved


@dataclass(frozen=True)
class Serve:
    """Answer calls until the caller has gone. Generated code runs there, so no reply is trusted."""

    given: JobInputs
    limit: int  # bytes for the pickle of one step's objects
    for_tests: bool = False  # its caller is a judge, which lays the files and keeps nothing
    report_type = Report

    @property
    def keys(self) -> list[str]:
        return self.given.keys


@dataclass(frozen=True)
class Call:
    key: str  # of the snapshot whose objects are meant
    handle: int
    operation: str  # the name of a method, or one of those in standins/guest/holder.py
    arguments: bytes  # packed: a tuple and a dict
    load: dict[str, bytes]  # key → sealed objects that the holder lacks
    drop: list[str]  # keys that nothing refers to any more
    released: list[int]  # the same, for handles
    code: RunCode | None = None  # in place of an operation: run this, for the outputs that it names
    step: str = ""  # the key that the object's step began with
    involved: list[str] = field(default_factory=list)  # keys whose objects the call can change
    join: list[str] = field(default_factory=list)  # of those, the ones that become a part of `key`
    generators: dict[str, bytes] = field(default_factory=dict)  # the notebook's global ones
    unmoved: list[str] = field(default_factory=list)  # of those, the ones that are as when the step ran

    def dumps(self) -> bytes:
        return pickle.dumps(self)


@dataclass(frozen=True)
class Reply:
    outcome: str  # "value", "method", "argument", "not implemented", "raised" or "too large"
    value: bytes = b""  # encoded: the result, an argument's position, or the parts of an exception
    stdout: str = ""
    stderr: str = ""
    warnings: list[tuple[tuple[str, ...], str]] = field(default_factory=list)  # lineage and text
    changed: dict[int, bytes] = field(default_factory=dict)  # an argument's position → for tests, its value
    # For each key that was saved: its pickle, if new; whether an object changed; whether anything came in.
    saved: dict[str, tuple[bytes, bool, bool]] = field(default_factory=dict)
    joined: bool = False  # whether the keys of `join` are now a part of the call's
    # What the objects keep of the arguments and the result: a handle for each part, and its path among those.
    shared: list[tuple[int, tuple[int, ...]]] = field(default_factory=list)
    unshared: list[int] = field(default_factory=list)  # such handles, whose values they have let go of
    altered: list[tuple[int, str]] = field(default_factory=list)  # or have changed; with a variable's name
    kept: list[int] = field(default_factory=list)  # the stand-ins among the arguments that they keep
    generators: dict[str, bytes] = field(default_factory=dict)  # the global ones that the call moved
    files: list[str] = field(default_factory=list)  # that the call wrote
    images: list[str] = field(default_factory=list)  # that it drew
    charts: list[tuple[str, str]] = field(default_factory=list)  # the same: kind and spec

    def dumps(self) -> bytes:
        return encoding.encode({name: part for name, part in vars(self).items() if part}, verify=False)

    @classmethod
    def loads(cls, data: memoryview) -> "Reply":
        """Raise ValueError unless each part is of its kind. Whoever reads a part checks what is in it."""
        parts, kinds = encoding.decode(data), vars(cls(""))
        if not isinstance(parts, dict) or any(type(parts[name]) is not type(kinds[name]) for name in parts):
            raise ValueError("a part of the reply has the wrong type")
        return cls(**parts)
