import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from viralitynet.errors import InputError
from viralitynet.timeutils import DAY, HOUR
from viralitynet.triage.rate_limiter import AlertRateLimiter, TokenBucketState


def simulate_stream(per_day, days=20):
    """Posts with a busy and a quiet half of each day."""
    rng = np.random.default_rng(0)
    times = rng.uniform(0, days * DAY, 2 * per_day * days)
    times = np.sort(times[rng.random(len(times)) < 0.5 + 0.4 * np.sin(2 * np.pi * times / DAY)])
    return times.astype(int) + 19_000 * DAY, rng.lognormal(0, 1, len(times))


def replay_stream(limiter, times, priorities):
    posts = zip(times, priorities, strict=True)
    return np.array([limiter.should_alert(int(time), float(priority)) for time, priority in posts], bool)


def count_daily_alerts(times, flags):
    days = times // DAY - times[0] // DAY
    return np.bincount(days[flags], minlength=days[-1] + 1)


@pytest.mark.parametrize("per_day", [60, 1000])
def test_should_alert_meets_budget_with_top_posts(per_day):
    times, priorities = simulate_stream(per_day)
    flags = replay_stream(AlertRateLimiter(20), times, priorities)
    counts = count_daily_alerts(times, flags)
    assert 19 <= counts.mean() <= 21
    assert 12 <= counts.min() <= counts.max() <= 28
    is_top_post = priorities >= np.sort(priorities)[-flags.sum()]
    assert is_top_post[flags].mean() > 0.75


def test_should_alert_flags_most_of_sparse_stream():
    assert replay_stream(AlertRateLimiter(20), *simulate_stream(8)).mean() > 0.95


@pytest.mark.parametrize("factor", [0.1, 10])
def test_should_alert_adapts_to_priority_shift(factor):
    times, priorities = simulate_stream(300)
    priorities[times > times[0] + 10 * DAY] *= factor
    assert (
        18
        <= count_daily_alerts(times, replay_stream(AlertRateLimiter(20), times, priorities))[14:].mean()
        <= 22
    )


@given(st.lists(st.tuples(st.integers(0, 2 * HOUR), st.floats(0, 1e6)), max_size=300), st.integers(1, 100))
def test_should_alert_respects_token_bucket_bound(steps, per_day):
    times = np.cumsum([gap for gap, _ in steps], dtype=int)
    limiter = AlertRateLimiter(per_day)
    flagged = times[replay_stream(limiter, times, [priority for _, priority in steps])]
    lag = 2 * 2 * HOUR  # the watermark lags by two posts
    for index, start in enumerate(flagged):
        allowed = (flagged[index:] - start + lag) * per_day / DAY + 2 * limiter.burst
        assert (np.arange(1, len(allowed) + 1) <= allowed).all()


def test_should_alert_spreads_alerts_under_rising_priorities():
    times = np.arange(0, DAY, 30)
    flags = replay_stream(AlertRateLimiter(20), times, np.arange(len(times)))
    assert flags[times < HOUR].sum() <= 6
    assert flags[times >= 18 * HOUR].sum() >= 4
    assert flags.sum() <= 25


def test_should_alert_uses_prior_for_first_post():
    prior = list(range(1000))
    assert AlertRateLimiter(20, prior).should_alert(0, 999)
    assert not AlertRateLimiter(20, prior).should_alert(0, 500)


@pytest.mark.parametrize("index", [0, 1000])
@pytest.mark.parametrize("offset", [400 * DAY, 20 * HOUR, -400 * DAY])
def test_watermark_tolerates_one_wrong_timestamp(index, offset):
    times, priorities = simulate_stream(300, 6)
    corrupted_times = times.copy()
    corrupted_times[index] += offset
    counts = count_daily_alerts(times, replay_stream(AlertRateLimiter(20), corrupted_times, priorities))
    assert counts[1:].min() >= 14
    assert abs(counts.sum() - 120) <= 6


def test_watermark_rejects_late_post_and_resets_after_many():
    times, priorities = simulate_stream(300, 6)
    limiter = AlertRateLimiter(20)
    replay_stream(limiter, times, priorities / 10)
    assert not limiter.should_alert(times[0], 1e9)
    assert 18 <= count_daily_alerts(times, replay_stream(limiter, times, priorities))[1:].mean() <= 22


def test_token_bucket_state_is_small_and_resumes_exactly():
    times, priorities = simulate_stream(3000, 6)
    limiter = AlertRateLimiter(5)
    before = replay_stream(limiter, times[:15_000], priorities[:15_000])
    encoded = msgspec.json.encode(limiter.state)
    after = replay_stream(
        AlertRateLimiter(5, state=msgspec.json.decode(encoded, type=TokenBucketState)),
        times[15_000:],
        priorities[15_000:],
    )
    assert [*before, *after] == list(replay_stream(AlertRateLimiter(5), times, priorities))
    assert len(encoded) < 80_000


def test_token_bucket_state_keeps_stored_keys():
    period = {"seconds": 0, "posts": 0, "best": []}
    expected = {"clock": None, "credit": 0, "ahead": [], "late": 0, "periods": [period]}
    expected["seen_count"], expected["periods"][0]["communities"] = 0, {}
    assert msgspec.to_builtins(TokenBucketState()) == expected


@pytest.mark.parametrize("per_day", [0, -1, float("nan"), 1e9])
def test_rate_limiter_rejects_invalid_budget(per_day):
    with pytest.raises(InputError, match="above 0") as caught:
        AlertRateLimiter(per_day)
    assert caught.value.code == "invalid_budget" and caught.value.values["budget"] is per_day


@pytest.mark.parametrize(("small_share", "small_scale"), [(0.5, 0.01), (0.02, 1), (0.02, 0.01)])
def test_large_community_leaves_budget_for_small_one(small_share, small_scale):
    rng, limiter, alerts = np.random.default_rng(0), AlertRateLimiter(20), []
    for timestamp in range(0, 10 * DAY, 60):
        community = "small" if rng.random() < small_share else "large"
        if limiter.should_alert(
            timestamp, rng.random() * (small_scale if community == "small" else 1), community
        ):
            alerts.append(community)
    assert len(alerts) == pytest.approx(200, abs=10)
    assert 0.25 < alerts.count("small") / len(alerts) < 0.55
