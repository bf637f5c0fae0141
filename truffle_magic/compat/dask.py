"""The private parts of Dask, which is probed once someone else has imported it."""

import sys
from contextlib import suppress

from truffle_magic.compat.parts import Part

_NANNIES = Part("Dask", "_instances", "a stop restarts the workers of a cluster that its turn made")


def cluster_processes() -> set[int]:
    """The workers of the nannies in this process, such as those of a LocalCluster."""
    if (nanny := getattr(sys.modules.get("distributed"), "Nanny", None)) is None:
        return set()
    while True:
        with suppress(RuntimeError):  # The cluster's thread added one meanwhile.
            return {each.pid for each in list(_NANNIES.of(nanny) or ())}
