"""Checks of a title's words, which do not depend on the community."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain
from pathlib import Path
from zlib import crc32

import regex
from tokenizers import Tokenizer

_ENGLISH_FUNCTION_WORDS = frozenset(
    b"a an the and or but of to in on at by for with from as into is are was were that than".split()
)
# Function words that other languages with the Latin script do not have.
_ENGLISH_MARKERS = frozenset(b"the and for with from that this".split())
_MIN_ENGLISH_FRACTION = 0.03  # of function words in a corpus
_MAX_FUNCTION_WORD_FRACTION, _MIN_FUNCTION_WORDS = 0.85, 4
_MIN_REPEATED_WORDS = 3
_MAX_UNKNOWN_FRACTION, _MIN_UNKNOWN_WORDS = 0.55, 3  # the fraction is of bytes
_MIN_MASHED_LETTERS = 8
_MIN_TITLES_PER_WORD = 2
_MIN_TOKEN_LENGTH = 4  # Shorter tokens of an encoder are often words of other languages.

_KEY_RUNS = [
    keys[start : start + 4]
    for row in ("qwertyuiop", "asdfghjkl", "zxcvbnm")
    for keys in (row, row[::-1])
    for start in range(len(row) - 3)
]
_MASHED_WORD = re.compile("|".join([r"[b-df-hj-np-tv-xz]{5}", r"([a-z])\1{3}", *_KEY_RUNS]).encode())
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_ASCII_WORD_TABLE = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256)).lower()
_INVISIBLE_TEXT = regex.compile(r"[\s\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}\u2800]*")


class Defect(IntEnum):
    NONE = 0
    NO_WORDS = 1
    FUNCTION_WORDS = 2
    REPETITION = 3
    KEYBOARD_MASH = 4
    UNKNOWN_WORDS = 5


def is_invisible(title: str) -> bool:
    """Whether `title` is empty, or has only characters that leave no mark."""
    return not "!" <= title[:1] <= "~" and _INVISIBLE_TEXT.fullmatch(title) is not None


def split_words(title: str) -> list[bytes]:
    """Return the lowercase words in UTF-8."""
    if title.isascii():
        return title.encode().translate(_ASCII_WORD_TABLE).split()
    return [word.encode() for word in _WORD.findall(title.lower())]


def build_vocabulary(titles: Sequence[list[bytes]], token_words: Iterable[bytes]) -> frozenset[int]:
    """Hash the words that recur in `titles` and, if those are English, `token_words`."""
    counts = Counter(chain.from_iterable(map(set, titles)))
    words: Iterable[bytes] = (word for word, count in counts.items() if count >= _MIN_TITLES_PER_WORD)
    is_english = (
        sum(counts[word] for word in _ENGLISH_FUNCTION_WORDS) > _MIN_ENGLISH_FRACTION * counts.total()
    )
    if is_english:
        words = chain(words, _ENGLISH_FUNCTION_WORDS, _ENGLISH_MARKERS, token_words)
    return frozenset(map(crc32, words))


def find_defect(words: list[bytes], vocabulary: frozenset[int]) -> Defect:
    if not words:
        return Defect.NO_WORDS
    distinct_words, word_count = set(words), len(words)
    if word_count >= _MIN_REPEATED_WORDS and 2 * len(distinct_words) < word_count:
        return Defect.REPETITION
    function_word_count = sum(map(_ENGLISH_FUNCTION_WORDS.__contains__, words))
    if word_count >= _MIN_FUNCTION_WORDS and function_word_count > _MAX_FUNCTION_WORD_FRACTION * word_count:
        return Defect.FUNCTION_WORDS
    unknown_words = [word for word in words if crc32(word) not in vocabulary and not word.isdigit()]
    if 2 * len(unknown_words) < word_count:
        return Defect.NONE
    length = sum(map(len, words))
    mashed_length = sum(map(len, filter(_MASHED_WORD.search, unknown_words)))
    if mashed_length >= _MIN_MASHED_LETTERS and 2 * mashed_length > length:
        return Defect.KEYBOARD_MASH
    is_unknown = (
        len(unknown_words) >= _MIN_UNKNOWN_WORDS
        and sum(map(len, unknown_words)) > _MAX_UNKNOWN_FRACTION * length
        and _ENGLISH_MARKERS.intersection(words).issubset(unknown_words)
    )
    return Defect.UNKNOWN_WORDS if is_unknown else Defect.NONE


def read_token_words(encoder_directory: Path) -> list[bytes]:
    """Return the tokens of an encoder that are whole words."""
    if not (path := encoder_directory / "tokenizer.json").is_file():
        return []
    # SentencePiece and byte-level BPE mark the start of a word.
    tokens = (token.lstrip("\u2581\u0120") for token in Tokenizer.from_file(str(path)).get_vocab())
    return [token.lower().encode() for token in tokens if len(token) >= _MIN_TOKEN_LENGTH and token.isalpha()]
