"""Whether a chain of checks goes on, read from the bytecode that follows the current call.

A chain has no closing call, so its last link must raise for all of them. A link stays quiet only when
the caller is about to call another check on its result. Any code not recognised here counts as the end
of the chain, which can shorten a report but never hides a failure.

Nothing plainer can tell: Python swallows an exception in `__del__`, there is no source under `exec` or `-c`,
and raising at the first failure would drop the rest. Bytecode changes with each Python, so
tests/checks/test_chain.py runs this file on every one that we support.
"""

import dis
import sys
from collections.abc import Collection, Iterator
from itertools import chain, dropwhile
from types import FrameType
from typing import NamedTuple

# Where a call's result lands, counted from its function, which sat above an empty slot until Python 3.13.
_DEPTH_AFTER_CALL = 0 if sys.version_info >= (3, 13) else -1


class _Instruction(NamedTuple):
    action: str  # "store" or "load" a variable, get a "method" or "attribute", "call", "jump", or an opname
    name: str
    effect: int  # on the depth of the stack


def continues(caller: FrameType, checks: Collection[str]) -> bool:
    """Whether `caller` next calls one of the methods `checks` on the result of the call it is in."""
    steps = _steps_ahead(caller)
    step = next(steps)
    if _is_parked(step):
        if next(steps)[:2] != ("load", step.name):
            return False
        step = next(steps)
    if step.name not in checks:
        return False
    return step.action == "method" or (step.action == "attribute" and _is_called(steps))


def _is_parked(step: _Instruction) -> bool:
    # pytest rewrites an assert so that each part of the expression goes through a variable.
    return step.action == "store" and step.name.startswith("@py_assert")


def _is_called(steps: Iterator[_Instruction]) -> bool:
    """Whether the value on top of the stack is consumed as the function of a call."""
    first = next(steps)
    if not _is_parked(first):
        steps = chain([first], steps)
    elif not any(later[:2] == ("load", first.name) for later in steps):
        return False
    # A second variable is not followed: pytest uses one for `and` and `or`, which may replace the value.
    depth = 0
    for step in steps:
        if depth == 0 and step.action == "method":  # takes the value's slot, though the stack grows
            return False
        depth += step.effect
        if step.action == "jump" or depth < 0 or (depth == 0 and step.action != "PRECALL"):
            return step.action == "call" and depth == _DEPTH_AFTER_CALL
    return False


def _steps_ahead(frame: FrameType) -> Iterator[_Instruction]:
    for op in dropwhile(lambda op: op.offset <= frame.f_lasti, dis.get_instructions(frame.f_code)):
        effect = dis.stack_effect(op.opcode, op.arg)
        if op.opname in ("EXTENDED_ARG", "NOP"):
            continue
        if op.opname.count("_FAST") == 2:  # Python 3.13 fuses two steps on variables into one
            for action, name in zip(op.opname.split("_FAST")[:2], op.argval, strict=True):
                yield _Instruction("store", name, -1) if "STORE" in action else _Instruction("load", name, 1)
        elif op.opname in ("STORE_FAST", "STORE_NAME"):
            yield _Instruction("store", op.argval, effect)
        elif op.opname in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK", "LOAD_NAME"):
            yield _Instruction("load", op.argval, effect)
        elif op.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield _Instruction("method" if effect == 1 else "attribute", op.argval, effect)
        elif op.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            yield _Instruction("call", "", effect)
        else:
            yield _Instruction("jump" if op.opcode in dis.hasjrel else op.opname, "", effect)
