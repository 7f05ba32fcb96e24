"""Find the trend terms that a post names, in time linear in the length of its title."""

import re
import unicodedata
from collections.abc import Sequence

# A word keeps a version number ("5.5") and the signs of "C++" and "C#".
WORD_PATTERN = r"\w+(?:\.\d+)*[+#]*"
MAX_NAME_WORDS = 8  # a longer term is a sentence
_WORD = re.compile(WORD_PATTERN)
_ACCENT = re.compile("[\u0300-\u036f]")
_DETERMINERS = ("the", "a", "an")
_MIN_SINGLE_WORD_LENGTH = 2


class NameMatcher:
    """A title names a term if it contains the term's words in a row, whatever their case and accents.

    A name of one word, or with a qualifier in parentheses, often has a common meaning too, so the title
    must write its last word with a capital.
    """

    def __init__(self, terms: Sequence[str]) -> None:
        self._indices: dict[tuple[str, ...], list[int]] = {}
        self._needs_capital: set[int] = set()
        self._domain_indices = {term: index for index, term in enumerate(terms) if "." in term}
        for index, term in enumerate(terms):
            if name := _parse_name(term):
                self._indices.setdefault(name, []).append(index)
                if _is_single_word(name) or term.endswith(")"):
                    self._needs_capital.add(index)
        self._first_words = {name[0] for name in self._indices}

    def find_terms(self, title: str, domain: str | None = None) -> list[int]:
        """Return the sorted indices of the terms that `title` names, or that equal `domain`.

        >>> NameMatcher(["Tim Curry (actor)", "Moon", "nasa.gov"]).find_terms("Tim Curry's moon", "nasa.gov")
        [0, 2]
        """
        words = _split_words(title)
        folded = tuple(map(str.casefold, words))
        found = {self._domain_indices[domain]} if domain in self._domain_indices else set()
        for start in (index for index, word in enumerate(folded) if word in self._first_words):
            for stop in range(start + 1, min(start + MAX_NAME_WORDS, len(words)) + 1):
                for index in self._indices.get(folded[start:stop], ()):
                    if not (index in self._needs_capital and words[stop - 1].islower()):
                        found.add(index)
        return sorted(found)


def _parse_name(term: str) -> tuple[str, ...] | None:
    """Return the words of `term` without its qualifier in parentheses, or None if they identify nothing."""
    text, qualifier, _ = term.rpartition(" (") if term.endswith(")") else (term, "", "")
    name = tuple(map(str.casefold, _split_words(text or term)))
    # "Silo (series)" is not what the word usually means.
    is_ambiguous = len(name) == 1 and (bool(qualifier) or len(name[0]) < _MIN_SINGLE_WORD_LENGTH)
    has_letter = any(map(str.isalpha, "".join(name)))
    return name if has_letter and not is_ambiguous and len(name) <= MAX_NAME_WORDS else None


def _is_single_word(name: tuple[str, ...]) -> bool:
    return len(name) == 1 or (len(name) == 2 and name[0] in _DETERMINERS)


def _split_words(text: str) -> list[str]:
    return _WORD.findall(text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
