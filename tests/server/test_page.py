"""The page as a whole, its Model tab and its uploads, in a real Chromium."""

import re
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from playwright.sync_api import expect

from viralitynet import timeutils
from viralitynet.triage.queue import queue

TITLES = ["Breaking: Astronomers land a rover on Mars", "Old news: Nurses begin a clinical trial once again"]
MARKUP = '<img src=x onerror="document.title=1"> <b>bold</b>'


def test_page_fits_phone_and_escapes_markup(page, forecaster):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto("/")
    page.get_by_role("button", name="Add a draft").click()
    page.keyboard.insert_text(f"{MARKUP} {'x' * 120}")
    page.get_by_role("textbox", name="Draft B").fill(TITLES[0])
    expect(page.locator("#explanation")).to_contain_text("Phrases")
    expect(page.locator(".heatmap")).to_be_visible()
    expect(page.locator(".highlights").nth(2)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 23, 22)"
    page.get_by_role("button", name="Remove Draft A").click()
    expect(page.locator(".draft")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("tab", name="Drafts").press("End")
    page.get_by_text("Technical details").press("Enter")
    expect(page.locator(".chart circle")).to_have_count(10)
    low, high = forecaster.card["held_out"]["auc_roc_interval"]
    expect(page.locator("#model-view")).to_contain_text(f"95% interval: {low:.3f} to {high:.3f}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_model_tab_opens_with_plain_verdict_and_cautions_about_old_data(page, forecaster, monkeypatch):
    holdout, view = forecaster.card["held_out"], page.locator("#model-view")
    top_rate, base_rate = holdout["calibration"][-1]["observed"], holdout["base_rate"]  # the top decile
    page.goto("/#model")
    verdict = view.get_by_role("heading").first
    expect(verdict).to_contain_text(f"went viral, against {100 * base_rate:.0f} in 100 of all posts.")
    top_count = int(re.match(r"Of the posts it liked best, (\d+) in 100", verdict.inner_text())[1])
    assert top_count == pytest.approx(100 * top_rate, abs=5)
    expect(view).to_contain_text(re.compile("Its data is old.*Its trends are old"))
    assert not re.search("AUC|percentile|Calibration|interval|MiniLM", view.inner_text())

    last_post = int(datetime.fromisoformat(forecaster.data_ends["posts"]).timestamp())
    monkeypatch.setattr(timeutils, "get_current_time", lambda: last_post + 3600)
    page.reload()
    expect(verdict).to_contain_text("liked best")
    expect(view).not_to_contain_text(re.compile("(is|are) old"))


def test_model_tab_warns_when_accuracy_may_be_chance(page, client):
    model = client.get("/v1/model").json() | {"wording_win_rate": None}
    model["card"]["held_out"]["auc_roc_interval"] = [0.48, 0.6]
    page.route("**/v1/model", lambda route: route.fulfill(json=model))
    page.goto("/#model")
    expect(page.locator("#model-view")).to_contain_text(
        re.compile("not been shown to pick the better of two titles.*Do not rely on it")
    )


def test_upload_tabs_score_download_and_queue(page, forecaster, drafts, tmp_path):
    posts = pl.DataFrame([{**drafts[0], "title": f"={MARKUP}", "url": "javascript:alert(1)"}, *drafts[1:8]])
    posts = posts.drop("selftext")  # which would be read as the title
    posts.rename({"title": "Our wording"}).write_csv(tmp_path / "odd.csv")
    posts.write_csv(tmp_path / "today.csv")
    page.goto("/#score")
    view = page.get_by_role("tabpanel")
    view.locator("[type=file]").set_input_files(tmp_path / "odd.csv")
    expect(view).to_contain_text("odd.csv was not scored.")
    view.get_by_label("Column of titles").fill("Our wording")
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        view.get_by_role("link", name="Download CSV").click()
    scored = pl.read_csv(download.value.path())
    assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbf")
    assert download.value.suggested_filename == "odd-scored.csv"
    assert scored["Our wording"][0] == scored["title"][0] == f"'={MARKUP}"
    expected = forecaster.predict(posts, store=False)["probability"].to_list()
    assert scored["probability"].to_list() == pytest.approx(expected, abs=0.005)

    page.get_by_role("tab", name="Queue").click()
    expect(view).to_contain_text("look at first")
    view.locator(".dropzone [type=file]").set_input_files(tmp_path / "today.csv")
    expect(view.locator(".headline")).to_have_text(queue(forecaster, posts, store=False)["title"].to_list())
    assert page.locator("main img, a[href^=javascript]").count() == 0


def test_score_tab_shows_reader_warnings_and_downloads_workbook(page, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "plan.xlsx") as workbook:
        pl.DataFrame({"Headline": TITLES, "Date": ["2027-01-08", "TBD"]}).write_excel(workbook, "This week")
        pl.DataFrame({"Headline": ["Old"]}).write_excel(workbook, "Archive")
    page.goto("/#score")
    view = page.get_by_role("tabpanel")
    view.locator("[type=file]").set_input_files(tmp_path / "plan.xlsx")
    with page.expect_download() as download:
        view.get_by_role("link", name="Download workbook").click()
    expect(view).to_contain_text("'This week'")
    expect(view).to_contain_text("The time 'TBD' was not understood")
    assert download.value.suggested_filename == "plan-scored.xlsx"
    assert pl.read_excel(download.value.path().read_bytes())["Headline"].to_list() == TITLES
    view.get_by_text("Reading options").click()
    view.get_by_label("Worksheet").fill("Archive")
    page.keyboard.press("Enter")
    expect(view.locator(".headline")).to_have_text(["Old"])


def test_score_tab_opens_options_for_ambiguous_dates(page):
    page.goto("/#score")
    view = page.get_by_role("tabpanel")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"title,created_utc\nA comet,03/04/2021\n"}
    view.locator("[type=file]").set_input_files(file)
    view.get_by_role("combobox").select_option("dmy")
    expect(view.locator(".posts")).to_contain_text("3 Apr 2021")


def test_page_prompts_for_token(page, start_server, reloader):
    with start_server(reloader, token="a-secret-for-tests-only") as client:
        page.goto(str(client.base_url))
        page.get_by_role("textbox", name="Token").fill("a-wrong-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token is not right.")
        page.get_by_role("textbox", name="Token").fill("a-secret-for-tests-only")
        page.keyboard.press("Enter")
        page.get_by_role("textbox", name="Draft A").fill(TITLES[0])
        expect(page.locator(".probability").first).to_contain_text("%")


def test_docs_page_lists_routes_and_executes_request(page, client):
    page.goto("/docs")
    paths = list(client.get("/openapi.json").json()["paths"])
    expect(page.locator(".opblock-summary-path")).to_have_text(paths)
    page.locator("[data-path='/v1/predict']").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text(
        re.compile(r'200.*"probability": 0\.', re.S)
    )
