"""Real servers on loopback, and a real Chromium."""

import re
import shutil
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.mocks.internet import internet  # noqa: F401
from viralitynet.config import STATIC_ENCODER
from viralitynet.reloading import ModelReloader
from viralitynet.server.runner import Server
from viralitynet.workspace import Workspace
from viralitynet.workspace.serving import WorkspaceReloader

TIMEOUT_MS = 120_000


@pytest.fixture(scope="session")
def start_server():
    @contextmanager
    def run_server(reloader, **options):
        server = Server(reloader, port=0, **options)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            with httpx.Client(base_url=server.url, timeout=300, trust_env=False) as client:
                yield client
        finally:
            server.stop()
            thread.join()

    return run_server


@pytest.fixture(scope="session")
def reloader(forecaster_directory):
    return ModelReloader(forecaster_directory)


@pytest.fixture(scope="session")
def client(start_server, reloader):
    with start_server(reloader) as client:
        yield client


@pytest.fixture(scope="session")
def drafts(dataset):
    return (
        dataset.posts.tail(40)
        .select("title", "subreddit", "created_utc", "author", "url", "selftext")
        .to_dicts()
    )


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Fails the test on a script error, a content policy violation or a request to another host."""

    def open_new_page(client, **options):
        context = browser.new_context(base_url=str(client.base_url), timezone_id="Asia/Tokyo", **options)
        stack.enter_context(context).set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on(
            "request",
            lambda request: re.match(r"(blob:)?http://127\.0\.0\.1:", request.url) or errors.append(request),
        )
        return page

    errors = []
    with ExitStack() as stack:
        yield open_new_page
    assert errors == []


@pytest.fixture
def page(open_page, client):
    return open_page(client)


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "workspace", settings={"encoder": STATIC_ENCODER})
    yield workspace
    if job := workspace.get_job():
        workspace.cancel_job(job.id)


@pytest.fixture
def workspace_client(start_server, workspace):
    with start_server(WorkspaceReloader(workspace)) as client:
        yield client
