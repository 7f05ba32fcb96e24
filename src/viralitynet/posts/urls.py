"""The canonical form of a post's URL. Saved models hold hashes of it, so a change needs a migration."""

import re

_URL = re.compile(
    r"(?:[a-z]+://)?(?:(?:www|m|amp|mobile|old|np)\.)?([^/?#]*)([^?#]*)\??([^#]*)", re.IGNORECASE
)
_TRACKING_PARAMETER = re.compile(r"utm_|fbclid|gclid|mc_|ref=|ref_|smid|feature=|si=")


def normalize_url(url: str | None) -> tuple[str | None, str | None]:
    """Return the domain, and the URL without scheme or tracking parameters. A self-link gives None twice.

    >>> normalize_url("https://www.Example.org/a/?utm_source=x&id=7#top")
    ('example.org', 'example.org/a?id=7')
    """
    match = _URL.match((url or "").strip())
    assert match is not None  # every part of the pattern is optional
    domain, path = match[1].lower(), match[2].rstrip("/")
    if not domain or (domain == "reddit.com" and "/comments/" in path):
        return None, None
    query = "&".join(part for part in match[3].split("&") if part and not _TRACKING_PARAMETER.match(part))
    return domain, f"{domain}{path}?{query}".rstrip("?")
