"""Arctic Shift, Algolia and Firebase. Each serves the posts of a table that were created by `now()`."""

import html
import math
import operator
import re
from datetime import UTC, datetime

import polars as pl

from tests.mocks.server import MockServer, Response

RESCORE_DELAY_SECONDS = 36 * 3600
TIMEOUT = Response(422, {"data": None, "error": "Timeout. Maybe slow down a bit"})
MAINTENANCE = Response(503, {"data": None, "error": "Under maintenance"})


class ArcticShift(MockServer):
    """A post shows a score of 1 until its second retrieval, `rescore_delay` seconds after posting."""

    posts = None
    auto_limit = 100  # the service gives 100 to 1,000
    rescore_delay = RESCORE_DELAY_SECONDS
    inclusive = False  # whether `after` and `before` include their own second, which is not documented
    frozen_times = range(0)  # Posts of these times are never retrieved again.
    stop_time = math.inf  # Nothing is retrieved after this time.

    def handle_request(self, request):
        query = request.query
        if request.path != "/api/posts/search":
            return Response(404, {"data": None, "error": "Not found"})
        limit = query.get("limit", "25")
        if limit != "auto" and not 1 <= int(limit) <= 100:
            return Response(400, {"data": None, "error": "'limit' must be between 1 and 100"})
        created = pl.col("created_utc")
        bounds = int(query.get("after", 0)), int(query.get("before", 2**40))
        community = query.get("subreddit", "").lower().removeprefix("r/")
        posts = self.posts.filter(
            (pl.col("subreddit").str.to_lowercase() == community) | (not community),
            created.is_between(*bounds, closed="both" if self.inclusive else "none"),
            created <= min(self.now(), self.stop_time),
        ).sort("created_utc", "id", descending=query.get("sort") != "asc")
        page = posts.head(self.auto_limit if limit == "auto" else int(limit))
        return Response(200, {"data": [self._build_post(row) for row in page.iter_rows(named=True)]})

    def _build_post(self, row):
        created, is_removed = row["created_utc"], row.get("removed") and not row.get("removed_later")
        post = {
            "id": row["id"],
            "created_utc": created,
            "retrieved_on": created + 20,
            "subreddit": row["subreddit"],
            "subreddit_subscribers": row.get("subreddit_subscribers"),
            "author": row.get("author") or "[deleted]",
            "title": html.escape(row["title"], quote=False),
            "selftext": "[removed]" if is_removed else html.escape(row.get("selftext") or "", quote=False),
            "url": row.get("url") and html.escape(row["url"], quote=False),
            "score": 1,
            "num_comments": 0,
        }
        if row.get("restored"):  # The mark is from the first retrieval, and is never refreshed.
            post["removed_by_category"] = "automod_filtered"
        if (
            created + self.rescore_delay <= min(self.now(), self.stop_time)
            and created not in self.frozen_times
        ):
            post |= {"score": row["score"], "num_comments": row.get("num_comments") or 0}
            post["_meta"] = {"retrieved_2nd_on": created + self.rescore_delay}
            if row.get("removed_later"):
                post["_meta"] |= {"was_deleted_later": True, "removal_type": "moderator"}
            if row.get("restored"):
                post["_meta"]["was_initially_deleted"] = True
        return post


def count_votes(row, now):
    """A story's points and comments grow linearly over its first day."""
    growth = min(1, (now - row["created_utc"]) / 86400)
    return row["score"] and max(1, round(row["score"] * growth)), round(
        (row.get("num_comments") or 0) * growth
    )


class Algolia(MockServer):
    posts = None
    stop_time = math.inf  # The index has no story after this time.

    def handle_request(self, request):
        if request.path != "/search_by_date":
            return Response(404, {"message": "Not Found"})
        posts = self.posts.filter(pl.col("created_utc") <= min(self.now(), self.stop_time))
        operators = {
            "<": operator.lt,
            "<=": operator.le,
            "=": operator.eq,
            ">": operator.gt,
            ">=": operator.ge,
        }
        for name, sign, value in re.findall(r"(\w+)([<>=]+)(-?\d+)", request.query.get("numericFilters", "")):
            if name != "created_at_i":
                return Response(400, {"code": 400, "message": f"invalid numeric attribute({name})"})
            posts = posts.filter(operators[sign](pl.col("created_utc"), int(value)))
        size = min(int(request.query.get("hitsPerPage", 20)), 1000)
        page = int(request.query.get("page", 0))
        if page * size >= 1000:
            return Response(200, {"hits": [], "nbHits": 0, "message": "you can only fetch the 1000 hits"})
        rows = posts.sort("created_utc", "id", descending=True).head(1000).slice(page * size, size)
        hits = [self._build_hit(row) for row in rows.iter_rows(named=True)]
        return Response(200, {"hits": hits, "nbHits": len(posts), "page": page, "hitsPerPage": size})

    def _build_hit(self, row):
        points, comment_count = count_votes(row, self.now())
        return {
            "objectID": row["id"],
            "title": row["title"],
            "url": row.get("url"),
            "author": row.get("author"),
            "points": points,
            "num_comments": comment_count,
            "story_text": f"<p>{html.escape(row['selftext'])}" if row.get("selftext") else None,
            "created_at": f"{datetime.fromtimestamp(row['created_utc'], UTC):%Y-%m-%dT%H:%M:%SZ}",
            "created_at_i": row["created_utc"],
            "_tags": ["story"],
        }


class Firebase(MockServer):
    """Lists the newest stories with numeric ids. `overrides` maps an id to changed fields, or to None."""

    posts = None
    list_size = 500

    def __init__(self, now):
        super().__init__(now)
        self.overrides = {}

    def handle_request(self, request):
        posts = self.posts.filter(
            pl.col("created_utc") <= self.now(), pl.col("id").str.contains(r"^[1-9]\d*$")
        )
        if request.path == "/newstories.json":
            return Response(200, posts["id"].cast(pl.Int64).sort(descending=True)[: self.list_size].to_list())
        if not (match := re.fullmatch(r"/item/(\d+)\.json", request.path)):
            return Response(401, {"error": "Permission denied"})
        rows, overrides = posts.filter(id=match[1]).to_dicts(), self.overrides.get(match[1], {})
        if not rows or overrides is None:
            return Response(200, None)
        row = rows[0]
        points, comment_count = count_votes(row, self.now())
        item = {"id": int(row["id"]), "type": "story", "by": row.get("author"), "time": row["created_utc"]}
        item |= {"title": html.escape(row["title"]), "url": row.get("url") or ""}
        return Response(200, item | {"score": points, "descendants": comment_count} | overrides)
