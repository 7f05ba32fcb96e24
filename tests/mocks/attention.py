"""Wikimedia's top lists and dumps, Google's feed, and BigQuery."""

import bz2
import gzip
import re
import sqlite3
from datetime import UTC, date, datetime, time, timedelta
from xml.sax.saxutils import escape

import polars as pl

from tests.mocks.server import MockServer, Response

NOT_LOADED = Response(
    404,
    {"title": "Not Found", "status": 404, "detail": "The date(s) you used are valid, but we have no data"},
)
COLUMN_TYPES = {"d": "DATE", "refresh_date": "DATE", "title": "STRING", "term": "STRING"}


def iter_hourly_rows(views):
    """Spread `date, article, views` over 24 hours and two sites: (end of the hour, site, title, views)."""
    for day, article, total in views.select("date", "article", "views").iter_rows():
        for slot in range(48):
            if share := total // 48 + (slot < total % 48):
                end = datetime.combine(day, time()) + timedelta(hours=slot // 2 + 1)
                yield end, ("en", "en.m")[slot % 2], article.replace(" ", "_"), share


class Wikimedia(MockServer):
    """Serves a table of `date, article, views`. Data is published `delay` seconds after its period ends."""

    views = None
    delay = 6 * 3600

    def handle_request(self, request):
        if top_list := re.fullmatch(r"/top/en.wikipedia/all-access/(\d{4})/(\d\d)/(\d\d)", request.path):
            return self._get_top_list(*top_list.groups())
        if not (name := re.fullmatch(r"/(.+)/(\d{4})/\2-(\d\d)/pageviews-\2\3(\d\d)?-(.+)", request.path)):
            return Response(404, {"title": "Not Found", "status": 404, "detail": "invalid route"})
        start = datetime(int(name[2]), int(name[3]), int(name[4] or 1))
        match name[1], name[5][-8:]:
            case "pageviews", ending if ending.endswith("0000.gz"):
                body = self._build_hourly_dump(start + timedelta(hours=int(name[5][:2])))
            case "pageview_complete", "user.bz2" if name[4]:
                body = self._build_complete_dump(start, start + timedelta(days=1))
            case "pageview_complete/monthly", "user.bz2" if not name[4]:
                body = self._build_complete_dump(start, (start + timedelta(days=31)).replace(day=1))
            case _:
                body = None
        if body is None:
            return Response(404, b"<html><h1>404 Not Found</h1></html>")
        if byte_range := re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", "")):
            return (
                Response(206, body[int(byte_range[1]) :]) if int(byte_range[1]) < len(body) else Response(416)
            )
        return Response(200, body)

    def _is_published(self, end):
        return end.replace(tzinfo=UTC).timestamp() + self.delay <= self.now()

    def _get_top_list(self, year, month, day):
        start = datetime(int(year), int(month), int(day))
        rows = self.views.filter(pl.col("date") == start.date())
        if rows.is_empty() or not self._is_published(start + timedelta(days=1)):
            return NOT_LOADED
        rank = pl.col("views").rank("min", descending=True)
        ranked = rows.select(pl.col("article").str.replace_all(" ", "_"), "views", rank=rank).sort("rank")
        ranked = ranked.filter(pl.col("views").rank("max", descending=True) <= 1000)  # without the last ties
        item = {"project": "en.wikipedia", "access": "all-access", "year": year, "month": month, "day": day}
        return Response(200, {"items": [{**item, "articles": ranked.to_dicts()}]})

    def _build_hourly_dump(self, end):
        day = self.views.filter(pl.col("date") == (end - timedelta(hours=1)).date())
        if day.is_empty() or not self._is_published(end):
            return None
        lines = [
            f"{site} {title} {views} 0\n" for hour, site, title, views in iter_hourly_rows(day) if hour == end
        ]
        other_wikis = ["de Berlin 90000 0\n", "en.b Cookbook 90000 0\n", "en.m.d word 90000 0\n"]
        return gzip.compress("".join(sorted(lines + other_wikis)).encode(), mtime=0)

    def _build_complete_dump(self, start, end):
        rows = self.views.filter(pl.col("date").is_between(start.date(), end.date(), closed="left"))
        if rows.is_empty() or not self._is_published(end):
            return None
        lines = ["de.wikipedia Berlin 3354 desktop 90000 A90000\n"]
        for (article,), days in rows.sort("article", "date").group_by("article", maintain_order=True):
            half = days["views"] // 2
            for access, shares in (("desktop", half), ("mobile-web", days["views"] - half)):
                letters = [chr(65 + (day - start.date()).days) for day in days["date"]]
                counts = "".join(f"{letter}{n}" for letter, n in zip(letters, shares, strict=True) if n)
                if counts:
                    lines.append(
                        f"en.wikipedia {article.replace(' ', '_')} null {access} {shares.sum()} {counts}\n"
                    )
        return bz2.compress("".join(lines).encode())


def build_feed(items):
    """Build the RSS text for (search, traffic, pubDate) items."""
    entries = "".join(
        f"<item><title>{escape(title)}</title><ht:approx_traffic>{traffic}</ht:approx_traffic>"
        f"<link>https://example.org/rss</link><pubDate>{published}</pubDate><ht:news_item>"
        "<ht:news_item_title>A story</ht:news_item_title></ht:news_item></item>"
        for title, traffic, published in items
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?><rss xmlns:ht="https://trends.google.com/trending/rss"'
        f' version="2.0"><channel><title>Daily Search Trends</title>{entries}</channel></rss>'
    ).encode()


class GoogleTrends(MockServer):
    items = ()

    def handle_request(self, request):
        if request.path != "/trending/rss" or "geo" not in request.query:
            return Response(404, b"<html>Error 404</html>")
        return Response(200, build_feed(self.items))


def build_bigquery_error(status, reason):
    return Response(status, {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}})


class BigQuery(MockServer):
    """jobs.insert, jobs.get and jobs.getQueryResults. Queries run in SQLite, and finish on the first poll."""

    TOKEN = "a-token-for-the-mock"
    views = None
    top_terms = ()  # (ISO day, term, rank)
    bytes_per_query = 40 * 10**9
    page_size = 3

    def __init__(self, now):
        super().__init__(now)
        self.billed_jobs = {}  # id -> (job resource, column names, rows)

    def handle_request(self, request):
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return build_bigquery_error(401, "authError")
        if request.body:
            return self._insert_job(request.body)
        match = re.fullmatch(r"/bigquery/v2/projects/my-project/(jobs|queries)/(.+)", request.path)
        if not match or match[2] not in self.billed_jobs or request.query.get("location") != "US":
            return build_bigquery_error(404, "notFound")
        job, names, rows = self.billed_jobs[match[2]]
        if match[1] == "jobs":
            return Response(200, job)
        job["status"] = {"state": "DONE"}
        job["statistics"] = {"query": {"totalBytesBilled": str(self.bytes_per_query)}}
        fields = [{"name": name, "type": COLUMN_TYPES.get(name, "INTEGER")} for name in names]
        result = {
            "jobComplete": True,
            "jobReference": job["jobReference"],
            "schema": {"fields": fields},
            "totalRows": str(len(rows)),
        }
        start = int(request.query.get("pageToken", 0))
        stop = start + int(request.query.get("maxResults", self.page_size))
        if page := rows[start:stop]:
            result["rows"] = [{"f": [{"v": str(value)} for value in row]} for row in page]
        if start < stop < len(rows):
            result["pageToken"] = str(stop)
        return Response(200, result)

    def _insert_job(self, job):
        job_id, config = job["jobReference"]["jobId"], job["configuration"]["query"]
        sql = config["query"]
        if config.get("useLegacySql", True) or ("pageviews" in sql and "WHERE datehour" not in sql):
            return build_bigquery_error(400, "invalidQuery")
        if job["configuration"].get("dryRun"):
            statistics = {"query": {"totalBytesProcessed": str(self.bytes_per_query)}}
            return Response(200, {**job, "status": {"state": "DONE"}, "statistics": statistics})
        if job_id in self.billed_jobs:
            return build_bigquery_error(409, "duplicate")
        if int(config.get("maximumBytesBilled", 2**62)) < self.bytes_per_query:
            return build_bigquery_error(400, "bytesBilledLimitExceeded")
        job = {**job, "status": {"state": "RUNNING"}}
        self.billed_jobs[job_id] = job, *self._run_query(sql)
        return Response(200, job)

    def _run_query(self, sql):
        database = sqlite3.connect(":memory:")
        for year in range(2015, date.today().year + 1):
            table = f"`bigquery-public-data.wikipedia.pageviews_{year}`"
            database.execute(f"CREATE TABLE {table} (datehour, wiki, title, views)")
        for end, *row in iter_hourly_rows(self.views) if self.views is not None else ():
            if end.replace(tzinfo=UTC).timestamp() <= self.now():
                table = f"`bigquery-public-data.wikipedia.pageviews_{end.year}`"
                rows = [(str(end), *row), (str(end), "de", *row[1:])]
                database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", rows)
        table = "`bigquery-public-data.google_trends.top_terms`"
        database.execute(f"CREATE TABLE {table} (refresh_date, term, rank, dma_id)")
        areas = [(*row, area) for row in self.top_terms for area in range(3)]
        database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", areas)
        sql = sql.replace("TIMESTAMP_SUB(datehour, INTERVAL 1 HOUR)", "datetime(datehour, '-1 hour')")
        cursor = database.execute(re.sub(r"(datehour [<>=]+ '[\d-]{10})'", r"\1 00:00:00'", sql))
        result = [column[0] for column in cursor.description], cursor.fetchall()
        database.close()
        return result
