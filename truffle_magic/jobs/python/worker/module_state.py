"""The few things inside modules that change what a cell computes or shows, though it names none."""

import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple


class _State(NamedTuple):
    get: Callable[[Any], object]
    put: Callable[[Any, Any], object]


def _put_filters(warnings: Any, filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters[:] = filters


_STATES = {
    "random": _State(lambda m: m.getstate(), lambda m, state: m.setstate(state)),
    "numpy": _State(lambda m: m.random.get_state(), lambda m, state: m.random.set_state(state)),
    "sklearn": _State(lambda m: m.get_config(), lambda m, state: m.set_config(**state)),
    "matplotlib": _State(
        lambda m: {key: m.rcParams[key] for key in m.rcParams if key != "backend"},
        lambda m, state: m.rcParams.update(state),
    ),
    "logging": _State(
        lambda m: m.root.level if m.root.handlers else None,
        lambda m, level: level is None or m.basicConfig(level=level),
    ),
    "warnings": _State(
        lambda m: [each for each in m.filters if each[2].__module__ == "builtins"], _put_filters
    ),
}
GENERATORS = ("random", "numpy")
SETTINGS = tuple(name for name in _STATES if name not in GENERATORS)


def capture(names: Iterable[str]) -> dict[str, str]:
    """Of those that are imported. As text, so that reading it imports nothing."""
    states = {}
    for name in names:
        with suppress(Exception):
            states[name] = pickle.dumps(_STATES[name].get(sys.modules[name])).hex()
    return states


def restore(states: Mapping[str, str]) -> None:
    """To those that are imported."""
    for name, state in states.items():
        with suppress(Exception):  # Another version may lack a setting.
            _STATES[name].put(sys.modules[name], pickle.loads(bytes.fromhex(state)))
