"""`viralitynet fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from viralitynet.cli.options import AsJson
from viralitynet.cli.output import print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.platforms.registry import get_feed_platforms
from viralitynet.posts.options import Reading

if TYPE_CHECKING:
    from viralitynet.sources.store import Download

app = typer.Typer()
fetch_app = typer.Typer(help="Download posts or attention data. An interrupted download resumes.")
app.add_typer(fetch_app, name="fetch", no_args_is_help=True)


def _check_output_path(path: Path) -> Path:
    from viralitynet.io.write import check_table_path

    check_table_path(path)
    return path


Since = Annotated[str | None, Option(metavar="DATE", help="The first UTC day, as 2024-01-31.")]
Until = Annotated[str | None, Option(metavar="DATE", help="The day after the last one.")]
OutputPath = Annotated[
    Path, Option("--out", callback=_check_output_path, help="The table to write: .parquet, .csv or .jsonl.")
]
BaseUrl = Annotated[str | None, Option(help="Another URL for the service.")]
Contact = Annotated[str | None, Option(help="Your email address or URL, sent with each request.")]
Project = Annotated[str | None, Option(envvar="GOOGLE_CLOUD_PROJECT", help="The project BigQuery bills.")]
MaxGb = Annotated[float, Option(min=0, max=1e6, help="The cap on the gigabytes that BigQuery bills.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the bytes that BigQuery would process, and stop.")]
Paths = list[Path] | None


@add_read_options
def download_posts(
    context: typer.Context,
    output_path: OutputPath,
    communities: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Such as r/science or bsky/al.example.")
    ] = None,
    since: Since = None,
    until: Until = None,
    preset: Annotated[Literal["paper"] | None, Option(help="The paper's sample of Reddit.")] = None,
    per_week: Annotated[int | None, Option(help="The maximum posts per community and week.")] = None,
    dump: Annotated[Paths, Option(help="Read this dump or directory instead; may be repeated.")] = None,
    base_url: BaseUrl = None,
    contact: Contact = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    from viralitynet.io.read import find_table_files
    from viralitynet.io.write import check_not_input
    from viralitynet.sources.fetch import Downloader

    if dump:
        check_not_input(output_path, find_table_files(*dump))
    downloader, platform = Downloader(since, until, base_url, contact), str(context.info_name)
    download = downloader.fetch_posts(platform, communities or (), preset, per_week, dump or (), reading)
    _write_download(download, "posts", output_path, as_json)


for platform in get_feed_platforms().values():
    fetch_app.command(platform.name, help=platform.__doc__)(download_posts)


@fetch_app.command("wikipedia")
def download_pageviews(
    output_path: OutputPath,
    since: Since = None,
    until: Until = None,
    via: Annotated[
        Literal["top", "hourly", "daily", "monthly", "bigquery"], Option(help="Top lists, dumps or BigQuery.")
    ] = "top",
    min_views: Annotated[int, Option(help="The minimum daily views, for dumps and BigQuery.")] = 3000,
    project: Project = None,
    max_gb: MaxGb = 100,
    dry_run: DryRun = False,
    base_url: BaseUrl = None,
    contact: Contact = None,
    as_json: AsJson = False,
) -> None:
    """Daily views of English Wikipedia, for `viralitynet trends`."""
    from viralitynet.sources.fetch import Downloader

    downloader = Downloader(since, until, base_url, contact, project, max_gb, dry_run)
    _write_download(downloader.fetch_pageviews(via, min_views), "rows of views", output_path, as_json)


@fetch_app.command("google-trends")
def download_google_trends(
    output_path: OutputPath,
    since: Since = None,
    until: Until = None,
    via: Annotated[Literal["rss", "bigquery"], Option(help="The current feed, or the last 30 days.")] = "rss",
    geo: Annotated[str, Option(help="The feed's country or region.")] = "US",
    export: Annotated[Paths, Option(help="Read this CSV or saved feed instead; may be repeated.")] = None,
    project: Project = None,
    max_gb: MaxGb = 100,
    dry_run: DryRun = False,
    base_url: BaseUrl = None,
    contact: Contact = None,
    as_json: AsJson = False,
) -> None:
    """Trending searches. They are added to the trend table at --out, since Google keeps no past lists."""
    from viralitynet.sources.fetch import Downloader

    downloader = Downloader(since, until, base_url, contact, project, max_gb, dry_run)
    download = downloader.fetch_google_trends(output_path, via, geo, export or ())
    _write_download(download, "trends", output_path, as_json)


def _write_download(download: Download, row_label: str, output_path: Path, as_json: bool) -> None:
    import polars as pl

    from viralitynet.io.write import write_table

    table, details = download
    if details.get("dry_run"):
        print_result(details, as_json, f"The queries would process up to {details['bytes']:,} bytes.")
        return
    write_table(table, output_path)
    post_times = pl.from_epoch("created_utc").dt.replace_time_zone("UTC")
    times = table.select("date" if "date" in table else post_times).to_series()
    first, last = times.drop_nulls().sort()[[0, -1]]
    summary = {"out": str(output_path), "rows": len(table), "first": first, "last": last, **details}
    message = f"Wrote {len(table):,} {row_label}, {first:%Y-%m-%d} to {last:%Y-%m-%d}, to {output_path}."
    print_result(summary, as_json, message)
