"""The start page in a real Chromium, with real training processes. All posts are simulated."""

import os
import re
import signal
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.mocks.server import BAD_GATEWAY, STALL
from viralitynet import Predictor
from viralitynet.simulate import simulate
from viralitynet.workspace.serving import WorkspaceReloader

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
TITLES = ["Breaking: Astronomers land a rover on Mars", "Old news: Nurses begin a clinical trial once again"]
MARKUP = '<img src=x onerror="alert(1)">'
TOKEN = "a-secret-for-tests-only"


@pytest.fixture(scope="module")
def recent_dataset():
    """It runs past today, because a job's process reads the real clock."""
    start = datetime.now(UTC).date() - timedelta(days=32)
    dataset = simulate(posts=1500, days=35, seed=2, communities=1, start=start)
    return dataset.posts.with_columns(subreddit=pl.lit("science")), dataset.views


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, locator):
    """Press Tab until `locator` has the focus."""
    expect(locator).to_be_attached()
    for _ in range(40):
        if locator.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {locator}")


def press_button(page, name):
    tab_to(page, get_button(page, name))
    page.keyboard.press("Enter")


def expect_heading(page, text):
    expect(page.locator("#job-title")).to_have_text(text)
    assert_page_fits(page)


def assert_page_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def type_drafts(page):
    for label, title in zip("AB", TITLES, strict=True):
        tab_to(page, page.get_by_role("textbox", name=f"Draft {label}"))
        page.keyboard.insert_text(title)
    expect(page.locator(".probability")).to_have_text([re.compile(r"\d%")] * 2)
    expect(page.locator("#verdict")).not_to_be_empty()


def test_feed_to_drafts_by_keyboard_on_phone(open_page, workspace_client, internet, recent_dataset):
    internet.set_data(*recent_dataset)
    internet.wikimedia.outage = BAD_GATEWAY
    page = open_page(workspace_client, **PHONE)
    page.goto("/")
    expect(page.locator("#setup-title")).to_have_text("Train your first model")
    assert_page_fits(page)
    tab_to(page, page.get_by_role("textbox", name="Community"))
    page.keyboard.type("Science")
    tab_to(page, page.get_by_label("Period"))
    page.keyboard.press("ArrowUp")
    press_button(page, "Get the posts")
    expect_heading(page, "A model can learn from r/science")
    expect(page.locator("#job-title")).to_be_focused()
    since = (datetime.now(UTC) - timedelta(days=30)).replace(hour=0, minute=0, second=0).timestamp()
    found_count = int(re.search(r"Found ([\d,]+)", page.locator("#job").inner_text())[1].replace(",", ""))
    expected_count = recent_dataset[0]["created_utc"].is_between(since, internet.now).sum()
    assert found_count == pytest.approx(expected_count, rel=0.1)  # The date may have changed meanwhile.

    press_button(page, "Train the model")
    expect_heading(page, "r/science is ready")
    expect(page.locator("#job .warning", has_text="trends could not be downloaded")).to_contain_text(
        "works without"
    )
    internet.wikimedia.outage = None
    press_button(page, "Close")
    expect(page.locator("#models .warning", has_text="trends could not be downloaded")).to_be_visible()
    press_button(page, "Refresh")
    expect_heading(page, "r/science is up to date")
    expect(page.locator("#job")).not_to_contain_text("trends could not be downloaded")

    press_button(page, "Start drafting")
    type_drafts(page)
    expect(page.locator("#trending li").first).to_be_visible()
    last_day = workspace_client.get("/health").json()["data_ends"]["trends"]
    assert last_day >= str(datetime.now(UTC).date() - timedelta(days=4))


def test_upload_to_drafts_survives_closed_tab_and_restart(
    open_page, start_server, workspace, dataset, tmp_path
):
    posts = dataset.posts.select(
        **{"Teaser": "title", MARKUP: "score", "Went live": pl.from_epoch("created_utc")}
    ).head(1500)
    posts.head(1200).write_csv(tmp_path / "Our posts.csv")
    posts.tail(500).write_csv(tmp_path / "Newer.csv")
    with start_server(WorkspaceReloader(workspace), token=TOKEN) as client:
        page = open_page(client)
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        with page.expect_file_chooser() as chooser:
            expect(page.locator("#setup")).to_be_visible()
            tab_to(page, page.locator("#file"))
            page.keyboard.press("Space")
        chooser.value.set_files(tmp_path / "Our posts.csv")
        expect(page.locator("#unused-columns")).to_have_text(f"Not used: Teaser, {MARKUP}, Went live")
        for label, column in (("Title", "Teaser"), ("Date and time", "Went live"), ("Score (such", MARKUP)):
            page.get_by_role("combobox", name=label).select_option(column)
        expect(page.locator("#title-examples")).to_contain_text(posts["Teaser"][0][:60])
        expect(page.locator("#unused-columns")).to_be_empty()
        get_button(page, "Check the file").click()
        expect(page.locator("#job")).to_contain_text("Found 1,200 posts from 1 July 2021")
        page.get_by_label("Name of the model").fill(MARKUP)
        get_button(page, "Train the model").click()
        expect_heading(page, f"Training {MARKUP}")
        page.close()

    with start_server(WorkspaceReloader(workspace)) as client:
        page = open_page(client, **PHONE)
        page.goto("/start")
        expect_heading(page, f"{MARKUP} is ready")
        get_button(page, "Start drafting").tap()
        type_drafts(page)
        [entry] = workspace.list_models()
        draft = {"title": TITLES[0], "created_utc": 1_630_000_000}
        expected = Predictor.load(workspace.get_model_path(entry.id)).predict([draft])["probability"][0]
        [prediction] = client.post("/v1/predict", json={"posts": [draft]}).json()["predictions"]
        assert prediction["probability"] == pytest.approx(expected, rel=1e-4)

        page.get_by_role("link", name="Models").tap()
        with page.expect_file_chooser() as chooser:
            get_button(page, "Add newer posts").tap()
        chooser.value.set_files(tmp_path / "Newer.csv")
        expect_heading(page, f"{MARKUP} is up to date")
        expect(page.locator("#job")).to_contain_text("It learnt from 1,500 posts")  # 200 are in both files.
        get_button(page, "Close").tap()
        page.on("dialog", lambda dialog: dialog.accept())
        get_button(page, "Delete").tap()
        expect(page.locator("#setup-title")).to_have_text("Train your first model")
        assert client.get("/v1/model").json()["code"] == "no_model"
        assert not [*workspace.storage.directory.glob("*/*")]


def test_upload_of_experiments_trains_headlines_preset(open_page, workspace_client, dataset, tmp_path):
    stories = dataset.posts["title"].head(150)
    rows = [
        {"Split": index, "Title": f"{prefix} {story}", "Impressions": 5000, "Clicks": clicks + index % 7}
        for index, story in enumerate(stories)
        for prefix, clicks in (("Revealed:", 100), ("Report:", 50))
    ]
    pl.DataFrame([*rows, rows[0] | {"Split": -1}]).write_csv(tmp_path / "Tests.csv")
    page = open_page(workspace_client, **PHONE)
    page.goto("/")
    expect(page.locator("#setup")).to_be_visible()
    page.set_input_files("#file", tmp_path / "Tests.csv")
    page.get_by_label("A/B tests of headlines").check()
    page.get_by_role("combobox", name="Test", exact=True).select_option("Split")
    get_button(page, "Check the file").tap()
    expect(page.locator("#job")).to_contain_text("Found 150 tests of 300 headlines")
    expect(page.locator("#job")).to_contain_text("Left out: 1 row from tests of a single headline.")
    get_button(page, "Train the model").tap()
    expect_heading(page, "Tests is ready")
    expect(page.locator("#job")).to_contain_text("A coin would pick 50")
    get_button(page, "Start drafting").tap()
    type_drafts(page)
    titles = [f"{prefix} {dataset.posts['title'][-1]}" for prefix in ("Report:", "Revealed:")]
    options = workspace_client.post("/v1/compare", json={"titles": titles}).json()["options"]
    assert [option["title"] for option in options] == titles[::-1]


def test_killed_job_is_reported_and_can_be_restarted_and_cancelled(
    open_page, workspace_client, workspace, internet
):
    internet.reddit.outage = STALL
    body = {"name": "Science", "data": {"feeds": ["r/science"]}}
    process_id = workspace_client.post("/v1/jobs/train", json=body).json()["job"]["process_id"]
    page = open_page(workspace_client)
    page.goto("/")
    expect(page.locator("#job .step")).to_contain_text("Downloading the posts")
    expect(page.get_by_role("progressbar")).to_be_visible()
    response = workspace_client.post("/v1/jobs/audit", json={"data": body["data"]})
    assert (response.status_code, response.json()["code"]) == (409, "job_running")

    os.kill(process_id, signal.SIGKILL)
    expect_heading(page, "Training of Science stopped unexpectedly")
    press_button(page, "Try again")
    expect_heading(page, "Training Science")
    assert workspace.storage.is_worker_alive()
    press_button(page, "Cancel")
    expect_heading(page, "Training of Science was cancelled")
    assert not workspace.storage.is_worker_alive(exit_timeout=120)
    assert workspace.list_models() == []
    press_button(page, "Go back")
    expect(page.get_by_role("textbox", name="Community")).to_have_value("r/science")
    assert not workspace.storage.temporary_directory.exists()
    page.get_by_role("textbox", name="Community").fill("../posts.csv")
    page.keyboard.press("Enter")
    expect(page.locator("#feed-form").get_by_role("alert")).to_contain_text("file paths are not accepted")
