"""Split a title into phrases, each of which has a content word."""

import math
import re
from itertools import batched, compress, pairwise

MAX_PHRASES = 64  # in a longer title, adjacent phrases are merged
_MAX_CONTENT_WORDS = 2
_FUNCTION_WORDS = frozenset(
    """a about above after against all also am among an and any are aren't as at be because been before being
    between both but by can can't could did didn't do does doesn't don't during each for from had has have he
    her here hers him his how i i'm i've if in into is isn't it it's its just may me might must my no nor not
    of off on once onto or our out over shall she should so some such than that that's the their them then
    there these they this those through to too under until up upon us very via vs was wasn't we were what
    when where which while who whom whose why will with without won't would yet you you're your""".split()  # noqa: SIM905
)
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")
_CLAUSE_END = re.compile(r"[,:;!?)\]|\u2013\u2014]\W*$|[a-z]{3}\.\W*$|(^|\s)-\s*$")


def split_phrases(title: str) -> list[str]:
    """Return consecutive substrings with their trailing whitespace, or none if the title is a single phrase.

    >>> split_phrases("Breaking: Astronomers land a rover on Mars for the first time")
    ['Breaking: ', 'Astronomers land ', 'a rover ', 'on Mars ', 'for the first time']
    """
    words = re.findall(r"\S+\s*", title)
    phrases = _group_words(words, _MAX_CONTENT_WORDS)
    if len(phrases) < 2:
        phrases = _group_words(words, 1)
    if len(phrases) < 2:
        return []
    return list(map("".join, batched(phrases, math.ceil(len(phrases) / MAX_PHRASES), strict=False)))


def _group_words(words: list[str], max_content_words: int) -> list[str]:
    """A function word joins the next content word, unless it ends a clause or the title."""
    has_lowercase = not "".join(words).isupper()
    is_content = [_is_content_word(word, has_lowercase=has_lowercase) for word in words]
    # In title case a capital does not mark a name.
    marks_names = any(word[0].islower() for word in compress(words, is_content))
    is_name = [marks_names and word[0].isupper() for word in words]
    # Whether each word and the next are content words of one clause.
    is_linked = [
        first and second and not _CLAUSE_END.search(word)
        for word, (first, second) in zip(words, pairwise([*is_content, False]), strict=True)
    ]
    phrases: list[str] = []
    prefix, content_count = "", 0
    for index, word in enumerate(words):
        if not is_content[index]:
            prefix += word
            if phrases and _CLAUSE_END.search(word) and not _CLAUSE_END.search(phrases[-1]):
                phrases[-1], prefix = phrases[-1] + prefix, ""
            continue
        # A phrase takes one more word to complete a name, or if that word would be left alone.
        is_completion = max_content_words > 1 and (
            not is_linked[index] or (is_name[index - 1] and is_name[index])
        )
        if index and is_linked[index - 1] and content_count < max_content_words + is_completion:
            phrases[-1], content_count = phrases[-1] + word, content_count + 1
        else:
            phrases.append(prefix + word)
            prefix, content_count = "", 1
    return [*phrases[:-1], phrases[-1] + prefix] if phrases else []


def _is_content_word(word: str, *, has_lowercase: bool) -> bool:
    """Emoji count as content, and so do acronyms such as US and WHO."""
    core = _EDGE_PUNCTUATION.sub("", word).replace("\u2019", "'")
    if not core:
        return any(ord(character) >= 0x2600 for character in word)
    return core.lower() not in _FUNCTION_WORDS or (has_lowercase and len(core) > 1 and core.isupper())
