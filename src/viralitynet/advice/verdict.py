"""Judge an option's lead with evidence about the one thing that differs: wording, community or time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from viralitynet._typing import Float64Array, IndexArray
from viralitynet.advice.scorer import Scorer
from viralitynet.advice.wording import MIN_PAIRS, MIN_WIN_RATE, Z_95, Evidence, PairBasis
from viralitynet.timeutils import DAY, HOUR, get_weekdays

type Basis = Literal["wording", "community", "time"]

_TIME_RADIUS = 3 * HOUR // 2
_PAIR_DESCRIPTIONS = {
    "wording": "pairs of titles for one story",
    "community": "pairs of posts on one story in two communities",
    "time": "pairs of posts at these two times of day",
}
_WINNER_DESCRIPTIONS = {
    "wording": "a title with this lead",
    "community": "a community with this lead",
    "time": "the post at the first time",
}


@dataclass(frozen=True)
class Significance:
    """Of the gap between the first two options."""

    call: Literal["clear", "too close to call", "too few pairs", "one option", "tie", "no relevant option"]
    message: str
    pairs: int = 0  # held-out pairs of posts that differ in `basis`
    win_rate: float | None = None  # of the first option in such a pair
    basis: Basis | None = None


TIE = Significance("tie", "It is a tie: the model rates the first two options the same.")


class OptionKey(NamedTuple):
    title: str  # normalized
    subreddit: str
    timestamp: int


class LeadJudge:
    """Judges the lead of `best` over other options. `drafts` has each title in each community."""

    def __init__(self, scorer: Scorer, drafts: pl.DataFrame, best: OptionKey, hours_note: str | None) -> None:
        self._scorer, self._drafts, self._best, self._hours_note = scorer, drafts, best, hours_note
        self._time_evidence: dict[int, Evidence] = {}

    def judge_lead(self, rival: OptionKey, *, is_tied: bool) -> Significance:
        """Each difference is judged with the rest as in the best option, and the strongest one decides."""
        best = self._best
        if self._hours_note and rival != best and rival[:2] == best[:2]:
            return Significance("too close to call", self._hours_note, basis="time")
        if is_tied:
            return TIE
        evidence: dict[Basis, Evidence] = {}
        if rival.title != best.title:
            evidence["wording"] = self._get_pair_evidence("wording", rival.title, best.subreddit)
        if rival.subreddit != best.subreddit:
            evidence["community"] = self._get_pair_evidence("community", best.title, rival.subreddit)
        if rival.timestamp != best.timestamp and not self._hours_note:
            evidence["time"] = self._get_time_evidence(rival.timestamp)
        basis = max(evidence, key=lambda name: evidence[name].min_win_rate or 0)
        return _describe_evidence(basis, evidence[basis])

    def _get_pair_evidence(self, basis: PairBasis, title: str, subreddit: str) -> Evidence:
        if (wording_model := self._scorer.wording_model) is None:
            return Evidence(0)
        if (curve := wording_model.curves[basis]).pair_count < MIN_PAIRS:
            return Evidence(curve.pair_count)
        if not {subreddit, self._best.subreddit} <= self._scorer.card["data"]["communities"].keys():
            return Evidence(0)
        return curve.get_evidence(self._title_scores[self._best[:2]] - self._title_scores[title, subreddit])

    @cached_property
    def _title_scores(self) -> dict[tuple[str, str], float]:
        wording_model, drafts = self._scorer.wording_model, self._drafts
        assert wording_model is not None
        scores = wording_model.score_titles(drafts, self._scorer.model.metadata).tolist()
        return dict(zip(zip(drafts["title"], drafts["subreddit"], strict=True), scores, strict=True))

    def _get_time_evidence(self, timestamp: int) -> Evidence:
        if timestamp not in self._time_evidence:
            self._time_evidence[timestamp] = compare_times(*self._outcomes, self._best.timestamp, timestamp)
        return self._time_evidence[timestamp]

    @cached_property
    def _outcomes(self) -> tuple[IndexArray, Float64Array]:
        """The times and outcomes of the community's held-out posts. A missing score counts as the median."""
        posts = self._scorer.held_out.filter(subreddit=self._best.subreddit)
        rank = pl.col("score").fill_nan(None).rank() / (pl.len() + 1)
        outcomes = posts.select(pl.col("viral") + rank.fill_null(0.5)).to_series()
        return posts["created_utc"].to_numpy(), outcomes.to_numpy()


def compare_times(timestamps: IndexArray, outcomes: Float64Array, first: int, second: int) -> Evidence:
    """Mann-Whitney test of the posts near two times of day, each on the same kind of day: weekend or not."""
    is_weekend = get_weekdays(timestamps) >= 5
    first_outcomes, second_outcomes = (
        np.sort(
            outcomes[((timestamps - time + _TIME_RADIUS) % DAY <= 2 * _TIME_RADIUS) & (is_weekend == weekend)]
        )
        for time, weekend in zip((first, second), get_weekdays(np.array([first, second])) >= 5, strict=True)
    )
    first_count, second_count = len(first_outcomes), len(second_outcomes)
    if (pair_count := min(first_count, second_count)) < MIN_PAIRS:
        return Evidence(pair_count)
    below = second_outcomes.searchsorted(first_outcomes) + second_outcomes.searchsorted(
        first_outcomes, "right"
    )
    win_rate = float(below.mean()) / (2 * second_count)
    error = ((first_count + second_count + 1) / (12 * first_count * second_count)) ** 0.5
    return Evidence(pair_count, win_rate, win_rate - Z_95 * error)


def describe_missing_rival(is_first_relevant: bool, option_count: int) -> Significance:
    if not is_first_relevant:
        message = "No option can be recommended, and the scores are not reliable. The notes say why."
        return Significance("no relevant option", message)
    if option_count > 1:
        return Significance("one option", "Only the first option can be recommended. The notes say why.")
    return Significance("one option", "There is one option, so nothing to compare.")


def _describe_evidence(basis: Basis, evidence: Evidence) -> Significance:
    pair_count, win_rate, _ = evidence
    pairs = _PAIR_DESCRIPTIONS[basis]
    if win_rate is None:
        message = (
            f"Too few pairs to say whether the {basis} matters: the model was tested on fewer than "
            f"{MIN_PAIRS} {pairs}. The order is only its best guess."
        )
        return Significance("too few pairs", message, pair_count, None, basis)
    record = f"in {pair_count:,} {pairs}, {_WINNER_DESCRIPTIONS[basis]} won about {win_rate:.0%} of the time"
    if evidence.is_clear:
        return Significance("clear", f"A real edge in {basis}: {record}.", pair_count, win_rate, basis)
    doubt = f", but the true rate may be under {MIN_WIN_RATE:.0%}" if win_rate >= MIN_WIN_RATE else ""
    message = f"Too close to call on {basis}: {record}{doubt}."
    return Significance("too close to call", message, pair_count, win_rate, basis)
