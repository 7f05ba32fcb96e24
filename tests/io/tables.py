"""Helpers for the tests of the readers."""

from contextlib import contextmanager

import polars as pl
import pytest

from viralitynet.errors import InputError
from viralitynet.io.columns import LINE_COLUMN, ColumnSelector
from viralitynet.io.read import iter_table_batches


def read_table(path, columns=("title",), *, keep_lines=False, **options):
    selector = ColumnSelector({name: [name] for name in columns}, columns[:1])
    table = pl.concat(
        [pl.DataFrame(), *iter_table_batches(path, selector, **options)], how="diagonal_relaxed"
    )
    return table if keep_lines else table.drop(LINE_COLUMN, strict=False)


@contextmanager
def assert_input_error(code, match=None):
    with pytest.raises(InputError, match=match) as raised:
        yield
    assert raised.value.code == code
