"""The Drafts tab, in a real Chromium whose zone is Asia/Tokyo."""

import re
import threading
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from viralitynet import timeutils
from viralitynet.advice.week import week
from viralitynet.server.runner import Server

TITLES = ["Breaking: Astronomers land a rover on Mars", "Old news: Nurses begin a clinical trial once again"]
NONSENSE = "to the of and to a in that is to for the of to"
NO_SCORE = "\u2013"


@pytest.fixture
def now(page, forecaster, monkeypatch):
    """A Thursday at 14:20 within the trends, on the server and in the browser. Timers keep running."""
    last_day = datetime.fromisoformat(forecaster.data_ends["trends"]).replace(tzinfo=ZoneInfo("Asia/Tokyo"))
    thursday = last_day - timedelta(days=(last_day.weekday() - 3) % 7 + 7)
    return set_clocks(page, monkeypatch, thursday.replace(hour=14, minute=20))


def set_clocks(page, monkeypatch, time):
    monkeypatch.setattr(timeutils, "get_current_time", lambda: int(time.timestamp()))
    page.clock.set_fixed_time(time)
    return time


def open_drafts(page, *titles, url="/"):
    page.goto(url)
    page.get_by_label("Community").select_option("headlines")
    inputs = page.locator(".draft textarea")
    for index, title in enumerate(titles):
        if index >= 2:
            page.get_by_role("button", name="Add a draft").click()
        inputs.nth(index).fill(title)
    return inputs


def expect_scores(page, forecaster, titles, **options):
    result = forecaster.compare(titles, subreddits=["headlines"], best_hours=False, **options)
    by_index = sorted(result.options, key=lambda option: option.title_index)
    expect(page.locator(".scored .probability")).to_have_text([f"{o.probability:.1%}" for o in by_index])
    return result


def expect_best_hour(page, forecaster, title, **options):
    hour = week(forecaster, title, subreddit="headlines", time_zone="Asia/Tokyo", **options).best_hours[0]
    expect(page.locator("#week button b").first).to_have_text(f"{hour.probability:.1%}")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return hour


def test_drafts_are_scored_compared_and_explained_by_keyboard(page, forecaster, now):
    open_drafts(page).first.focus()
    expect(page.locator("#explanation")).to_contain_text("Type a title")
    page.keyboard.insert_text(TITLES[1])
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type(TITLES[0])
    result = expect_scores(page, forecaster, TITLES[::-1])
    expect(page.locator("#verdict")).to_contain_text(result.verdict.message)

    explanation, panel = forecaster.explain(TITLES[0], subreddit="headlines"), page.locator("#explanation")
    strongest = max(explanation.words, key=lambda phrase: abs(phrase.effect)).text
    expect(panel.locator("li span").first).to_have_text(strongest)
    expect(page.locator(".draft").nth(1).locator("mark", has_text=strongest).first).to_be_visible()
    expect(panel.locator(".color-legend mark")).to_have_text(["Raises the chance", "Lowers the chance"])
    expect(page.locator("#trending li").first).to_be_visible()


def test_explanation_shows_every_factor(page, forecaster, now):
    term = page.request.get("/v1/trending").json()["terms"][0]["term"]
    title = f"Breaking: {term} is in the news this week"
    factors = forecaster.explain(title, subreddit="headlines").factors
    assert "trends" in [factor.name for factor in factors]
    open_drafts(page, title)
    rows = page.locator("h3:text('Other factors') + ul li")
    expect(rows).to_contain_text([f"against {factor.against}" for factor in factors])
    expect(rows).to_have_count(len(factors))


def test_keystroke_sends_one_comparison_and_panels_wait_for_a_pause(page, forecaster):
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    inputs, routes = open_drafts(page, TITLES[0][:-4]), []
    expect(page.locator(".scored")).to_have_count(1)
    expect(page.locator(".result[aria-busy=true]")).to_have_count(0)
    page.on("request", lambda request: routes.extend(re.findall(r"/v1/(\w+)", request.url)))
    for character in TITLES[0][-4:]:
        with page.expect_response("**/v1/compare"):
            inputs.first.press(character)
    assert routes == ["compare"] * 4
    expect(page.locator("#explanation")).not_to_contain_text("Phrases")
    page.clock.run_for(250)
    expect(page.locator("#trending p").first).to_be_visible()
    assert routes[4:] == ["explain", "week", "communities", "trending"]


@pytest.mark.parametrize(
    ("call", "expected_badge"),
    [("clear", "Best"), ("too close to call", "Too close to call"), ("too few pairs", "Highest")],
)
def test_only_a_clear_lead_is_called_best(page, call, expected_badge):
    def replace_verdict(route):
        route.fulfill(json=route.fetch().json() | {"verdict": {"call": call, "message": "The verdict."}})

    page.route("**/v1/compare", replace_verdict)
    open_drafts(page, *TITLES)
    expect(page.locator("#verdict")).to_contain_text("The verdict.")
    expect(page.locator(".draft .badge").first).to_have_text(expected_badge)
    expect(page.locator(".draft .badge:text-is('Best')")).to_have_count(int(call == "clear"))
    page.unroute_all(behavior="ignoreErrors")


def test_equal_titles_tie_and_invalid_titles_get_their_own_notes(page, dataset):
    too_long = ". ".join(dataset.posts["title"].unique(maintain_order=True).head(8))
    open_drafts(page, TITLES[0], TITLES[0], too_long, "\u200b", NONSENSE)
    expect(page.locator(".draft .status")).to_have_text(["Tie", "Tie", "Too long", "", "Not a title"])
    expect(page.locator(".probability")).to_contain_text(["%", "%", "%", NO_SCORE, NO_SCORE])
    notes = ["", "", re.compile("300"), "This title has no visible characters.", re.compile(r"\w")]
    expect(page.locator(".draft .note")).to_have_text(notes)
    expect(page.locator("#verdict")).to_contain_text("The model rates Draft A and Draft B the same")
    expect(page.locator("#explanation")).to_contain_text("no score to explain")
    expect(page.locator("#communities")).to_contain_text("No community is suggested")
    expect(page.locator(".heatmap")).to_have_count(0)


def test_off_topic_draft_is_not_ranked_and_has_its_own_note(page):
    open_drafts(page, "How to fix a leaking bathroom faucet with a wrench", TITLES[0])
    expect(page.locator(".draft .status")).to_have_text(["Off topic", ""])
    expect(page.locator(".draft .note")).to_have_text([re.compile("off topic"), ""])
    expect(page.locator("#verdict")).to_contain_text("Only Draft B can be recommended")


def test_drafts_survive_reload_and_visit_to_api_page(page):
    inputs = open_drafts(page, *TITLES)
    page.get_by_role("button", name="Link, author, body").click()
    page.get_by_label("Author").fill("ada")
    page.reload()
    expect(page.locator("#fields")).to_be_hidden()
    expect(page.locator("#toggle-fields")).to_contain_text("1 in use")
    page.get_by_role("link", name="HTTP API").click()
    page.wait_for_url("**/docs")
    page.go_back()
    expect(page.locator(".probability")).to_contain_text(["%", "%"])
    assert [field.input_value() for field in inputs.all()] == TITLES
    expect(page.get_by_label("Community")).to_have_value("headlines")


@pytest.mark.parametrize("width", [360, 1200])
def test_double_click_removes_one_draft_and_undo_restores_it(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    titles = [*TITLES, f"{TITLES[0]} again", f"{TITLES[1]} today"]
    inputs = open_drafts(page, *titles)
    page.get_by_role("button", name="Remove Draft A").dblclick()
    assert [field.input_value() for field in inputs.all()] == titles[1:]
    page.get_by_role("button", name="Undo removal").click()
    assert [field.input_value() for field in inputs.all()] == titles


def test_author_prefix_is_ignored_and_unknown_author_is_named(page, forecaster, dataset, now):
    author = dataset.posts["author"].drop_nulls().mode().sort()[0]
    open_drafts(page, TITLES[0])
    page.get_by_role("button", name="Link, author, body").click()
    page.get_by_label("Author").fill("u/nobody_has_this_name")
    expect(page.locator("#verdict")).to_contain_text("Unknown author")
    page.get_by_label("Author").fill(f"u/{author}")
    expect(page.locator("#verdict")).not_to_contain_text("Unknown author")
    expect_scores(page, forecaster, TITLES[:1], author=author)


def test_page_recovers_after_server_restart(page, forecaster, reloader, now):
    def start_server(port):
        server = Server(reloader, port=port)
        (thread := threading.Thread(target=server.run)).start()
        return server, thread

    server, thread = start_server(0)
    try:
        inputs = open_drafts(page, TITLES[0], url=server.url)
        expect_scores(page, forecaster, TITLES[:1])
        server.stop()
        thread.join()
        inputs.first.fill(TITLES[1])
        for selector in ("#verdict", "#explanation", "#errors"):
            expect(page.locator(selector)).to_contain_text("The server does not answer")
        expect(page.locator(".probability").first).to_have_text(NO_SCORE)
        server, thread = start_server(int(server.url.rpartition(":")[2]))
        expect_scores(page, forecaster, TITLES[1:])
        expect(page.locator("main")).not_to_contain_text("does not answer")
    finally:
        server.stop()
        thread.join()


def test_score_is_cleared_while_server_hangs(page, forecaster, now):
    inputs, held_routes = open_drafts(page, TITLES[0]), []
    expect_scores(page, forecaster, TITLES[:1])
    page.route("**/v1/compare", lambda route: held_routes.append(route))
    inputs.first.fill(TITLES[1])
    expect(page.locator("#verdict")).to_contain_text(re.compile("slow to answer|does not answer"))
    expect(page.locator(".probability").first).to_have_text(NO_SCORE)
    page.unroute_all(behavior="ignoreErrors")  # which lets the held request continue
    expect_scores(page, forecaster, TITLES[1:])


def test_heat_map_has_dated_rows_and_agrees_with_when(page, forecaster, now):
    open_drafts(page, TITLES[0])
    best_hour = expect_best_hour(page, forecaster, TITLES[0])
    days = [now + timedelta(days=offset) for offset in range(8)]
    expect(page.locator(".heatmap tbody th")).to_have_text([f"{day:%a} {day.day}" for day in days])
    expect(page.locator(".heatmap tbody tr").first.locator("[data-hour]")).to_have_count(9)  # 15:00 to 23:00
    expect(page.locator("#week .legend")).to_contain_text(re.compile(f"{best_hour.probability:.1%}$"))

    selected = page.locator(".heatmap [aria-selected=true]")
    page.locator("[data-hour]").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#time")).to_have_value(f"{days[1]:%Y-%m-%d} 15:00")
    expect(selected).to_have_attribute("data-hour", f"{days[1]:%Y-%m-%d}T15")
    expect_scores(page, forecaster, TITLES[:1], times=[days[1].replace(hour=15, minute=0)])
    page.locator("#time").fill("tomorrow 9am")
    page.keyboard.press("Enter")
    expect(page.locator("#time")).to_have_value(f"{days[1]:%Y-%m-%d} 09:00")
    expect(selected).to_have_attribute("data-hour", f"{days[1]:%Y-%m-%d}T09")
    page.get_by_role("button", name="Use now").click()
    expect(selected).to_have_count(0)


def test_tab_key_reaches_heat_map_of_first_draft(page, forecaster, now):
    open_drafts(page, *TITLES).first.click()
    expect_best_hour(page, forecaster, TITLES[0])
    for _ in range(4):  # Remove B, Draft B, Add a draft, the heat map
        page.keyboard.press("Tab")
    expect(page.locator("[data-hour]").first).to_be_focused()
    expect(page.locator(".draft.selected .name")).to_have_text("Draft A")
    expect(page.locator("#week-title")).to_contain_text("Draft A")


def test_deadline_limits_heat_map_and_when(page, forecaster, now):
    open_drafts(page, TITLES[0])
    page.get_by_role("textbox", name="Deadline").fill("6pm")
    expect(page.locator("#deadline-caption")).to_contain_text(re.compile("Thu.*18:00"))
    expect(page.locator("[data-hour]")).to_have_count(4)
    expect_best_hour(page, forecaster, TITLES[0], deadline=now.replace(hour=18, minute=0))
    page.locator("#time").fill("tomorrow 9am")
    expect(page.locator("#verdict")).to_contain_text("after the deadline")
    page.get_by_role("button", name="Remove the deadline").click()
    expect(page.locator("[data-hour]")).to_have_count(168)


def test_half_typed_date_is_reported_and_not_scored(page):
    open_drafts(page, TITLES[0])
    expect(page.locator(".scored")).to_have_count(1)
    page.locator("#time").fill("2021-0")
    expect(page.locator("#verdict")).to_contain_text("“2021-0” under When is not a complete time")
    expect(page.locator("#time")).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".scored, .heatmap")).to_have_count(0)


def test_now_moves_on_overnight(page, forecaster, monkeypatch, now):
    open_drafts(page, TITLES[0])
    first_cell = page.locator("[data-hour]").first
    expect(first_cell).to_have_attribute("data-hour", f"{now:%Y-%m-%d}T15")
    morning = set_clocks(page, monkeypatch, now + timedelta(hours=18))
    expect(first_cell).to_have_attribute("data-hour", f"{morning:%Y-%m-%d}T09")
    expect_scores(page, forecaster, TITLES[:1], times=[morning])


def test_date_before_trends_has_no_data(page):
    open_drafts(page, TITLES[0])
    page.locator("#time").fill("2010-05-05 10:00")
    for selector in ("#trending", "#explanation"):
        expect(page.locator(selector)).to_contain_text("There is no data on trends")
    expect(page.locator("#drafts-view")).not_to_contain_text("Nothing spiked")


def test_where_to_post_lists_suggestions_and_selects_one(page, forecaster, now):
    names = [suggestion.subreddit for suggestion in forecaster.suggest_communities(TITLES[0]).communities]
    open_drafts(page, TITLES[0])
    buttons = page.locator("#communities button")
    expect(buttons).to_have_text(names)
    name = next(name for name in names if name != "headlines")
    buttons.filter(has_text=name).press("Enter")
    expect(page.get_by_label("Community")).to_have_value(name)
    expected = forecaster.compare(TITLES[:1], subreddits=[name], best_hours=False).options[0]
    expect(page.locator(".probability").first).to_have_text(f"{expected.probability:.1%}")


def test_heat_map_shows_note_without_hours(page):
    changes = {"hours": [], "best_hours": [], "hours_note": "The training posts have dates only."}
    page.route("**/v1/week", lambda route: route.fulfill(json=route.fetch().json() | changes))
    open_drafts(page, TITLES[0])
    expect(page.locator("#week")).to_have_text(changes["hours_note"])
    page.unroute_all(behavior="ignoreErrors")
