"""All mock services, on one settable clock. Import the `internet` fixture into a test module to use it.

def test_something(internet, cli):
    internet.set_data(dataset.posts, dataset.views)
    internet.set_time("2021-09-01T03:00")
    internet.reddit.inject_faults(TIMEOUT, after=2)
"""

import shutil
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from tests.mocks.attention import BigQuery, GoogleTrends, Wikimedia
from tests.mocks.bluesky import Bluesky
from tests.mocks.posts import Algolia, ArcticShift, Firebase
from viralitynet import timeutils
from viralitynet.io.cache import get_cache_directory
from viralitynet.platforms.firebase import FIREBASE
from viralitynet.platforms.registry import PLATFORMS, get_feed_platforms
from viralitynet.sources import services

SERVICES = [
    *(platform.service for platform in get_feed_platforms().values()),
    FIREBASE,
    *(services.WIKIPEDIA, services.WIKIPEDIA_DUMPS, services.GOOGLE_TRENDS, services.BIGQUERY),
]


class Internet:
    def __init__(self, stack):
        self.now = int(time.time())
        mocks = (ArcticShift, Algolia, Wikimedia, GoogleTrends, BigQuery, Firebase, Bluesky)
        servers = [stack.enter_context(mock(lambda: self.now)) for mock in mocks]
        self.reddit, self.hackernews, self.wikimedia, self.google, self.bigquery = servers[:5]
        self.firebase, self.bluesky = servers[5:]

    def set_data(self, posts=None, views=None):
        self.reddit.posts = self.hackernews.posts = self.firebase.posts = posts
        self.wikimedia.views = self.bigquery.views = views

    def set_time(self, iso_time):
        """Set the time, in UTC, for the mocks and for clients in this process."""
        self.now = int(datetime.fromisoformat(iso_time).replace(tzinfo=UTC).timestamp())

    @property
    def environment(self):
        return {
            PLATFORMS["reddit"].service.url_variable: self.reddit.url,
            PLATFORMS["hackernews"].service.url_variable: self.hackernews.url,
            PLATFORMS["bluesky"].service.url_variable: self.bluesky.url,
            FIREBASE.url_variable: self.firebase.url,
            services.WIKIPEDIA.url_variable: self.wikimedia.url,
            services.WIKIPEDIA_DUMPS.url_variable: self.wikimedia.url,
            services.GOOGLE_TRENDS.url_variable: self.google.url,
            services.BIGQUERY.url_variable: self.bigquery.url + "/bigquery/v2",
            "VIRALITYNET_BIGQUERY_TOKEN": BigQuery.TOKEN,
            "VIRALITYNET_CONTACT": "",
            "VIRALITYNET_PACE": "0",
            "no_proxy": "127.0.0.1",
        }


@pytest.fixture
def internet(monkeypatch):
    """Points every client, also in child processes, at a mock. Each test starts without downloads."""
    with ExitStack() as stack:
        mocks = Internet(stack)
        for name, value in mocks.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(timeutils, "get_current_time", lambda: mocks.now)
        # The cache is keyed by URL, and a port can be reused.
        stack.callback(shutil.rmtree, get_cache_directory() / "downloads", ignore_errors=True)
        yield mocks
