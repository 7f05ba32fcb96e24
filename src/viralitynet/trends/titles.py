"""Decode Wikipedia page titles, and filter the pages whose views do not measure public attention."""

from urllib.parse import unquote

import polars as pl

_NAMESPACES_WITH_TALK = (
    "User|Wikipedia|File|MediaWiki|Template|Help|Category|Portal|Draft|MOS|TimedText|Module|Event"
    "|Book|Education Program|Gadget|Gadget definition|Project|Image"
)
_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
NON_ARTICLE_PATTERNS = (
    r"^(Main Page|-|)$",
    # Only namespaces, because articles such as "Dune: Part Two" contain a colon too.
    rf"^(Special|Media|Talk|Topic|WP|WT|TM|({_NAMESPACES_WITH_TALK})( talk)?):",
    r"^(Undefined|Wiki|Search|HTTP 404|HTTP cookie|User agent)$",  # requested by faulty scripts
)
NOISE_PATTERNS = (
    # Navigational queries, whose views follow the working week.
    r"^(Google (Classroom|Translate|Drive|Docs|Forms|Meet)|Microsoft (Teams|Office|365|Outlook))$",
    r"^(Outlook\.com|Gmail|Yahoo! Mail|XHamster|XNXX|XVideos)$",
    r"^X{3,}\b",  # whatever a search for pornography finds, such as "XXX (soundtrack)"
    r"^\.[a-z]+$",  # top-level domains, from mistyped addresses
    r"^Lists? of ",
    rf"^Deaths in (({_MONTH}) )?\d{{4}}$",
    rf"^({_MONTH}) \d{{1,2}}$",
    r" \(disambiguation\)$",
    r"\.(php|phtml|html?|aspx?)$|/$",
)


def decode_titles(titles: pl.Series) -> pl.Series:
    """Convert `Halley%27s_Comet` to `Halley's Comet`. No real title contains % and two hex digits."""
    if escaped := titles.filter(titles.str.contains("%[0-9A-Fa-f]{2}")).unique().to_list():
        titles = titles.replace(escaped, [unquote(title) for title in escaped])
    return titles.str.replace_all("_", " ", literal=True).str.strip_chars()


def is_article(titles: pl.Series) -> pl.Series:
    return ~titles.str.contains("|".join(NON_ARTICLE_PATTERNS))


def is_miscased(title: pl.Expr) -> pl.Expr:
    """Wikipedia capitalizes its titles, so these are requests from scripts. "iPhone" is a display title."""
    return title.str.contains("^[a-z][^A-Z]")


def is_noise(title: pl.Expr) -> pl.Expr:
    return title.str.contains("|".join(NOISE_PATTERNS))
