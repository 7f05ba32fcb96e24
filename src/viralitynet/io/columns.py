"""Map a table's column names to fields through aliases."""

import copy
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Self

MAX_COLUMNS = 2_000
MAX_HEADER_ROW = 30
# Readers add this column where the format has lines. It holds each row's first line, counted from 1.
LINE_COLUMN = "__line__"
# With `keep_source`, readers also yield every column unchanged, with this prefix before its name.
SOURCE_PREFIX = "__source__"
# With `keep_source`, readers of CSV files and workbooks add this column, which marks rows of empty cells.
BLANK_COLUMN = "__blank__"
_MAX_REPORTED_COLUMNS = 40

Aliases = Mapping[str, Sequence[str]]  # field -> column names, in order of priority


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Map `Created (UTC)`, `createdUtc` and `created_utc` to the same string."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def build_source_names(header: Sequence[str]) -> list[str]:
    """Prefix each name, and number its repetitions: notes, notes_2. A repeated blank becomes column_2."""
    names: dict[str, None] = {}
    for name in header:
        candidate, number = name, 1
        while candidate in names or (number > 1 and candidate in header):
            number += 1
            candidate = f"{name or 'column'}_{number}"
        names[candidate] = None
    return [SOURCE_PREFIX + name for name in names]


class ColumnSelector:
    """Choose the columns to read, and rename each to the alias that it matches.

    Args:
        aliases: The column names of each field.
        key_fields: A table of the expected kind has at least one of these fields.
        overrides: The user's column name for a field, which replaces its aliases.

    An alias with dots, such as snippet.title, matches a column of that name or else a nested field.
    """

    keep_source = False

    def __init__(
        self, aliases: Aliases, key_fields: Iterable[str], overrides: Mapping[str, str] | None = None
    ) -> None:
        self.overrides = overrides or {}
        reserved = {normalize_column_name(name): name for name in self.overrides.values()}
        self.aliases = {
            field: [reserved[normalize_column_name(self.overrides[field])]]
            if field in self.overrides
            else [name for name in names if normalize_column_name(name) not in reserved]
            for field, names in aliases.items()
        }
        self._names = {normalize_column_name(name): name for name in chain(*self.aliases.values())}
        self._keys = {normalize_column_name(name) for field in key_fields for name in self.aliases[field]}
        self.paths = {name: name.split(".") for name in self._names.values() if "." in name}
        self.key_paths = [path for name, path in self.paths.items() if self.is_key(name)]

    def with_source(self) -> Self:
        """Return a copy for which readers keep every row, and add the columns of SOURCE_PREFIX."""
        selector = copy.copy(self)
        selector.keep_source = True
        return selector

    def __contains__(self, name: str) -> bool:
        return normalize_column_name(name) in self._names

    def is_key(self, name: str) -> bool:
        return normalize_column_name(name) in self._keys

    def find_columns(self, field: str, columns: Collection[str]) -> list[str]:
        """Return those of the renamed `columns` that hold `field`, in order of priority."""
        return [name for name in self.aliases[field] if name in columns]

    def select_nested_fields(self, header: Sequence[str]) -> dict[str, int]:
        """Return each dotted alias that is not itself a column, and the index of its parent column."""
        indices = {normalize_column_name(name): index for index, name in enumerate(header)}
        return {
            name: indices[parent]
            for name, path in self.paths.items()
            if (parent := normalize_column_name(path[0])) in indices
            and normalize_column_name(name) not in indices
        }

    def find_shadowed_column(self, nested_name: str) -> str | None:
        """Return the parent column if it is an alias of the same field, as author is for author.handle."""
        parent = self._names.get(normalize_column_name(self.paths[nested_name][0]))
        is_shadowed = any(parent in names and nested_name in names for names in self.aliases.values())
        return parent if is_shadowed else None

    def select_columns(self, header: Sequence[str], nested_names: Iterable[str] = ()) -> dict[str, int]:
        """Return the new name and the index of each column to keep."""
        # Without a key, the first columns are kept so that the caller's error can list them.
        reported_count = 0 if any(map(self.is_key, chain(header, nested_names))) else _MAX_REPORTED_COLUMNS
        indices: dict[str, int] = {}
        for index, source_name in enumerate(header):
            name = self._names.get(normalize_column_name(source_name))
            if name is None and index < reported_count:
                name = source_name.strip()
            # Of two columns with one alias, an exact match wins, and otherwise the first.
            if name and (name not in indices or source_name == name != header[indices[name]]):
                indices[name] = index
        return indices

    def score_header(self, row: Sequence[str]) -> tuple[bool, int, bool]:
        """Rank a candidate header row: has a key, number of known names, is not blank."""
        names = set(map(normalize_column_name, row))
        return not self._keys.isdisjoint(names), len(names & self._names.keys()), any(names)
