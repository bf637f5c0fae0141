"""Marks what `scripts/test` leaves to `scripts/test full`, where a test does not say so itself."""

from collections import defaultdict

# The fixtures that repeat a test, with their values. Only version 7 has a button of its own.
AXES = {"any_kernel": [7, 6], "press": ["widget", "interrupt"]}


def mark_repeats(items):
    """Leave each kind of a test, each kernel version and each way to press in the quick run.

    A test's kinds are the values of its own parameters. The rest of the product gets `full`.
    """
    tests = defaultdict(lambda: defaultdict(list))
    for item in items:
        if _axes(item) and not item.get_closest_marker("full"):
            kind = tuple(id(v) for name, v in item.callspec.params.items() if name not in AXES)
            tests[item.parent, item.originalname][kind].append(item)
    for kinds in tests.values():
        rows = list(kinds.values())
        # One kind alone takes two turns, so that it meets both values of each axis.
        kept = [_pick(rows[turn % len(rows)], turn) for turn in range(max(len(rows), 2))]
        for row in rows:
            for item in row:
                if item not in kept:
                    item.add_marker("full")


def mark_soaks(items):
    """A file that reads `FULL` and marks no test as its soak is run again whole."""
    files = defaultdict(list)
    for item in items:
        files[getattr(item, "module", None)].append(item)
    for module, tests in files.items():
        if hasattr(module, "FULL") and not any(test.get_closest_marker("soak") for test in tests):
            for test in tests:
                test.add_marker("soak")


def _axes(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return {name: value for name, value in params.items() if name in AXES}


def _pick(row, turn):
    def matches(item):
        return sum(value == AXES[name][turn % 2] for name, value in _axes(item).items())

    return max(row, key=matches)
