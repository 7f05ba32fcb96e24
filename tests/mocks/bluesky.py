"""Bluesky's public API: accounts, custom feeds and handles."""

from datetime import UTC, datetime

from tests.mocks.server import MockServer, Response

DID = "did:plc:abc"
CUSTOM_FEED_URI = f"at://{DID}/app.bsky.feed.generator/Hot"


def format_time(timestamp):
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def build_item(key, timestamp, text="Hi", like_count=0, record=None, author=None, reason=None):
    """Build an item of al.example's feed. `record` and `author` add or replace fields."""
    post = {
        "uri": f"at://{DID}/app.bsky.feed.post/{key}",
        "author": {"did": DID, "handle": "al.example", **(author or {})},
        "record": {"text": text, "createdAt": format_time(timestamp), **(record or {})},
        "indexedAt": format_time(timestamp + 1),
        "likeCount": like_count,
        "replyCount": 0,
    }
    return {"post": post, **({"reason": reason} if reason else {})}


def _get_sort_key(item):
    post = item["post"]
    time = item.get("reason", {}).get("indexedAt") or min(post["record"]["createdAt"], post["indexedAt"])
    return f"{time} {post['uri']}"


class Bluesky(MockServer):
    """An account lists `items` by the earlier of their two times. The custom feed ranks them by likes."""

    items = ()
    cursor_prefix = "v1 "  # A cursor without it is rejected.

    def handle_request(self, request):
        query, cursor = request.query, request.query.get("cursor")
        limit = int(query.get("limit", 50))
        if not 1 <= limit <= 100 or (cursor and not cursor.startswith(self.cursor_prefix)):
            return Response(400, {"error": "InvalidRequest", "message": "Malformed cursor or limit"})
        position = cursor and cursor.removeprefix(self.cursor_prefix)
        items = [item for item in self.items if item["post"]["indexedAt"] <= format_time(self.now())]
        match request.path:
            case "/com.atproto.identity.resolveHandle" if query["handle"] == "al.example":
                return Response(200, {"did": DID})
            case "/app.bsky.feed.getAuthorFeed" if query["actor"] in ("al.example", DID):
                items = [item for item in items if not position or _get_sort_key(item) < position]
                items.sort(key=_get_sort_key, reverse=True)
                next_position = items and _get_sort_key(items[:limit][-1])
            case "/app.bsky.feed.getFeed" if query["feed"] == CUSTOM_FEED_URI:
                items = sorted(items, key=lambda item: -item["post"]["likeCount"])[int(position or 0) :]
                next_position = int(position or 0) + limit
            case _:
                return Response(400, {"error": "InvalidRequest", "message": "Profile not found"})
        paging = {"cursor": f"{self.cursor_prefix}{next_position}"} if len(items) > limit else {}
        return Response(200, {"feed": items[:limit], **paging})
