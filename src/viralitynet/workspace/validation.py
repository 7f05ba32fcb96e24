"""Check what a user asks a workspace to do. No name is ever accepted as a path or a URL."""

import re
import unicodedata
from dataclasses import replace

from viralitynet.errors import InputError
from viralitynet.platforms.registry import find_feed
from viralitynet.workspace.records import TrainingData

MAX_FEEDS, MIN_DAYS, MAX_DAYS, MAX_NAME_LENGTH = 10, 7, 366, 80
_FEED_CHARACTERS = re.compile(r"[\w@:./~-]{1,100}", re.ASCII)


def normalize_data(data: TrainingData) -> TrainingData:
    """Return `data` with canonical feed names, and each feed or upload once."""
    if bool(data.feeds) == bool(data.uploads):
        raise InputError("invalid_source", "Name a community or upload a file, but not both.")
    if data.kind == "experiments" and data.trends:
        raise InputError("invalid_source", "A/B tests are learnt without trends. Leave out `trends`.")
    if data.uploads:
        return replace(data, uploads=tuple(dict.fromkeys(data.uploads)))
    if data != TrainingData(feeds=data.feeds, days=data.days, trends=data.trends):
        raise InputError("option_needs_file", "The kind of data and the reading options are for uploads.")
    if (feed_count := len(data.feeds)) > MAX_FEEDS:
        raise InputError("too_many_feeds", t"These are {feed_count} communities. Name {MAX_FEEDS} at most.")
    if not MIN_DAYS <= data.days <= MAX_DAYS:
        raise InputError("invalid_days", t"`days` is {data.days}. It must be from {MIN_DAYS} to {MAX_DAYS}.")
    return replace(data, feeds=tuple(dict.fromkeys(map(normalize_feed_name, data.feeds))))


def normalize_feed_name(name: str) -> str:
    """A bare word is a subreddit.

    >>> [normalize_feed_name(name) for name in ("Science", "/r/science/", "Hacker News")]
    ['r/science', 'r/science', 'hackernews']
    """
    text = re.sub(r"(?i)^hacker news$", "hackernews", name.strip())
    if _FEED_CHARACTERS.fullmatch(text) and ".." not in text:
        for feed in filter(None, map(find_feed, (text, f"r/{text}"))):
            return str(feed)
    raise InputError(
        "invalid_feed",
        t"{name!r} is not the name of a community. Write it like r/science, hackernews or "
        t"bsky/name.bsky.social. Web addresses and file paths are not accepted.",
    )


def normalize_model_name(name: str) -> str:
    name = " ".join(name.split())
    categories = {unicodedata.category(character) for character in name}
    if len(name) > MAX_NAME_LENGTH or categories <= {"Cf", "Zs"} or categories & {"Cc", "Cs"}:
        raise InputError("invalid_name", t"Give the model a name of 1 to {MAX_NAME_LENGTH} characters.")
    return name


def normalize_file_name(name: str) -> str:
    """
    >>> normalize_file_name("../exports/May.csv")
    'May.csv'
    """
    base_name = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1])).strip()
    return base_name[-MAX_NAME_LENGTH:] or "upload"


def extract_suffixes(name: str) -> str:
    """Return the only part of an uploaded file's name that may enter a path.

    >>> extract_suffixes("Posts.2024.CSV.gz")
    '.csv.gz'
    """
    match = re.search(r"(\.[a-z0-9]{1,8}){1,2}\Z", name.lower())
    return match[0] if match else ""
