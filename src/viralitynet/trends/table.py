"""The trend table: a weight of public attention for each term and UTC day."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float64Array, IndexArray
from viralitynet.errors import InputError
from viralitynet.io.timestamps import DateOrder
from viralitynet.io.write import write_table
from viralitynet.posts.read import normalize_posts
from viralitynet.trends.columns import normalize_trends, normalize_views
from viralitynet.trends.mentions import find_surges
from viralitynet.trends.read import read_trend_inputs
from viralitynet.trends.spikes import SPIKE_RULE, find_spikes

MAX_SAME_UNIT_RATIO = 5.0  # weights within this factor are assumed to have the same unit


class SourceRows(NamedTuple):
    """One source's rows, sorted by day."""

    day: IndexArray
    term: IndexArray  # index into the sorted vocabulary
    weight: Float64Array
    occurrence_count: IndexArray  # days with this term, up to and including `day`
    unique_days: IndexArray
    is_retracted: BoolArray


class Trends:
    """`table` has `date`, `term` and `weight` (in its source's unit).

    Its optional columns are `source`, `simulated` and `retracted`. A retracted row was automated traffic,
    which is known only once the day after it has ended.
    """

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = normalize_trends(table)

    @classmethod
    def read(
        cls,
        *paths: Path | str,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        top_list: bool = False,
    ) -> Trends:
        """Read trend tables, daily views, pageview dumps and Google Trends files.

        Args:
            paths: Files or directories.
            columns: Maps date, article, views, term or weight to the column name in the files.
            date_order: "dmy" or "mdy", for ambiguous dates.
            top_list: Whether the views cover only each day's most viewed articles.

        Returns:
            The combined trends, with at least one row.
        """
        trends, _ = read_trends_and_views(paths, columns, date_order, top_list)
        if not trends:
            files = ", ".join(map(str, paths))
            raise InputError("no_trends", t"There are no trends in {files}. {SPIKE_RULE}")
        return trends

    @classmethod
    def from_views(cls, views: pl.DataFrame) -> Trends:
        """Find the spikes in daily views.

        Args:
            views: A table of `date`, `article` and `views`.

        Returns:
            One row per spike.
        """
        views = normalize_views(views)
        return cls(find_spikes(views).with_columns(simulated="simulated" in views.columns))

    @classmethod
    def from_posts(cls, posts: Any) -> Trends:
        """Find the names and sites that surged among the posts themselves.

        Args:
            posts: Posts with titles and times, in any form that `Predictor.fit` takes. Scores are not read.

        Returns:
            One row per surge, under the source "posts". A day's rows depend on no later day.
        """
        return cls(find_surges(normalize_posts(posts)))

    @classmethod
    def combine(cls, views: pl.DataFrame | None, *tables: pl.DataFrame) -> Trends:
        """Merge the spikes in `views` with trend tables, as `extend` does."""
        spikes = [] if views is None else [cls.from_views(views)]
        return reduce(cls.extend, [*spikes, *map(cls, tables)])

    def write(self, path: Path | str) -> None:
        write_table(self.table, path)

    def extend(self, newer: Trends) -> Trends:
        """Add days to a known source, or add a source.

        Args:
            newer: Trends whose weights replace those of the same source, day and term.

        Returns:
            The merged trends.
        """
        sources = self._partition_by_source()
        unmatched = dict(sources)
        for name, rows in newer._partition_by_source().items():
            if (match := _match_source(name, rows, unmatched)) is not None:
                old_rows = unmatched.pop(match).join(rows, ["date", "term"], "anti")
                rows = pl.concat([old_rows, rows], how="diagonal")
                del sources[match]
                name = match if _is_unnamed(name) else name
            elif _is_unnamed(name):
                name = next(f"#{number}" for number in count(1) if f"#{number}" not in sources)
            sources[name] = rows
        if not sources:
            return self
        tables = [rows.with_columns(source=pl.lit(name)) for name, rows in sources.items()]
        table = pl.concat(tables, how="diagonal")
        return Trends(table.drop("source") if list(sources) == ["#1"] else table)

    def __len__(self) -> int:
        return self.table.height

    @cached_property
    def days(self) -> IndexArray:
        """The sorted epoch days that have a term."""
        return self.table["date"].cast(pl.Int64).unique().sort().to_numpy()

    @property
    def first_day(self) -> int:
        return self._get_day(0)

    @property
    def last_day(self) -> int:
        return self._get_day(-1)

    @property
    def simulated(self) -> bool:
        return "simulated" in self.table.columns

    @property
    def confirmed_table(self) -> pl.DataFrame:
        """The rows that were not retracted. This uses hindsight, so it is for summaries, not for models."""
        return self.table.filter(~_get_retracted(self.table))

    @cached_property
    def arrays(self) -> tuple[list[str], list[SourceRows]]:
        """The sorted vocabulary and each source's rows, oldest source first."""
        vocabulary = self.table["term"].unique().sort()
        sources = []
        for rows in self._partition_by_source().values():
            day, term = rows["date"].cast(pl.Int64), rows["term"].cast(pl.Enum(vocabulary)).to_physical()
            occurrence_count = term.to_frame().select(pl.int_range(1, pl.len() + 1).over("term")).to_series()
            columns = day, term.cast(pl.Int64), rows["weight"], occurrence_count, day.unique().sort()
            sources.append(SourceRows(*(column.to_numpy() for column in (*columns, _get_retracted(rows)))))
        return vocabulary.to_list(), sources

    def _get_day(self, index: int) -> int:
        if not self:
            raise InputError("no_trends", t"The trend table is empty. Omit it, or use more days of views.")
        return int(self.days[index])

    def _partition_by_source(self) -> dict[str, pl.DataFrame]:
        if "source" not in self.table.columns:
            return {"#1": self.table} if self else {}
        partitions = self.table.partition_by("source", as_dict=True, include_key=False)
        return {str(name): rows for (name,), rows in partitions.items()}


def read_trends_and_views(
    paths: Sequence[Path | str],
    columns: Mapping[str, str] | None,
    date_order: DateOrder | None,
    top_list: bool,
) -> tuple[Trends, pl.DataFrame | None]:
    inputs = read_trend_inputs(*paths, columns=columns, date_order=date_order)
    views = inputs.views.with_columns(rank=1) if top_list and inputs.views is not None else inputs.views
    return Trends.combine(views, *inputs.tables), views


def _get_retracted(table: pl.DataFrame) -> pl.Series:
    return table.get_column("retracted", default=pl.repeat(False, len(table), eager=True))


def _is_unnamed(source: str) -> bool:
    """Sources without a name are numbered #1, #2 and so on."""
    return source.startswith("#")


def _match_source(name: str, rows: pl.DataFrame, sources: dict[str, pl.DataFrame]) -> str | None:
    """Find the source that `rows` continue: by name or, if either is unnamed, by similar weights."""
    if name in sources and not _is_unnamed(name):
        return name
    candidates = (other for other in sources if _is_unnamed(name) or _is_unnamed(other))
    return next((other for other in candidates if _is_similar(sources[other], rows)), None)


def _is_similar(old: pl.DataFrame, new: pl.DataFrame) -> bool:
    """Whether most weights agree on the shared days or, without shared days, the medians do."""
    low, high = 1 / MAX_SAME_UNIT_RATIO, MAX_SAME_UNIT_RATIO
    shared_count = min(old.join(new, "date", "semi").height, new.join(old, "date", "semi").height)
    if not shared_count:
        return low <= float(np.median(old["weight"]) / np.median(new["weight"])) <= high
    pairs = old.join(new, ["date", "term"])
    return (pairs["weight"] / pairs["weight_right"]).is_between(low, high).sum() >= shared_count / 2
