"""The location of the cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return `$VIRALITYNET_CACHE` or the user's cache directory, without creating it."""
    return Path(os.environ.get("VIRALITYNET_CACHE") or user_cache_path("viralitynet")).expanduser()
