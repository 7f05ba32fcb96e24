"""The alert budget: a deterministic token bucket whose clock is a watermark over the posts' timestamps."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from viralitynet.errors import InputError
from viralitynet.timeutils import DAY, HOUR

MAX_BUDGET = 10_000
_PERIOD_SECONDS, _PERIOD_COUNT = 6 * HOUR, 12  # a sliding window of three days
_MAX_GAP_SECONDS = DAY // 2  # a longer gap is an outage, which must not lower the estimated post rate
_RATE_FACTOR = 3  # a full bucket multiplies the target rate by this, and full debt divides it
_PRIOR_POSTS, _PRIOR_SECONDS = 50, 300
_WATERMARK_QUORUM = 3  # posts needed to advance the watermark, so that one wrong timestamp cannot
_MAX_COMMUNITIES = 200  # for each period; any others compete only in the overall ranking
_MAX_LATE_POSTS = 50  # consecutive late posts that reset the watermark


class PrioritySample(Struct):
    post_count: int = field(default=0, name="posts")
    top_priorities: list[float] = field(default_factory=list, name="best")  # ascending

    def add_priority(self, priority: float, top_size: int) -> None:
        self.post_count += 1
        insort(self.top_priorities, priority)
        del self.top_priorities[:-top_size]


class PeriodStatistics(PrioritySample):
    seconds: float = 0
    communities: dict[str, PrioritySample] = field(default_factory=dict)


class TokenBucketState(Struct):
    watermark: int | None = field(default=None, name="clock")
    tokens: float = field(default=0, name="credit")
    timestamps_ahead: list[int] = field(default_factory=list, name="ahead")
    seen_count: int = 0  # including the posts that were filtered out
    late_count: int = field(default=0, name="late")
    periods: list[PeriodStatistics] = field(default_factory=lambda: [PeriodStatistics()])


def check_budget(budget: float) -> None:
    if not 0 < budget <= MAX_BUDGET:
        raise InputError("invalid_budget", t"`budget` must be above 0, up to {MAX_BUDGET:,}, not {budget:g}.")


class AlertRateLimiter:
    """Alerts on a post if its priority is exceeded at most about `budget` times a day.

    Tokens accrue evenly and an alert costs one. A surplus lowers the threshold and a debt raises it, up to
    `burst` tokens either way. `prior` is a sample of typical priorities, which judges the first posts.

    A post also qualifies by its rank within its community. About half of the budget is split evenly between
    the communities in this way, so that neither high scores nor many posts let one of them take it all.
    """

    def __init__(
        self,
        budget: float,
        prior: Sequence[float] = (),
        state: TokenBucketState | None = None,
        community_priors: Mapping[str, Sequence[float]] | None = None,
    ):
        check_budget(budget)
        self.budget, self.burst, self.prior = budget, max(2, budget / 4), sorted(prior)
        self._community_priors = {name: sorted(values) for name, values in (community_priors or {}).items()}
        self.state = state or TokenBucketState()
        self.state.tokens = min(max(self.state.tokens, -self.burst), self.burst)
        self._top_size = 2 + int(
            _RATE_FACTOR * budget * _PERIOD_COUNT * (_PERIOD_SECONDS + _MAX_GAP_SECONDS) / DAY
        )

    def should_alert(self, timestamp: int, priority: float, community: str = "") -> bool:
        """Record a post, and spend a token if it merits an alert."""
        state = self.state
        if not self.advance_watermark(timestamp):
            return False
        community_count = len({community}.union(*(period.communities for period in state.periods)))
        rate = self._estimate_exceedance_rate(priority, state.periods, self.prior)
        period = state.periods[-1]
        if community in period.communities or len(period.communities) < _MAX_COMMUNITIES:
            samples = [
                other.communities[community] for other in state.periods if community in other.communities
            ]
            prior = self._community_priors.get(community, [])
            rate = min(rate, community_count * self._estimate_exceedance_rate(priority, samples, prior))
            sample = period.communities.setdefault(community, PrioritySample())
            sample.add_priority(priority, 2 + self._top_size // len(period.communities))
        period.add_priority(priority, self._top_size)
        # The two rankings together select this multiple of what one selects, if one community leads.
        rate *= 2 - 1 / community_count
        target_rate = self.budget * _RATE_FACTOR ** (state.tokens / self.burst)
        is_alert = state.tokens - 1 >= -self.burst and rate <= target_rate
        if is_alert:
            state.tokens -= 1
        return bool(is_alert)

    def refund_token(self) -> None:
        self.state.tokens += 1

    def _estimate_exceedance_rate(
        self, priority: float, samples: Sequence[PrioritySample], prior: list[float]
    ) -> float:
        """Estimate how many posts a day exceed `priority`."""
        post_count = sum(sample.post_count for sample in samples)
        count_above = sum(_count_above(sample.top_priorities, priority) for sample in samples)
        prior_share = _count_above(prior, priority) / len(prior) if prior else 0.5
        prior_weight = _PRIOR_POSTS if prior else 1
        share = (count_above + prior_weight * prior_share) / (post_count + prior_weight)
        seconds = sum(period.seconds for period in self.state.periods)
        return share * (post_count + 1) * DAY / (seconds + _PRIOR_SECONDS)

    def advance_watermark(self, timestamp: int) -> bool:
        """Return False for a late post: one that is over a day behind the watermark."""
        state = self.state
        seen_count = max(state.seen_count, sum(period.post_count for period in state.periods))
        state.seen_count = seen_count + 1
        if state.watermark is None or seen_count < _WATERMARK_QUORUM:
            state.watermark = min(timestamp, state.watermark or timestamp)
        state.late_count = state.late_count + 1 if timestamp < state.watermark - DAY else 0
        if state.late_count >= _MAX_LATE_POSTS:
            state.watermark, state.timestamps_ahead, state.late_count = timestamp, [], 0
        if timestamp > state.watermark:
            state.timestamps_ahead = [*state.timestamps_ahead, timestamp][-_WATERMARK_QUORUM:]
            if len(state.timestamps_ahead) == _WATERMARK_QUORUM:
                elapsed = max(min(state.timestamps_ahead) - state.watermark, 0)
                state.watermark += elapsed
                state.tokens = min(state.tokens + elapsed * self.budget / DAY, self.burst)
                if state.periods[-1].seconds >= _PERIOD_SECONDS:
                    state.periods = [*state.periods, PeriodStatistics()][-_PERIOD_COUNT:]
                state.periods[-1].seconds += min(elapsed, _MAX_GAP_SECONDS)
        return not state.late_count


def _count_above(ascending: list[float], value: float) -> float:
    """A tie counts as a half."""
    return len(ascending) - (bisect_left(ascending, value) + bisect_right(ascending, value)) / 2
