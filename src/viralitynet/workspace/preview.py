"""List an uploaded file's columns, whatever their names, so that a user can map them to fields."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import override

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string
from viralitynet.io.columns import SOURCE_PREFIX, ColumnSelector, normalize_column_name
from viralitynet.io.frames import table_to_frame
from viralitynet.io.read import iter_table_batches
from viralitynet.io.streams import WarningCallback
from viralitynet.posts.columns import EXPERIMENT_ALIASES
from viralitynet.posts.normalization import PostNormalizer, list_unused_columns
from viralitynet.posts.options import Reading
from viralitynet.workspace.records import UploadPreview

_POST_FIELDS = ("title", "created_utc", "score", "subreddit", "num_comments", "url", "author", "selftext")
_SAMPLE_ROWS, _EXAMPLE_COUNT, _EXAMPLE_LENGTH, _MAX_NESTING = 200, 3, 60, 3


class _AnyHeaderSelector(ColumnSelector):
    """The header is the first row with several filled cells, whatever their text."""

    @override
    def is_key(self, name: str) -> bool:
        return True

    @override
    def select_columns(self, header: Sequence[str], nested_names: Iterable[str] = ()) -> dict[str, int]:
        return {"title": 0}  # A reader needs one column beside those of the source.

    @override
    def score_header(self, row: Sequence[str]) -> tuple[bool, int, bool]:
        return False, 0, sum(bool(cell.strip()) for cell in row) > 1


def iter_source_tables(
    path: Path, sheet: str | None, on_warning: WarningCallback = lambda _: None
) -> Iterator[pl.DataFrame]:
    """Yield the file's own columns in batches. It needs no title column."""
    selector = PostNormalizer(Reading()).selector.with_source()
    for candidate in (selector, _AnyHeaderSelector({}, ()).with_source()):
        for batch in iter_table_batches(path, candidate, sheet=sheet, on_warning=on_warning):
            sources = batch.select(pl.selectors.starts_with(SOURCE_PREFIX))
            if batch.width and not sources.width:  # Of a CSV file without a key, only the header is read.
                break
            yield sources.rename(lambda name: name.removeprefix(SOURCE_PREFIX))
        else:
            return


def build_preview(path: Path, upload_id: str, name: str, sheet: str | None) -> UploadPreview:
    notes: list[str] = []
    sample = next(filter(len, iter_source_tables(path, sheet, notes.append)), pl.DataFrame()).head(
        _SAMPLE_ROWS
    )
    if sample.is_empty():
        raise InputError("empty_file", t"{name} has no rows. Upload a table with a row for each post.")
    examples = {
        column.name: _list_examples(column) for source in sample for column in _flatten_column(source)
    }
    spellings = {normalize_column_name(column): column for column in reversed(examples)}
    post_aliases = _detect_post_aliases(sample)
    post_columns = _match_columns({field: post_aliases.get(field, []) for field in _POST_FIELDS}, spellings)
    experiment_aliases = {**EXPERIMENT_ALIASES, "title": post_aliases.get("title", [])}
    experiment_columns = _match_columns(experiment_aliases, spellings)
    return UploadPreview(
        id=upload_id,
        name=name,
        kind="experiments" if len(experiment_columns) == len(experiment_aliases) else "posts",
        examples=examples,
        detected_columns={"posts": post_columns, "experiments": experiment_columns},
        unused_columns=list_unused_columns(sample),
        notes=[note.replace(str(path), name) for note in notes],
    )


def _detect_post_aliases(sample: pl.DataFrame) -> Mapping[str, Sequence[str]]:
    normalizer = PostNormalizer(Reading())
    batch = table_to_frame(sample, normalizer.selector)
    assert batch is not None
    return normalizer.map_batch(batch).names


def _match_columns(aliases: Mapping[str, Sequence[str]], spellings: dict[str, str]) -> dict[str, str]:
    """Return, for each field, the file's spelling of the first alias that it has."""
    return {
        field: spellings[key]
        for field, names in aliases.items()
        for key in map(normalize_column_name, reversed(names))
        if key in spellings
    }


def _flatten_column(column: pl.Series, depth: int = 0) -> Iterator[pl.Series]:
    """Yield nested fields under dotted names, as `Reading.columns` accepts them."""
    if column.dtype == pl.Struct and depth < _MAX_NESTING:
        for child in column.struct.unnest():
            yield from _flatten_column(child.alias(f"{column.name}.{child.name}"), depth + 1)
    elif column.name.strip():
        yield column


def _list_examples(column: pl.Series) -> list[str]:
    values = dict.fromkeys(value.strip() for value in cast_to_string(column).drop_nulls())
    return [value[:_EXAMPLE_LENGTH] for value in values if value][:_EXAMPLE_COUNT]
