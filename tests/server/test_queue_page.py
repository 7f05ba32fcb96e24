"""The Queue tab and its filters, in a real Chromium."""

import polars as pl
import pytest
from playwright.sync_api import expect

from viralitynet.reloading import ModelReloader
from viralitynet.triage.queue import queue


@pytest.fixture
def posts(dataset):
    """60 posts over 59 hours."""
    posts = dataset.posts.unique("title", maintain_order=True).tail(60).select("id", "title", "subreddit")
    return posts.with_columns(created_utc=dataset.posts["created_utc"].max() + 3600 * pl.int_range(1, 61))


def test_live_queue_follows_file_and_keeps_scroll_and_reviews(
    page, start_server, forecaster_directory, posts, tmp_path
):
    (history := tmp_path / "live.jsonl").touch()
    with start_server(ModelReloader(forecaster_directory, history=[history])) as client:
        page.goto(f"{client.base_url}/#queue")
        view, rows = page.get_by_role("tabpanel"), page.locator("#queue-upload .posts li")
        expect(view).to_contain_text("There are no posts to review yet.")
        posts.head(12).write_ndjson(history)
        expect(view).to_contain_text("ranks 12 posts")
        expect(rows.first).to_contain_text("points forecast")

        page.reload()
        reviewed_row = rows.filter(has_text=rows.first.locator(".headline").inner_text())
        reviewed_row.get_by_label("Reviewed").check()
        page.evaluate("scrollTo(0, 500)")
        replacement = posts.slice(12, 1).with_columns(title=pl.lit("A zeppelin lands in Lima"))
        removed_title = rows.last.locator(".headline").inner_text()
        pl.concat([posts.head(12).filter(pl.col("title") != removed_title), replacement]).write_ndjson(
            history
        )
        expect(rows.filter(has=page.locator(".new")).locator(".headline")).to_contain_text(["A zeppelin"])
        expect(view).not_to_contain_text(removed_title)
        assert page.evaluate("scrollY") == 500
        expect(reviewed_row.get_by_label("Reviewed")).to_be_checked()

        posts.tail(3).write_csv(tmp_path / "other.csv")
        view.locator(".dropzone [type=file]").set_input_files(tmp_path / "other.csv")
        expect(view).to_contain_text("From other.csv")
        view.get_by_role("button", name="Back to the live queue").click()
        expect(view).to_contain_text("A zeppelin")
        expect(reviewed_row.get_by_label("Reviewed")).to_be_checked()


def test_queue_filters_and_span_match_python(page, forecaster, posts, tmp_path):
    titles = ["Ballot fraud is alleged in the poll", "Daily poll thread", "Pollen day"]
    posts = posts.with_columns(pl.Series("title", [*posts["title"][:-3], *titles]))
    posts.write_csv(tmp_path / "today.csv")
    page.goto("/#queue")
    view, headlines = page.get_by_role("tabpanel"), page.locator("#queue-upload .headline")

    def set_filter(label, value):
        view.get_by_label(label, exact=True).fill(value)
        page.keyboard.press("Tab")

    view.get_by_label("Span").select_option("24")
    set_filter("With the words", "POLL, unheard of")
    view.locator(".dropzone [type=file]").set_input_files(tmp_path / "today.csv")
    expect(view).to_contain_text("23 posts did not pass the filters. 35 earlier posts are outside this span.")
    assert set(headlines.all_inner_texts()) == set(titles[:2])
    set_filter("Without the words", "daily")
    expect(headlines).to_have_text(titles[:1])
    set_filter("At least × the usual", "1000")  # noqa: RUF001
    expect(view).to_contain_text("No post in the span has a lift of 1000")
    set_filter("With the words", "")
    set_filter("About", "rigged ballots")
    set_filter("At least × the usual", "")  # noqa: RUF001
    expected = queue(forecaster, posts, hours=24, topics="rigged ballots", exclude="daily", store=False)
    assert titles[0] in expected["title"]
    expect(headlines).to_have_text(expected["title"].to_list())

    set_filter("Communities", "r/Chatter")
    set_filter("About", "")
    view.get_by_role("button", name="Include them").click()
    expected = queue(forecaster, posts, hours=100, subreddits="chatter", exclude="daily", store=False)
    expect(headlines).to_have_text(expected["title"].to_list())
    expect(view).not_to_contain_text("outside this span")
