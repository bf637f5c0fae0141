"""The private parts of multiprocessing."""

from multiprocessing.pool import Pool

from truffle_magic.compat.parts import Part

_BATCHES = Part(
    "multiprocessing",
    "_guarded_task_generation",
    "a stop leaves a `map` running on a Pool from an earlier cell",
)


def batch_makers() -> list[str]:
    """The method of Pool that every `map` gives its function to, for a whole chunk at a time.

    Through the public methods we would pay for each item, and a `map` may have millions.
    """
    return [_BATCHES.name] if _BATCHES.of(Pool) else []
