"""Names and short literals for any object, found without running any code of its class."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TypeVar

from truffle_magic.core.text import clip

T = TypeVar("T")

_ITEMS = 10
_INT_BITS = 256
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "frozenset": "{}", "dict": "{}"}
_CONTAINERS = dict.fromkeys(f"builtins.{name}" for name in _BRACKETS)
_NUMPY_SCALARS = dict.fromkeys(
    f"numpy.{name}" for name in ("number", "bool", "bool_", "datetime64", "character")
)
_PRINTS_SAFELY = {
    "builtins": ("NoneType", "bool", "float", "complex"),
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "pandas": ("NAType", "NaTType", "Timestamp", "Timedelta", "Period", "Interval"),
    "pathlib": ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"),
    "uuid": ("UUID",),
}


def _package(cls: type) -> str:
    return str(cls.__module__ or "").partition(".")[0]


def class_name(cls: type) -> str:
    """Such as ``pandas.DataFrame``. A built-in or one of the notebook's own has no prefix."""
    package, name = _package(cls), cls.__name__
    return name if package in ("", "builtins", "__main__") else f"{package}.{name}"


def known_base(value: object, table: Mapping[str, T]) -> tuple[type, T] | None:
    """The nearest class of `value` that `table` has as ``package.Name``, with its entry."""
    for cls in type(value).__mro__:
        if (key := f"{_package(cls)}.{cls.__name__}") in table:
            return cls, table[key]
    return None


def listing(items: Iterable[str], total: int, width: int) -> str:
    """As many of `items` as fit in about `width` characters, and a count of the rest."""
    shown: list[str] = []
    for item in items:
        width -= len(item) + 2
        if shown and width < 0:
            break
        shown.append(item)
    rest = [f"… {total - len(shown):,} more"] if total > len(shown) else []
    return ", ".join(shown + rest)


def literal(value: Any, width: int, depth: int = 3) -> str:
    """Like `repr` in about `width` characters. What is not plain data shows as ``<its type>``."""
    text = scalar(value, width)
    if text is None and (found := known_base(value, _CONTAINERS)):
        text = _container(value, found[0], width, depth)
    return text or f"<{class_name(type(value))}>"


def scalar(value: Any, width: int) -> str | None:
    cls = type(value)
    if cls is str or cls is bytes:
        return repr(value[:width]) + ("…" if len(value) > width else "")
    if cls is int:
        return str(value) if value.bit_length() <= _INT_BITS else None
    package = _package(cls)
    is_number = package == "numpy" and known_base(value, _NUMPY_SCALARS)
    if is_number or cls.__name__ in _PRINTS_SAFELY.get(package, ()):
        return clip(str(value), width)
    return None


def _container(value: Any, base: Any, width: int, depth: int) -> str:
    """Through the methods of `base`, which a subclass cannot have replaced."""
    total, brackets = base.__len__(value), _BRACKETS[base.__name__]
    opening, closing = brackets[0], brackets[1]
    if not total:
        return f"{base.__name__}()" if "set" in base.__name__ else brackets
    if depth == 0:
        return f"{opening}…{closing}"

    def show(item: object) -> str:
        return literal(item, max(width // min(total, 3), 20), depth - 1)

    count = max(_ITEMS, width // 40)
    if base is dict:
        items = (f"{show(k)}: {show(v)}" for k, v in list(islice(dict.items(value), count)))
    else:
        items = (show(item) for item in list(islice(base.__iter__(value), count)))
    return opening + listing(items, total, width) + closing
