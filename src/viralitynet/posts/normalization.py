"""Convert a table with any source's columns to the schema of posts."""

from collections.abc import Collection
from itertools import chain

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import PADDING, cast_to_string, strip_cells
from viralitynet.io.columns import LINE_COLUMN, normalize_column_name
from viralitynet.io.frames import table_to_frame
from viralitynet.io.numbers import parse_numbers
from viralitynet.io.timestamps import infer_date_order
from viralitynet.platforms.communities import normalize_community
from viralitynet.platforms.registry import PLATFORMS
from viralitynet.posts.columns import EXPERIMENT_ALIASES, ColumnMapping, build_post_selector, map_columns
from viralitynet.posts.options import Reading
from viralitynet.posts.origins import fill_missing_ids, find_communities, find_platforms, refine_mapping
from viralitynet.posts.schema import SCHEMA
from viralitynet.posts.status import compute_status, extract_metadata
from viralitynet.posts.text import clean_fields
from viralitynet.posts.user_columns import UserColumnReader, list_user_columns
from viralitynet.posts.values import (
    MAX_LOOP_ROWS,
    ROW_COLUMN,
    ValueParser,
    join_time_of_day,
    map_distinct,
    repeat_value,
)

_COUNT_FIELDS = ("num_comments", "subreddit_subscribers", "early_score", "early_comments")
_SINGLE_COLUMN_FIELDS = (
    *("id", "title", "selftext", "subreddit", "author", "url", "permalink", "platform"),
    *("created_utc", "score", "early_minutes", *_COUNT_FIELDS),
)
_NON_NULL_FIELDS = (
    *("title", "selftext", "subreddit"),
    *("removed", "is_comment", "simulated", "stickied", "removed_later"),
)
_EMPTY_POST = {
    name: pl.Series(name, ["" if name in ("title", "selftext") else None], dtype)
    for name, dtype in SCHEMA.items()
}
_DECIMAL_SCHEMA = pl.Schema({**SCHEMA, "score": pl.Float64()})


def is_normalized(table: pl.DataFrame) -> bool:
    if table.schema not in (SCHEMA, _DECIMAL_SCHEMA) or any(
        table[name].has_nulls() for name in _NON_NULL_FIELDS
    ):
        return False
    titles, communities = table["title"], table["subreddit"]
    if table.height <= MAX_LOOP_ROWS:
        are_stripped = all(title == title.strip(PADDING) for title in titles.to_list())
    else:
        are_stripped = strip_cells(titles).equals(titles)
    return are_stripped and map_distinct(communities, normalize_community, pl.String()).equals(communities)


def list_unused_columns(table: pl.DataFrame, reading: Reading | None = None) -> list[str]:
    """Return the columns of a source table that fill no field and are no feature, label or operand.

    The table's first rows suffice.
    """
    reading = reading or Reading()
    normalizer = PostNormalizer(reading)
    batch = table_to_frame(table, normalizer.selector)
    assert batch is not None
    mapping = normalizer.map_batch(batch)
    names = [*chain(*mapping.names.values()), *list_user_columns(reading)]
    if mapping.is_normalized:
        names += SCHEMA.names()
    used = set(map(normalize_column_name, chain(names, (name.partition(".")[0] for name in names))))
    # A lower-priority alias counts as used only where the field combines its columns.
    for field in _SINGLE_COLUMN_FIELDS:
        unused = set(mapping.names.get(field, [])[1:]) - {"time", *mapping.names.get("permalink", ())}
        used -= set(map(normalize_column_name, unused)) - set(
            map(normalize_column_name, list_user_columns(reading))
        )
    return [name for name in table.columns if normalize_column_name(name) not in used]


class PostNormalizer:
    """Normalize consecutive batches of one table, and collect the values that could not be parsed.

    With `are_records`, the rows come from a program one by one: each may use its own alias for a field,
    and an invalid time raises.
    """

    def __init__(self, reading: Reading, *, are_records: bool = False) -> None:
        for field in sorted(reading.columns.keys() & EXPERIMENT_ALIASES.keys()):
            raise InputError(
                "unknown_field",
                t"A post has no field {field!r}. To learn from A/B tests, set `preset` to headlines.",
            )
        self.reading, self.are_records = reading, are_records
        self.selector = build_post_selector(reading.columns, list_user_columns(reading))
        self._parser = ValueParser(reading.date_order, reading.timezone, strict_times=are_records)
        self._user_columns = UserColumnReader(reading, self._parser)
        self._mappings: dict[tuple[str, ...], ColumnMapping] = {}

    def update_date_order(self, batch: pl.DataFrame) -> None:
        for name in self.map_batch(batch).names.get("created_utc", [])[:1]:
            self._parser.date_order = self._parser.date_order or infer_date_order(batch[name])

    def get_warnings(self) -> list[str]:
        notes = {
            f"There is no title column, so the text in {mapping.names['title'][0]!r} is used as the title."
            for mapping in self._mappings.values()
            if mapping.is_title_from_text and mapping.platform is None
        }
        return [*sorted(notes), *self._parser.get_warnings()]

    def map_batch(self, batch: pl.DataFrame) -> ColumnMapping:
        """The first batch with given columns decides for all later ones, so that a file is read one way."""
        columns = tuple(batch.columns)
        if columns not in self._mappings or batch.is_empty():
            mapping = map_columns(self.selector, columns, self.reading.label)
            if batch.is_empty():
                return mapping
            self._mappings[columns] = refine_mapping(mapping, batch, are_records=self.are_records)
        return self._mappings[columns]

    def normalize(self, batch: pl.DataFrame) -> pl.DataFrame:
        self._check_columns(batch.columns)
        row_count = batch.height
        if "_meta" in batch.columns:
            batch = batch.with_columns(extract_metadata(batch["_meta"]))
        mapping = self.map_batch(batch)
        fields = {
            field: self._get_values(field, mapping.names[field], batch)
            for field in _SINGLE_COLUMN_FIELDS
            if field in mapping.names
        }
        fields["subreddit"] = find_communities(fields, mapping, row_count)
        if self.reading.subreddits:
            mask = fields["subreddit"].is_in(list(map(normalize_community, self.reading.subreddits)))
            batch = batch.with_columns(self._parser.get_row_numbers(batch).alias(ROW_COLUMN)).filter(mask)
            fields = {name: values.filter(mask) for name, values in fields.items()}

        fields |= self._parse_numeric_fields(fields, mapping, batch)
        user_columns = self._user_columns.read(batch, fields, is_normalized=mapping.is_normalized)
        fields["platform"] = find_platforms(fields, mapping)
        fields = _clean_text_fields(fields, mapping, batch)
        fields |= compute_status(fields, batch, mapping.names, self._parser) | user_columns
        posts = pl.DataFrame([values.alias(name) for name, values in fields.items()])
        self._parser.row_count += row_count
        if self.reading.since is not None:
            posts = posts.filter(pl.col("created_utc") >= self.reading.since)
        if self.reading.until is not None:
            posts = posts.filter(pl.col("created_utc") < self.reading.until)
        return posts

    def _check_columns(self, columns: Collection[str]) -> None:
        for field, column in sorted(self.selector.overrides.items(), key=lambda item: item[0] != "title"):
            if not self.selector.find_columns(field, columns):
                raise InputError(
                    "missing_title_column" if field == "title" else "missing_column",
                    t"No column is called {column!r}, as `columns` {field}={column} says. Check the name.",
                )
        if not any(map(self.selector.is_key, columns)):
            columns = [name for name in columns if name != LINE_COLUMN]
            raise InputError(
                "missing_title_column",
                t"There is no column 'title' (found: {', '.join(columns) or 'none'}). Put a header "
                t"with the word title in the first row, or name the column with `columns` title=NAME.",
                columns=columns,
            )

    def _get_values(self, field: str, names: list[str], batch: pl.DataFrame) -> pl.Series:
        values = batch[names[0]]
        # A missing score stays missing, whatever 'ups' says.
        if self.are_records and field != "score" and len(names) > 1 and values.has_nulls():
            return pl.select(pl.coalesce(cast_to_string(batch[name]) for name in names)).to_series()
        return values

    def _parse_numeric_fields(
        self, fields: dict[str, pl.Series], mapping: ColumnMapping, batch: pl.DataFrame
    ) -> dict[str, pl.Series]:
        parser, parsed = self._parser, {}
        # The time comes first, so that no value is counted twice when an ambiguous date causes a retry.
        if "created_utc" in fields:
            parsed["created_utc"] = parser.parse_times(join_time_of_day(fields["created_utc"], batch), batch)
        if times := [
            parser.parse_times(batch[name], batch) for name in mapping.names.get("retrieved_on", ())
        ]:
            parsed["retrieved_on"] = pl.select(pl.coalesce(times)).to_series() if times[1:] else times[0]
        if "score" in fields:
            parsed["score"] = parser.parse_scores(fields["score"], batch)
        if "early_minutes" in fields:
            parsed["early_minutes"] = parse_numbers(fields["early_minutes"])
        return parsed | {
            name: parser.parse_counts(fields[name], batch) for name in _COUNT_FIELDS if name in fields
        }


def _clean_text_fields(
    fields: dict[str, pl.Series], mapping: ColumnMapping, batch: pl.DataFrame
) -> dict[str, pl.Series]:
    """Return every field of the schema, in its order."""
    # A cached download may combine normalized rows with rows from before the marker column existed.
    is_decoded = (
        batch["removed_later"].is_not_null()
        if mapping.is_normalized
        else repeat_value(False, pl.Boolean(), batch.height)
    )
    cleaned = clean_fields(fields, fields["platform"], is_decoded)
    fields = (
        {name: values.new_from_index(0, batch.height) for name, values in _EMPTY_POST.items()}
        | fields
        | cleaned
    )
    fields["id"] = fill_missing_ids(fields["id"], fields["permalink"])
    if "selftext" in cleaned and fields["platform"].count():
        names = {name for name, platform in PLATFORMS.items() if not platform.has_titles}
        has_text_only = map_distinct(fields["platform"], names.__contains__, pl.Boolean())
        if has_text_only.any():
            has_text_only &= fields["title"] == ""
            fields["title"] = fields["selftext"].zip_with(has_text_only, fields["title"])
            fields["selftext"] = fields["selftext"].set(has_text_only, "")
    return fields
