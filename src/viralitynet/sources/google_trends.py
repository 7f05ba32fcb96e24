"""The current searches in Google Trends' RSS feed."""

import re

import polars as pl

from viralitynet.errors import InputError
from viralitynet.io.http import Client
from viralitynet.io.service import Response, RetryableError
from viralitynet.trends.google import parse_feed


def fetch_rss(client: Client, geo: str) -> pl.DataFrame:
    if not re.fullmatch(r"[A-Za-z]{2}(-[A-Za-z0-9]{1,3})?", geo):
        raise InputError("invalid_geo", t"`geo` {geo!r} is not a country or region code like US or US-CA.")
    return client.request("/trending/rss", _parse_response, params={"geo": geo.upper()})


def _parse_response(response: Response) -> pl.DataFrame:
    response.check_status()
    if (terms := parse_feed(response.body)).is_empty():
        raise RetryableError("a feed without items")
    return terms
