"""The canonical form of a community's name."""

import re
import unicodedata
from functools import lru_cache

# The community of posts whose source names none.
NO_COMMUNITY = "all"


@lru_cache(maxsize=1 << 16)
def normalize_community(name: str | None) -> str:
    """Map `r/News`, ` news ` and the community's URL to `news`."""
    from viralitynet.io.cells import PADDING  # Deferred, because it imports polars.

    name = unicodedata.normalize("NFKC", name or "").lower()
    name = re.sub(r"^[\s/]*((https?://)?(\w+\.)?reddit\.com/(?=r/))?(r/[\s/]*)*", "", name)
    return name.strip(PADDING + "/.") or NO_COMMUNITY
