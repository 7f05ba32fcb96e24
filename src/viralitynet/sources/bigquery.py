"""Pageviews and Google's top terms from BigQuery's public tables. Requires the `bigquery` extra."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import polars as pl
from google.api_core.client_info import ClientInfo
from google.api_core.exceptions import Conflict, GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from google.oauth2.credentials import Credentials

from viralitynet.console import log
from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.sources.store import DayRows, DayStore, Download
from viralitynet.sources.wikipedia import clip_to_past, load_views, split_usable_days
from viralitynet.timeutils import HOUR, day_to_date, format_day
from viralitynet.trends.columns import normalize_views
from viralitynet.trends.google import parse_top_terms

_GB = 10**9


class BigQuery:
    """Runs queries, each after a free dry run, that together may bill `max_gb` to `project`."""

    def __init__(self, client: Client, project: str | None, max_gb: float, dry_run: bool) -> None:
        if not project or not re.fullmatch(r"[a-z][a-z0-9.:-]*", project):
            raise InputError("invalid_project", t"Set `project` to the Google Cloud project id to bill.")
        self._client, self._dry_run, self._remaining_bytes = client, dry_run, round(max_gb * _GB)
        self._retry = bigquery.DEFAULT_RETRY.with_delay(initial=max(client.pace, 0.01))
        token = os.environ.get("VIRALITYNET_BIGQUERY_TOKEN", "").strip()
        with self._translate_errors():
            self._api = bigquery.Client(
                project,
                Credentials(token) if token else None,  # type: ignore[no-untyped-call]
                location="US",
                client_info=ClientInfo(user_agent=client.user_agent),  # type: ignore[no-untyped-call]
                client_options={"api_endpoint": client.url.removesuffix("/bigquery/v2")},
            )

    def fetch_pageviews(self, days: range, min_views: int) -> Download:
        days, store = clip_to_past(days), DayStore("wikipedia", self._client.url, f"bigquery-{min_views}")
        estimate = self._check_cost(
            sql for gap in store.find_gaps(days) for sql in _build_queries(gap, min_views)
        )

        def fetch_gap(gap: range) -> Iterator[DayRows]:
            for sql in _build_queries(gap, min_views):
                views = normalize_views(self._run_query(sql)).with_columns(pl.col("hours").max().over("date"))
                yield from split_usable_days(views, min_views)

        return estimate if self._dry_run else load_views(store, days, fetch_gap, self._client)

    def fetch_top_terms(self, days: range) -> Download:
        # Each term repeats for every area and for five years of weeks.
        sql = (
            "SELECT DISTINCT refresh_date, term, rank FROM `bigquery-public-data.google_trends.top_terms`"
            f" WHERE refresh_date >= '{format_day(days.start)}' AND refresh_date < '{format_day(days.stop)}'"
        )
        estimate = self._check_cost([sql])
        return estimate if self._dry_run else Download(parse_top_terms(self._run_query(sql)), {})

    def _check_cost(self, queries: Iterable[str]) -> Download:
        with self._translate_errors():
            byte_count = sum(self._start_job(sql, dry_run=True).total_bytes_processed for sql in queries)
        estimated_gb, max_gb = byte_count / _GB, self._remaining_bytes / _GB
        log.info("BigQuery would process up to %.1f GB; the cap is %.1f GB.", estimated_gb, max_gb)
        if estimated_gb > max_gb and not self._dry_run:
            raise InputError(
                "byte_cap_exceeded",
                t"Nothing was billed. Request fewer days, or raise `max_gb` above {estimated_gb:.1f}.",
            )
        return Download(pl.DataFrame(), {"dry_run": True, "bytes": byte_count})

    def _run_query(self, sql: str) -> pl.DataFrame:
        if self._remaining_bytes <= 0:  # BigQuery reads a cap of 0 as no cap.
            raise InputError("byte_cap_exceeded", t"`max_gb` is used up. Run the download again to resume.")
        with self._translate_errors():
            job = self._start_job(sql, maximum_bytes_billed=self._remaining_bytes)
            rows = job.result(retry=self._retry, timeout=2 * HOUR)
            self._remaining_bytes -= job.total_bytes_billed or 0
            return pl.DataFrame(list(map(tuple, rows)), [field.name for field in rows.schema], orient="row")

    def _start_job(self, sql: str, **settings: Any) -> Any:
        """With a fixed job id, a resent request conflicts with the first one and is not billed again."""
        job_id, config = f"viralitynet-{uuid.uuid4()}", bigquery.QueryJobConfig(**settings)
        try:
            return self._api.query(sql, config, job_id, retry=self._retry, timeout=60, job_retry=None)
        except Conflict:
            return self._api.get_job(job_id, retry=self._retry)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except GoogleAuthError as error:
            raise InputError(
                "login_failed",
                t"Google login failed ({error}). Run `gcloud auth application-default login`, or set"
                t" VIRALITYNET_BIGQUERY_TOKEN to the output of `gcloud auth print-access-token`.",
            ) from error
        except (GoogleAPIError, OSError) as error:
            raise self._client.build_error(error) from error


def _build_queries(days: range, min_views: int) -> Iterator[str]:
    """Yield one pageview query per calendar month."""
    for _, group in groupby(days, lambda day: day_to_date(day).replace(day=1)):
        month_days = list(group)
        start, stop = day_to_date(month_days[0]), day_to_date(month_days[-1] + 1)
        # `datehour` is the end of the hour, so the last hour of a year is in the next year's table.
        hours = " UNION ALL ".join(
            f"SELECT datehour, title, views FROM `bigquery-public-data.wikipedia.pageviews_{year}`"
            f" WHERE datehour > '{start}' AND datehour <= '{stop}' AND wiki IN ('en', 'en.m')"
            for year in range(start.year, stop.year + 1)
        )
        yield (
            "SELECT DATE(TIMESTAMP_SUB(datehour, INTERVAL 1 HOUR)) AS d, title, SUM(views) AS total,"
            f" COUNT(DISTINCT datehour) AS hours FROM ({hours})"
            f" GROUP BY d, title HAVING total >= {min_views:d}"
        )
