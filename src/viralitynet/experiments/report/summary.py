"""Describe the verdict in prose."""

from collections.abc import Iterator
from dataclasses import dataclass

from viralitynet.experiments.config import FORWARD, MAX_QUICK_POSTS, MODEL_NAMES, PLACEBO, RANDOM, TEXT_YEAR
from viralitynet.experiments.results import StudyResults
from viralitynet.experiments.verdict import CANNOT_TELL, DO_NOT_HELP, HELP, MIN_EFFECT_SIZE, POWER, Verdict
from viralitynet.reporting.intervals import Estimate

_HEADLINES = {
    HELP: "Trends help to predict which posts go viral.",
    DO_NOT_HELP: "Trends do not help to predict which posts go viral.",
    CANNOT_TELL: "This corpus cannot tell whether trends help.",
}


@dataclass(frozen=True)
class StudySummary:
    headline: str
    paragraphs: list[str]
    notices: list[str]


def summarize_results(results: StudyResults) -> StudySummary:
    notices = list(_iter_notices(results))
    if results.roles.baseline is None:
        paragraph = (
            "The study omits the models that read trends, the placebo and the analysis of alignment. "
            f"Its full model is {MODEL_NAMES[results.roles.full]}."
        )
        return StudySummary("Without trends, this study cannot tell whether they help.", [paragraph], notices)
    paragraphs = [
        *_describe_forward_split(results, results.roles.baseline),
        *_describe_random_split(results),
        *_describe_associations(results),
        f"The trends are from {results.data.trend_source}, {results.data.trend_lag} before each post. The "
        "verdict is about prediction with this model and this source, not about cause.",
    ]
    return StudySummary(_HEADLINES[results.verdict.answer], paragraphs, notices)


def _iter_notices(results: StudyResults) -> Iterator[str]:
    settings = results.settings
    if results.simulated:
        yield "Simulated data: these figures say nothing about real posts."
    if settings.quick:
        yield f"Quick mode: short training on at most {MAX_QUICK_POSTS:,} posts. Not for publication."
    if features := settings.config.features:
        models = "The paper's networks and the baselines" if RANDOM in results.splits else "The baselines"
        yield (
            f"The features {', '.join(features)} are measured in the importance section. {models} do not "
            "read them."
        )
    if len(settings.seeds) == 1:
        yield "One seed: the intervals omit the variance of training, so they are too narrow."


def _describe_forward_split(results: StudyResults, baseline: str) -> Iterator[str]:
    data, verdict, sample = results.data, results.verdict, results.verdict.evidence
    setup = (
        f"Always trained on earlier posts, and tested on {data.forward_test_period} "
        f"({sample.posts:,} posts, {sample.viral:,} viral, {sample.days:,} days)"
    )
    if verdict.over_text_year is None:
        yield f"{setup}, the models cannot be compared: {verdict.reason}."
        return
    gains = results.splits[FORWARD].get_gain(results.roles.full, baseline)
    yield (
        f"{setup}, {_describe_gains(verdict, baseline)}. {verdict.reason.capitalize()}. Against "
        f"{_name_baseline(baseline)}, AUC-ROC changes by {_format_estimate(gains['auc_roc'])} and log loss, "
        f"where lower is better, by {_format_estimate(gains['log_loss'])}."
    )
    power = (
        f"The smallest gain in AUC-PR over {_name_baseline(baseline)} that is detectable with {POWER:.0%} "
        f"power is {verdict.smallest_detectable_gain:.4f}."
    )
    if (factor := (verdict.test_posts_needed or 0) / sample.posts) > 1:
        post_count = float(f"{factor * data.posts:.2g}")
        power += f" Detecting the paper's {MIN_EFFECT_SIZE} would take about {post_count:,.0f} such posts."
    yield power


def _describe_random_split(results: StudyResults) -> Iterator[str]:
    verdict = results.random_split_verdict
    if verdict is None or verdict.over_text_year is None:
        return
    # The paper has no placebo, so it would count any clear gain over Text + Year.
    has_clear_gain, answer = verdict.over_text_year.low > 0, results.verdict.answer
    if verdict.answer != answer or (has_clear_gain and answer != HELP):
        is_weaker = verdict.answer == CANNOT_TELL and not has_clear_gain
        yield (
            f"The paper's random split {'cannot confirm this' if is_weaker else 'disagrees'}: there, "
            f"{_describe_gains(verdict, TEXT_YEAR)}. Its training and test posts share their days"
            f"{'' if results.settings.random_split_seeds[1:] else ' and it has one seed'}, so the verdict "
            "does not rest on it."
        )
    if (
        verdict.over_placebo
        and (gain := results.splits[RANDOM].get_gain(PLACEBO, TEXT_YEAR)["auc_pr"]).low > 0
    ):
        yield (
            f"On the random split, the placebo gains {_format_estimate(gain)} over Text + Year with the "
            "wrong days' trends. That much is not about attention: trends also tell the network the date."
        )


def _describe_associations(results: StudyResults) -> Iterator[str]:
    if (names := results.named_articles) and (effect := names.week.named.effect):
        yield (
            f"{names.week.named.posts / names.posts:.1%} of the posts name a trend of the week before. Their "
            f"viral rate differs from that of the posts that name none by {_format_estimate(effect, '+.1f')} "
            "percentage points."
        )
    effect = results.alignment.overall.beyond_placebo if results.alignment else None
    if results.verdict.answer != HELP and effect and effect.low > 0:
        yield (
            "Posts that are close to their week's trends do go viral more often than the placebo explains, "
            f"by {_format_estimate(effect, '+.2f')} percentage points for a standard deviation of alignment. "
            "The model did not turn that into a clear improvement; it may need more posts."
        )


def _describe_gains(verdict: Verdict, baseline: str) -> str:
    gains = {_name_baseline(baseline): verdict.over_text_year, "the placebo": verdict.over_placebo}
    changes = (f"by {_format_estimate(gain)} against {name}" for name, gain in gains.items() if gain)
    subject = "the full model" if baseline == TEXT_YEAR else "the forecast with trends"
    return f"{subject} changes AUC-PR {' and '.join(changes)}"


def _name_baseline(baseline: str) -> str:
    return MODEL_NAMES[baseline] if baseline == TEXT_YEAR else f"the {MODEL_NAMES[baseline].lower()}"


def _format_estimate(estimate: Estimate, spec: str = "+.4f") -> str:
    return f"{estimate.value:{spec}} (95% interval {estimate.low:{spec}} to {estimate.high:{spec}})"
