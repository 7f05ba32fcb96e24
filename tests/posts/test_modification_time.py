"""The last 36 hours of an export do not become labels, however late the file is read."""

import os

import polars as pl
import pytest

from viralitynet.posts.finality import is_score_final
from viralitynet.posts.read import read_posts
from viralitynet.timeutils import DAY, HOUR

MODIFIED_AT = 1_709_251_200  # 2024-03-01


def read_finality(path, ages, **columns):
    times = [MODIFIED_AT - age for age in ages]
    pl.DataFrame({"title": "a", "score": 50, "created_utc": times} | columns).write_csv(path)
    os.utime(path, (MODIFIED_AT, MODIFIED_AT))
    return read_posts(path).select(is_score_final()).to_series().to_list()


@pytest.mark.parametrize("newest_age", [HOUR, 10, -5 * HOUR])
def test_scores_younger_than_36_hours_at_export_are_not_final(tmp_path, newest_age):
    ages = [9 * DAY, 36 * HOUR, 36 * HOUR - 1, newest_age]
    assert read_finality(tmp_path / "posts.csv", ages) == [True, True, False, False]


def test_recorded_retrieval_time_is_kept(tmp_path):
    retrieved = [MODIFIED_AT + 2 * DAY, None]
    assert read_finality(tmp_path / "posts.csv", [HOUR, HOUR], retrieved_on=retrieved) == [True, False]


def test_modification_time_before_the_posts_is_ignored(tmp_path):
    assert read_finality(tmp_path / "posts.csv", [HOUR, -3 * DAY, -9 * DAY]) == [True] * 3


def test_one_mistyped_year_does_not_discredit_modification_time(tmp_path):
    assert read_finality(tmp_path / "posts.csv", [-365 * DAY, *[HOUR] * 200])[1:] == [False] * 200
