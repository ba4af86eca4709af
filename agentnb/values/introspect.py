"""What can be told of a class or a function with no library imported for it."""

import sys
from types import CodeType


def is_a(value: object, module: str, *names: str) -> bool:
    """Whether its real class is one of these. No value can be of a module that is not loaded."""
    return any(issubclass(type(value), getattr(sys.modules.get(module), name, ())) for name in names)


def package_of(module: object) -> str:
    """`pandas` for `pandas.core.frame`. A class's `__module__` may be anything."""
    return str(module).partition(".")[0]


def codes_in(code: CodeType) -> list[CodeType]:
    """It and the code of all that it defines, the outer first."""
    codes = [code]
    for each in codes:
        codes += (constant for constant in each.co_consts if isinstance(constant, CodeType))
    return codes
