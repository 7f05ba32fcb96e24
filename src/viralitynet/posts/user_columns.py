"""Read the user's own features, label and engagement."""

from collections.abc import Mapping

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.cells import cast_to_string, find_unparsed_indices, parse_strings
from viralitynet.io.columns import normalize_column_name
from viralitynet.io.numbers import parse_numbers
from viralitynet.posts.engagement import evaluate_term, parse_engagement
from viralitynet.posts.options import Reading
from viralitynet.posts.schema import get_feature_column
from viralitynet.posts.values import ValueParser, map_strings, narrow_to_integers, repeat_value

_LABEL_VALUES = dict.fromkeys(("0", "0.0", "false", "no"), False) | dict.fromkeys(
    ("1", "1.0", "true", "yes"), True
)
_COUNT_FIELDS = ("score", "num_comments", "subreddit_subscribers")


def list_user_columns(reading: Reading) -> list[str]:
    """Return every name under which a table may hold a column that `reading` asks for."""
    names = (*reading.features, *reading.get_engagement_columns(), *filter(None, [reading.label]))
    return list(dict.fromkeys((*names, *map(get_feature_column, names))))


def parse_feature(values: pl.Series) -> pl.Series:
    """Return Float64, Boolean or String, or the Null type if every value is missing.

    A value has the same text whichever type its batch gets, so batches of different types combine as text.
    """
    if values.dtype == pl.Boolean and values.count():
        return values
    if values.dtype.is_numeric():
        typed = parse_numbers(values)
    else:
        text = parse_strings(values)
        lowercase = text.str.to_lowercase()
        is_flag = lowercase.is_in(["true", "false"])
        if is_flag.all():
            typed = lowercase == "true"
        else:
            # A leading zero marks a code, and Float64 holds only 15 digits.
            is_code = text.str.contains(r"^(0\d+|\d{16,})$")
            typed = parse_numbers(text)
            if is_code.any() or typed.null_count() > text.null_count():
                numbers = text.cast(pl.Float64, strict=False)
                is_number = (numbers.is_finite() & ~is_code).fill_null(False)
                typed = cast_to_string(numbers).zip_with(is_number, lowercase.zip_with(is_flag, text))
    return typed if typed.count() else repeat_value(None, pl.Null(), len(values))


class UserColumnReader:
    """Read consecutive batches of one table. Only the first must have each column, as JSON omits keys."""

    def __init__(self, reading: Reading, parser: ValueParser) -> None:
        self.reading, self.parser = reading, parser
        self._present_columns: set[str] = set()

    def read(
        self, batch: pl.DataFrame, fields: Mapping[str, pl.Series], *, is_normalized: bool
    ) -> dict[str, pl.Series]:
        """Return `label` and `score` where they are redefined, and the columns to append to the schema."""
        columns = {}
        for column in self.reading.features:
            if (values := self._find_column(column, batch)) is None:
                raise InputError(
                    "missing_feature",
                    t"The feature column {column!r} is missing. Check its name in `features`, or "
                    t"add the column; its cells may be empty.",
                )
            columns[get_feature_column(column)] = parse_feature(values)
        stored_labels = batch.get_column("label", default=None) if is_normalized else None
        if stored_labels is not None:
            columns["label"] = _parse_labels(stored_labels)
        if (label := self.reading.label) is not None:
            values = self._find_column(label, batch)
            is_stored = "label" in columns and columns["label"].count() > 0
            if not is_stored or (values is not None and get_feature_column(label) == label):
                columns["label"] = self._read_labels(label, values, batch)
        if self.reading.engagement is not None:
            columns |= self._read_engagement(self.reading.engagement, batch, fields)
        return columns

    def _find_column(self, column: str, batch: pl.DataFrame) -> pl.Series | None:
        names = {normalize_column_name(name): name for name in batch.columns}
        for candidate in map(normalize_column_name, (get_feature_column(column), column)):
            if candidate in names:
                self._present_columns.add(column)
                return batch[names[candidate]].alias(column)
        if column in self._present_columns:
            return repeat_value(None, pl.String(), batch.height).alias(column)
        return None

    def _read_labels(self, column: str, values: pl.Series | None, batch: pl.DataFrame) -> pl.Series:
        if values is None:
            raise InputError(
                "missing_label", t"The label column {column!r} is missing. Check its name in `label`."
            )
        labels = _parse_labels(values)
        if len(indices := find_unparsed_indices(values, labels)):
            example = self.parser.describe_value(values, indices[0], batch)
            raise InputError(
                "invalid_label",
                t"The `label` column {column!r} holds {example}. "
                t"Write each label as 0 or 1, true or false, or yes or no, or leave it empty.",
                value=cast_to_string(values)[indices[0]],
            )
        return labels

    def _read_engagement(
        self, expression: str, batch: pl.DataFrame, fields: Mapping[str, pl.Series]
    ) -> dict[str, pl.Series]:
        engagement, operands = parse_engagement(expression), {}
        for column in engagement.columns:
            if (
                column in _COUNT_FIELDS
                and column in fields
                and get_feature_column(column) not in batch.columns
            ):
                operands[column] = fields[column]
            elif (values := self._find_column(column, batch)) is not None:
                operands[column] = self.parser.parse_scores(values, batch)
            else:
                raise InputError(
                    "missing_column",
                    t"There is no column {column!r}, which `engagement` uses in {expression!r}. "
                    t"Check the name.",
                )
        term = evaluate_term(
            engagement.term,
            lambda item: pl.lit(operands[item].cast(pl.Float64) if isinstance(item, str) else item),
        )
        # The operands are kept, so that a second normalization gives the same score.
        columns = {get_feature_column(column): values for column, values in operands.items()}
        return columns | {"score": narrow_to_integers(parse_numbers(pl.select(term).to_series()))}


def _parse_labels(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Boolean:
        return values
    return map_strings(values, lambda text: _LABEL_VALUES.get(text.lower()), pl.Boolean())
