"""Rate limits, retries and size limits of the HTTP client."""

import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.mocks.server import BAD_GATEWAY, Response
from viralitynet.errors import InputError
from viralitynet.io import http, service
from viralitynet.io.http import Client
from viralitynet.io.service import ServiceError
from viralitynet.platforms.registry import PLATFORMS
from viralitynet.sources import services


@pytest.fixture
def delays(monkeypatch):
    """The client's sleeps at the default pace, on a fake clock."""
    durations = []

    class Clock:
        sleep = staticmethod(durations.append)
        monotonic = staticmethod(lambda: sum(durations))
        time = staticmethod(lambda: 1_700_000_000 + sum(durations))

    monkeypatch.setattr(http, "time", Clock)
    monkeypatch.setenv("VIRALITYNET_PACE", "1")
    return durations


def send_request(client):
    return client.request("/trending/rss", service.Response.check_status, params={"geo": "US"})


@pytest.mark.parametrize(
    ("service", "contact", "min_interval"),
    [
        (PLATFORMS["reddit"].service, None, 1 / 2),
        (PLATFORMS["hackernews"].service, None, 3600 / 10_000),
        (services.WIKIPEDIA, None, 60 / 10),
        (services.WIKIPEDIA, "me@example.org", 60 / 200),
    ],
)
def test_request_respects_rate_limit(internet, delays, service, contact, min_interval):
    with Client(service, internet.google.url, contact) as client:
        for _ in range(3):
            send_request(client)
    assert delays[0] == 0 and all(min_interval <= delay < 1.2 * min_interval for delay in delays[1:])
    agent = internet.google.requests[0].headers["User-Agent"]
    assert agent.startswith("viralitynet/") and ("(me@example.org)" in agent) == bool(contact)


@pytest.mark.parametrize(
    "fault",
    [
        Response(429, headers={"Retry-After": 40}),
        Response(503, headers={"Retry-After": formatdate(1_700_000_040, usegmt=True)}),
        Response(429, headers={"X-RateLimit-Reset": 40}),
        Response(429, headers={"X-RateLimit-Reset-At": 1_700_000_040}),
        Response(429, headers={"X-RateLimit-Reset-At": 1_700_000_040_000}),
        Response(200, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 40}),
    ],
)
def test_request_respects_delay_headers(internet, delays, fault):
    internet.google.inject_faults(fault)
    with Client(services.GOOGLE_TRENDS) as client:
        send_request(client)
        send_request(client)
    assert delays[1] == pytest.approx(40)


def test_request_respects_retry_after_at_pace_zero(internet):
    internet.google.inject_faults(Response(429, headers={"Retry-After": "0.2"}))
    started = time.monotonic()
    with Client(services.GOOGLE_TRENDS) as client:
        send_request(client)
    assert internet.google.requests[1].timestamp - started >= 0.2


def test_request_backs_off_and_stops_after_max_attempts(internet, delays):
    internet.google.outage = BAD_GATEWAY
    with Client(services.GOOGLE_TRENDS) as client, pytest.raises(ServiceError, match="HTTP 526"):
        send_request(client)
    assert len(internet.google.requests) == 8
    assert delays[1] == 1 and all(later == 2 * earlier for earlier, later in pairwise(delays[1:]))


def test_request_fails_on_excessive_delay(internet, delays):
    internet.google.inject_faults(Response(429, headers={"Retry-After": 7200}))
    with Client(services.GOOGLE_TRENDS) as client, pytest.raises(ServiceError, match="120 minutes"):
        send_request(client)
    assert sum(delays) == 0 and len(internet.google.requests) == 1


def test_request_rejects_oversized_response(internet, monkeypatch):
    monkeypatch.setattr(http, "MAX_RESPONSE_BYTES", 1 << 20)
    internet.google.inject_faults(Response(200, bytes(2 << 20)))
    with Client(services.GOOGLE_TRENDS) as client, pytest.raises(ServiceError, match="over 1 MiB"):
        send_request(client)


@pytest.mark.parametrize(
    ("variable", "value", "code"),
    [
        ("VIRALITYNET_GOOGLE_TRENDS_URL", "localhost", "invalid_url"),
        ("VIRALITYNET_CONTACT", "me\r\nX-Other: 1", "invalid_contact"),
        ("VIRALITYNET_PACE", "fast", "invalid_pace"),
    ],
)
def test_client_rejects_invalid_setting(monkeypatch, variable, value, code):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError) as caught:
        Client(services.GOOGLE_TRENDS)
    assert caught.value.code == code and value in caught.value.values.values()
