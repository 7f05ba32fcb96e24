"""The decision rule for whether trends help."""

import math
from statistics import NormalDist

from msgspec import Struct

from viralitynet.reporting.intervals import (
    MIN_CLASS_SIZE,
    MIN_DAYS,
    BootstrapStatistic,
    Estimate,
    compute_critical_value,
)

HELP, DO_NOT_HELP, CANNOT_TELL = "help", "do not help", "cannot tell"
MIN_EFFECT_SIZE = 0.003  # the gain in AUC-PR that the paper attributes to trends
POWER = 0.8


class SampleSize(Struct, frozen=True):
    """Counts of the test posts."""

    posts: int = 0
    viral: int = 0
    days: int = 0
    with_trends: int = 0

    @property
    def insufficient_data_reason(self) -> str | None:
        if min(self.viral, self.posts - self.viral) < MIN_CLASS_SIZE:
            return f"fewer than {MIN_CLASS_SIZE} viral test posts, or as few others"
        if self.days < MIN_DAYS:
            return f"fewer than {MIN_DAYS} test days"
        if self.with_trends < self.posts / 2:
            return "most test posts have no trends in their week"
        return None


class Verdict(Struct, frozen=True):
    answer: str
    reason: str
    evidence: SampleSize = SampleSize()
    over_text_year: Estimate | None = None  # over `ModelRoles.baseline`, which the paper calls Text + Year
    over_placebo: Estimate | None = None
    smallest_detectable_gain: float | None = None
    test_posts_needed: int | None = None  # to detect MIN_EFFECT_SIZE


def decide_verdict(
    sample_size: SampleSize,
    over_text_year: BootstrapStatistic,
    over_placebo: BootstrapStatistic | None,
    test_count: int = 1,
) -> Verdict:
    """Decide from the full model's gains in AUC-PR over the model without trends and over the placebo."""
    year_gain = over_text_year.to_estimate(test_count)
    placebo_gain = over_placebo.to_estimate(test_count) if over_placebo else None
    gains = [year_gain, placebo_gain] if placebo_gain else [year_gain]
    if placebo_gain and all(gain.low > 0 for gain in gains):
        answer, reason = HELP, "both intervals lie above zero"
    elif any(gain.high < MIN_EFFECT_SIZE for gain in gains):
        answer, reason = DO_NOT_HELP, f"an interval ends below {MIN_EFFECT_SIZE}"
    elif placebo_gain:
        answer, reason = CANNOT_TELL, f"the intervals allow both no gain and a gain of {MIN_EFFECT_SIZE}"
    else:
        answer, reason = CANNOT_TELL, "the trends cover too few days for a placebo"
    z_score = compute_critical_value(test_count) + NormalDist().inv_cdf(POWER)
    detectable_gain = z_score * max(gain.standard_error for gain in gains)
    # The standard error falls with the square root of the number of posts.
    posts_needed = sample_size.posts * (detectable_gain / MIN_EFFECT_SIZE) ** 2
    test_posts_needed = math.ceil(posts_needed) if math.isfinite(posts_needed) else None
    return Verdict(answer, reason, sample_size, year_gain, placebo_gain, detectable_gain, test_posts_needed)
