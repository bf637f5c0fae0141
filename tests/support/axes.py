"""Parameters of which the quick run takes one. Each test takes another, so all are met."""

import zlib

import pytest

from tests.support.model.fixtures import MODELS


def one_unless_full(names, values):
    def parametrize(test):
        quick = zlib.crc32(test.__name__.encode()) % len(values)
        rows = [value if isinstance(value, tuple) else (value,) for value in values]
        params = [
            pytest.param(*row, marks=() if n == quick else pytest.mark.full)
            for n, row in enumerate(rows)
        ]
        return pytest.mark.parametrize(names, params)(test)

    return parametrize


on_every_wire = one_unless_full("name", MODELS)
