"""The platforms by name, and lookups among them."""

from collections.abc import Collection

from viralitynet.platforms.base import Feed, FeedPlatform, Platform
from viralitynet.platforms.bluesky import Bluesky
from viralitynet.platforms.hackernews import HackerNews
from viralitynet.platforms.mastodon import Mastodon
from viralitynet.platforms.reddit import Reddit
from viralitynet.platforms.x import X
from viralitynet.platforms.youtube import YouTube

PLATFORMS: dict[str, Platform] = {
    Reddit.name: Reddit(),
    HackerNews.name: HackerNews(),
    Bluesky.name: Bluesky(),
    Mastodon.name: Mastodon(),
    X.name: X(),
    YouTube.name: YouTube(),
}


def get_feed_platforms() -> dict[str, FeedPlatform]:
    return {name: platform for name, platform in PLATFORMS.items() if isinstance(platform, FeedPlatform)}


def find_feed(text: str) -> Feed | None:
    for platform in get_feed_platforms().values():
        if community := platform.parse_feed(text):
            return Feed(platform, community)
    return None


def format_feed_examples() -> str:
    return ", ".join(platform.format_feed("NAME") for platform in get_feed_platforms().values())


def find_platform_by_columns(columns: Collection[str]) -> Platform | None:
    return next((platform for platform in PLATFORMS.values() if platform.matches_columns(columns)), None)


def find_platform_by_community(community: str) -> Platform | None:
    """Only a platform's sole feed implies it. The community 'youtube' may be a subreddit, for example."""
    feed = find_feed(community)
    return feed.platform if feed and not feed.platform.feed_prefix else None
