"""The page with a model of the headlines preset, in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from viralitynet.reloading import ModelReloader

TITLES = ["Nurses discuss the local water plan", "Nurses discuss the local water plan, a new video shows"]


@pytest.fixture(scope="module")
def client(start_server, headline_directory):
    with start_server(ModelReloader(headline_directory)) as client:
        yield client


def test_drafts_tab_shows_chance_of_winning_and_hides_fields_of_posts(page, headline_model):
    failed_urls = []
    page.on("response", lambda response: response.status >= 400 and failed_urls.append(response.url))
    page.goto("/")
    page.get_by_role("textbox", name="Draft A").fill(TITLES[0])
    expect(page.locator(".scored .outcome")).to_have_text("chance of beating a typical title")
    page.get_by_role("textbox", name="Draft B").fill(TITLES[1])
    winner, loser = headline_model.compare(TITLES).options
    assert winner.title == TITLES[1]
    expect(page.locator(".probability")).to_have_text([f"{item.probability:.1%}" for item in (loser, winner)])
    expect(page.locator(".draft").last).to_contain_text(
        re.compile(
            f"chance of winning a test.*more clicks than a typical title · lift {winner.lift:.2f}", re.S
        )
    )
    expect(page.locator("#verdict")).to_contain_text("Draft B is first, and Draft A second.")
    expect(page.locator("#explanation li.positive").first).to_contain_text("video")
    for selector in ("#community", "#time", "#deadline", "#week", "#communities", "#trending", "#tab-queue"):
        expect(page.locator(selector)).to_be_hidden()
    page.get_by_role("textbox", name="Draft B").fill("to the of and to a in that is to for the of to")
    expect(page.locator("#verdict")).to_contain_text("Only Draft A can be recommended")
    expect(page.locator(".probability").last).not_to_contain_text("%")
    assert failed_urls == []


def test_open_tab_follows_change_of_model(page, start_server, forecaster, headline_model, tmp_path):
    forecaster.save(tmp_path / "model")
    reloader, link = ModelReloader(tmp_path / "model"), page.get_by_role("link", name="Models")
    with start_server(reloader) as client:
        page.goto(str(client.base_url))
        page.get_by_role("textbox", name="Draft A").fill("Nurses begin a clinical trial")
        expect(page.locator(".scored .outcome")).to_have_text("chance of going viral")
        expect(link).to_be_hidden()
        headline_model.save(tmp_path / "model")
        reloader.model_name = "Our tests"
        expect(page.locator(".scored .outcome")).to_have_text("chance of beating a typical title")
        expect(page.locator("#community")).to_be_hidden()
        expect(page.locator("#model-name")).to_have_text("Our tests")
        expect(link).to_have_attribute("href", "start")


def test_other_tabs_show_lift_and_plain_verdict(page, headline_model):
    page.goto("/#queue")
    page.get_by_role("tab", name="Drafts", selected=True).press("ArrowRight")
    content = "title\n" + "".join(f'"{title}"\n' for title in TITLES)
    view = page.locator("#score-view")
    expect(view).to_be_visible()
    view.locator("[type=file]").set_input_files(
        {"name": "plan.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    lifts = headline_model.predict(TITLES)["lift"].sort(descending=True)
    expect(view.locator(".value b")).to_have_text([f"{lift:.2f}" for lift in lifts])

    page.get_by_role("tab", name="Model").click()
    verdict = page.locator("#model-view .page-title")
    expect(verdict).to_contain_text("A coin gets 50.")
    win_count = int(re.search(r"(\d+) times in 100", verdict.inner_text())[1])
    assert win_count == pytest.approx(100 * headline_model.card["held_out"]["accuracy"], abs=0.5)
    page.get_by_text("Technical details").click()
    expect(page.locator("#model-view")).to_contain_text("Pairwise accuracy")
    expect(page.locator("#model-view")).not_to_contain_text(re.compile("viral|undefined|NaN"))
