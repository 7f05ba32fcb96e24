import numpy as np
import polars as pl
import pytest

from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.duplicates import cluster_duplicates, is_duplicate
from viralitynet.timeutils import DAY


def find_clusters(rows, **options):
    """Cluster (timestamp, URL, angle of the title's unit vector) rows into sorted lists of indices."""
    timestamps, urls, angles = zip(*rows, strict=True)
    posts = pl.DataFrame({"created_utc": timestamps, "url": pl.Series(urls, dtype=pl.String)})
    titles = Vectors(np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float16))
    ids = cluster_duplicates(posts, titles, **options)
    return sorted(np.flatnonzero(ids == cluster_id).tolist() for cluster_id in set(ids))


@pytest.mark.parametrize(
    ("gap_seconds", "cosine", "same_url", "expected"),
    [
        (3 * DAY, 0.9, False, True),
        (-3 * DAY, 0, True, True),
        (0, 0.89, False, False),
        (3 * DAY + 1, 1, True, False),
        (-3 * DAY - 1, 1, True, False),
    ],
)
def test_is_duplicate_needs_url_or_title_within_window(gap_seconds, cosine, same_url, expected):
    assert is_duplicate(gap_seconds, cosine, same_url=same_url) == expected


def test_cluster_duplicates_matches_similar_titles_within_window():
    rows = [(7 * DAY, None, 0), (0, None, 0), (DAY, None, 1), (3 * DAY, None, 0.3)]
    assert find_clusters(rows) == [[0], [1, 3], [2]]


@pytest.mark.parametrize(("expire_urls", "expected"), [(False, [[0, 1, 2, 3]]), (True, [[0], [1, 2, 3]])])
def test_cluster_duplicates_expires_urls_on_request(expire_urls, expected):
    url = "https://example.org/a"
    rows = [(9 * DAY, url, 0), (4 * DAY, f"{url}?utm_source=x", 1), (0, url, 2), (2 * DAY, url, 3)]
    assert find_clusters(rows, expire_urls=expire_urls) == expected


def test_cluster_duplicates_joins_url_and_title_matches_transitively():
    assert find_clusters([(0, "a.org", 0), (1, "a.org", 1), (2, "b.org", 1), (3, None, 2)]) == [
        [0, 1, 2],
        [3],
    ]


def test_cluster_duplicates_matches_across_blocks():
    rows = [(10 * DAY * ((index + 1) // 2), None, 0) for index in range(1201)]
    assert find_clusters(rows) == [[0], *([index, index + 1] for index in range(1, 1201, 2))]
