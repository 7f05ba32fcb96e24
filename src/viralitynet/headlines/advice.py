"""`compare` and `explain` for a model of click rates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from viralitynet.advice.compare import SkippedTitle, assign_ranks
from viralitynet.advice.drafts import ResponseMetadata, build_blank_title_error
from viralitynet.advice.explain import PhraseEffect
from viralitynet.advice.phrases import split_phrases
from viralitynet.advice.verdict import TIE, Significance, describe_missing_rival
from viralitynet.headlines.model import MAX_TITLE_CHARACTERS
from viralitynet.headlines.pairs import WinModel
from viralitynet.io.notebook import render_html_table

MIN_CLEAR_WIN_RATE = 0.6  # A lead is clear if the chance of winning reaches this with 95% confidence.
_SCORE_FIELDS = ("lift", "percentile", "title_flag", "note")

TitleScorer = Callable[[Sequence[str]], pl.DataFrame]  # returns the results of `predict`


@dataclass(frozen=True)
class HeadlineOption:
    rank: int  # tied options share a rank
    title: str
    title_index: int  # into `titles`
    # Of the highest click rate in a test of the relevant titles; a single one meets a typical rival.
    probability: float | None  # None for a title that is not relevant
    lift: float  # the expected click rate over that of a typical rival
    percentile: float  # of the lift among the held-out titles
    too_close: bool | None  # to the first option; None for that one, and for one that is not relevant
    title_flag: str | None
    is_relevant: bool  # whether `title_flag` is None
    is_best: bool  # whether it is relevant and alone in the first rank
    note: str | None

    def format_cells(self) -> tuple[str, ...]:
        """Return the rank, the chance of winning, the lift and the title."""
        chance = "" if self.probability is None else f"{self.probability:.0%}"
        return f"{self.rank}{'=' if self.too_close else ''}", chance, f"{self.lift:.2f}x", self.title


@dataclass(frozen=True)
class HeadlineComparison(ResponseMetadata):
    options: list[HeadlineOption]
    verdict: Significance
    skipped_titles: list[SkippedTitle]  # blank ones, which have no option

    def list_notes(self) -> list[str]:
        titles: list[HeadlineOption | SkippedTitle] = [*self.options, *self.skipped_titles]
        return [f"Title {title.title_index + 1}: {title.note}" for title in titles if title.note]

    def __repr__(self) -> str:
        lines = (" ".join(option.format_cells()) for option in self.options)
        return "\n".join((f"Comparison: {self.verdict.message}", *lines, *self.list_notes()))

    def _repr_html_(self) -> str:
        return render_html_table(
            ("Simulated data. " if self.simulated else "") + self.verdict.message,
            ("Rank", "Chance of winning", "Lift", "Title", "Note"),
            ((*option.format_cells(), option.note) for option in self.options),
        )


@dataclass(frozen=True)
class HeadlineExplanation(ResponseMetadata):
    title: str
    probability: float  # of beating a typical rival
    lift: float
    percentile: float
    title_flag: str | None
    is_relevant: bool
    note: str | None
    words: list[PhraseEffect]  # in title order


def compare_titles(
    score: TitleScorer, titles: Sequence[str], win_model: WinModel, metadata: Mapping[str, Any]
) -> HeadlineComparison:
    rows = _score_drafts(score, titles).with_row_index("title_index").to_dicts()
    skipped_titles = [
        SkippedTitle(row["title_index"], titles[row["title_index"]], row["note"])
        for row in rows
        if row["lift"] is None
    ]
    rows = sorted((row for row in rows if row["lift"] is not None), key=_get_sort_key)
    ranks = assign_ranks(map(_get_sort_key, rows))
    scores = np.log([row["lift"] for row in rows if not row["title_flag"]])
    # The Plackett-Luce model, which for two titles is `win_model`.
    chances = softmax(win_model.slope * scores) if len(scores) > 1 else win_model.predict_win_rate(scores)
    is_too_close = expit(win_model.min_slope * (scores[:1] - scores)) < MIN_CLEAR_WIN_RATE
    options = [
        HeadlineOption(
            rank,
            titles[row["title_index"]],  # as given, not normalized
            row["title_index"],
            float(chances[index]) if index < len(scores) else None,
            too_close=bool(is_too_close[index]) if 0 < index < len(scores) else None,
            is_relevant=index < len(scores),
            is_best=index == 0 and len(scores) > 0 and ranks.count(1) == 1,
            **{name: row[name] for name in _SCORE_FIELDS},
        )
        for index, (rank, row) in enumerate(zip(ranks, rows, strict=True))
    ]
    return HeadlineComparison(options, _judge_lead(options, win_model), skipped_titles, **metadata)


def explain_title(score: TitleScorer, title: str, metadata: Mapping[str, Any]) -> HeadlineExplanation:
    """Delete each phrase in turn, and score the rest."""
    row = _score_drafts(score, [title]).row(0, named=True)
    phrases = split_phrases(row["title"])
    variants = [
        "".join(phrases[:index] + phrases[index + 1 :]).strip()[: MAX_TITLE_CHARACTERS + 1]
        for index in range(len(phrases))
    ]
    probabilities = score(variants)["probability"].fill_null(row["probability"]).to_list() if variants else []
    return HeadlineExplanation(
        title=row["title"],
        probability=row["probability"],
        is_relevant=not row["title_flag"],
        words=[
            PhraseEffect(phrase.rstrip(), row["probability"] - probability)
            for phrase, probability in zip(phrases, probabilities, strict=True)
        ],
        **{name: row[name] for name in _SCORE_FIELDS},
        **metadata,
    )


def _score_drafts(score: TitleScorer, titles: Sequence[str]) -> pl.DataFrame:
    if not titles or not (predictions := score(titles))["lift"].count():
        raise build_blank_title_error()
    return predictions


def _get_sort_key(row: dict[str, Any]) -> tuple[bool, float]:
    return bool(row["title_flag"]), -row["lift"]


def _judge_lead(options: list[HeadlineOption], win_model: WinModel) -> Significance:
    if len(options) == 1 or not options[1].is_relevant:
        return describe_missing_rival(options[0].is_relevant, len(options))
    first, second = options[:2]
    if first.rank == second.rank:
        return TIE
    win_rate = float(win_model.predict_win_rate(np.log(first.lift / second.lift)))
    evidence = (
        f"the first title should get about {first.lift / second.lift - 1:.0%} more clicks than the second. "
        f"Going by {win_model.pair_count:,} pairs of tested titles, it would win {min(win_rate, 0.99):.0%} "
        "of tests between them."
    )
    if second.too_close:
        message = f"Too close to call: {evidence}"
        return Significance("too close to call", message, win_model.pair_count, win_rate, "wording")
    return Significance("clear", f"A real edge: {evidence}", win_model.pair_count, win_rate, "wording")
