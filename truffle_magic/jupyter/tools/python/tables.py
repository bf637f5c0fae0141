"""Gives the model the columns that pandas and polars hide. The user's view stays as they set it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

from truffle_magic.core.limits import Limits
from truffle_magic.core.patching import once_imported, wrapped
from truffle_magic.core.result import Result
from truffle_magic.core.text import head
from truffle_magic.stop.owner import Owner, current_owner

_MAX_TABLES = 10
_MAX_NAMES = 1_000
_LINE_CHARS = 120
_TOO_WIDE = "A table is too wide to show whole. Select some of its columns."


class Tables:
    """Those that one call has turned into text with a gap in it."""

    def __init__(self, owner: Owner, limits: Limits) -> None:
        self._owner, self._limits = owner, limits
        self._whole: dict[str, str] = {}

    def widened(self, result: Result) -> Result:
        text, notes = result.text, result.notes
        for cut, whole in self._whole.items():
            wider = text.replace(cut, whole)
            if head(wider, self._limits) == wider:
                text = wider
            elif wider != text and _TOO_WIDE not in notes:
                notes += (_TOO_WIDE,)
        plain = "" if text == result.text else result.text
        return replace(result, text=text, plain=plain, notes=notes)

    def patch(
        self, cls: type, method: str, gap: str, whole: Callable[[Any, str], str]
    ) -> AbstractContextManager[None]:
        def noting(usual: Callable[[Any], str], table: Any) -> str:
            text = usual(table)
            is_due = gap in text and text not in self._whole and len(self._whole) < _MAX_TABLES
            if is_due and current_owner() is self._owner:
                self._whole[text] = text  # First, since `whole` may come back here.
                with suppress(Exception):  # The code must not fail for what only we asked.
                    self._whole[text] = whole(table, text)
            return text

        return wrapped(cls, method, noting)


@contextmanager
def noting_hidden_columns(owner: Owner, limits: Limits) -> Iterator[Tables]:
    tables = Tables(owner, limits)

    @contextmanager
    def in_pandas(pandas: ModuleType) -> Iterator[None]:
        with ExitStack() as undo:
            for cls in (pandas.DataFrame, pandas.Series):
                undo.enter_context(tables.patch(cls, "__repr__", "..", _whole_in_pandas))
            yield

    def in_polars(polars: ModuleType) -> AbstractContextManager[None]:
        return tables.patch(polars.DataFrame, "__str__", "┆ … ┆", _whole_in_polars)

    with once_imported("pandas", in_pandas), once_imported("polars", in_polars):
        yield tables


def _whole_in_pandas(table: Any, text: str) -> str:
    """Rows stay cut, unless they are a wide table's column names, as in ``df.dtypes``."""
    option = sys.modules["pandas"].get_option
    max_rows, max_columns = option("display.max_rows"), option("display.max_columns")
    has_names = len(table) <= _MAX_NAMES and table.index.inferred_type == "string"
    hides_names = has_names and bool(max_rows) and len(table) > max_rows
    if table.ndim == 1:
        return str(table.to_string(name=True, dtype=True)) if hides_names else text
    if not hides_names and (max_columns is None or table.shape[1] <= max_columns):
        return text
    return str(
        table.to_string(
            max_rows=None if hides_names else max_rows,
            min_rows=option("display.min_rows"),
            max_cols=_MAX_NAMES,
            max_colwidth=option("display.max_colwidth"),
            line_width=_LINE_CHARS,
            show_dimensions=True,
        )
    )


def _whole_in_polars(table: Any, text: str) -> str:
    options = {"tbl_cols": _MAX_NAMES, "tbl_width_chars": 60_000, "tbl_formatting": "NOTHING"}
    with sys.modules["polars"].Config(**options):
        return str(table)
