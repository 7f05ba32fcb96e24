"""The Unicode scripts in which titles are written."""

from collections import Counter
from functools import cache

import numpy as np
import polars as pl
import regex

from viralitynet._typing import BoolArray

# The Unicode scripts in wide use. All others count as one script, "Other".
_SCRIPT_NAMES = (
    *("Latin", "Cyrillic", "Greek", "Armenian", "Georgian", "Hebrew", "Arabic", "Ethiopic"),
    *("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam"),
    *("Sinhala", "Thai", "Lao", "Tibetan", "Myanmar", "Khmer", "Han", "Hiragana", "Katakana", "Hangul"),
)
_SCRIPT_PATTERN = regex.compile("|".join(rf"(?P<{name}>\p{{{name}}})" for name in (*_SCRIPT_NAMES, "Common")))
_MIN_LETTER_FRACTION = 1 / 3  # so that one Greek symbol does not make a title Greek
_MIN_TITLE_FRACTION = 0.01
_MAX_SAMPLED_TITLES = 20_000


def list_title_scripts(titles: pl.Series) -> list[str]:
    """Return the Unicode scripts in which at least 1% of `titles` are written."""
    titles = titles.sample(min(len(titles), _MAX_SAMPLED_TITLES), seed=0)
    title_counts: Counter[str] = Counter()
    for letter_counts in map(_count_letters, titles.to_list()):
        min_count = _MIN_LETTER_FRACTION * letter_counts.total()
        title_counts.update(script for script, count in letter_counts.items() if count > min_count)
    return [name for name, count in title_counts.most_common() if count >= _MIN_TITLE_FRACTION * len(titles)]


def find_other_scripts(titles: list[str], scripts: list[str]) -> BoolArray:
    def is_in_other_script(title: str) -> bool:
        if title.isascii() and "Latin" in scripts:
            return False
        counts = _count_letters(title)
        return counts.total() - sum(counts[name] for name in scripts) > _MIN_LETTER_FRACTION * counts.total()

    return np.fromiter(map(is_in_other_script, titles), bool)


def _count_letters(title: str) -> Counter[str]:
    return Counter(filter(None, map(_get_script, filter(str.isalpha, title))))


@cache
def _get_script(letter: str) -> str | None:
    """Return None for a letter that scripts share."""
    script = match.lastgroup if (match := _SCRIPT_PATTERN.match(letter)) else "Other"
    return None if script == "Common" else script
