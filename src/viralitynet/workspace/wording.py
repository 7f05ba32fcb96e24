"""Audits, accuracy and errors in an editor's words. The technical message becomes the `detail`."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from viralitynet.errors import InputError, render_message
from viralitynet.headlines.table import MIN_TRAINING_EXPERIMENTS
from viralitynet.io.service import ServiceError
from viralitynet.posts.audit import Audit
from viralitynet.posts.findings import Finding
from viralitynet.workspace.records import Message

# Each completes "Left out: 12 posts ...".
_EXCLUSIONS = {
    "comment": "that turned out to be comments",
    "no_title": "without a title",
    "no_time": "without a date",
    "no_score": "without a score",
    "duplicate": "that appeared more than once",
    "stickied": "that had been pinned, and so did not compete for attention",
    "removed": "that had been removed or deleted",
    "frozen": "whose score was not yet final, which takes 36 hours",
    "winners_only": "from a list of top posts, because a model must also see the posts that did badly",
}
# Each completes "Left out: 12 rows ...".
_EXPERIMENT_EXCLUSIONS = {
    "no_title": "without a headline",
    "no_experiment_id": "that name no test",
    "no_count": "without a number of impressions or clicks",
    "no_impressions": "that nobody saw",
    "single_title": "from tests of a single headline",
    "no_clicks": "from tests without any click",
}
_MIN_RECOMMENDED_EXPERIMENTS = 200
_MIN_USEFUL_LIFT = 1.2
_FINDINGS = {
    "few_posts": "These are too few posts for a reliable model. It needs a few thousand.",
    "coarse_times": "The posts have dates but no exact times, so there will be no advice on when to post.",
    "copies_disagree": "Some posts appear twice, with different scores. The later score is used.",
    "score_floor": "Posts with low scores are missing, so the model's chances will be too high.",
    "doubtful_period": "Reddit's archive recorded many scores of these months too early. Add other months.",
    "partly_frozen": "Many posts of some days have a single point, so their scores may be out of date.",
    "gap": "There are stretches without any post, so some may be missing.",
    "score_age_change": "The way that scores were recorded changes part of the way through.",
    "removal_change": "The share of posts that moderators removed changes part of the way through.",
    "votes_change": "The share of posts that got votes changes sharply part of the way through.",
    "trends_missing": "There are no trends for the dates of some posts. They are used without trends.",
}
_ERRORS = {
    "no_posts": "No posts were found that are at least 36 hours old. Check the name, or the file.",
    "no_usable_posts": "None of the posts can be learnt from. Use all the posts of a period that has ended.",
    "missing_title_column": "The column of titles was not found. Choose it.",
    "missing_column": "A column that is needed is missing or empty. Check which columns you chose.",
    "constant_score": "Every post has the same score. Choose the column that shows how well each one did.",
    "ambiguous_date": "The dates could start with the day or with the month. Choose which comes first.",
    "too_few_posts": "There are too few posts to learn from. It takes about 2,000, over a week or more.",
    "too_few_viral_posts": "Too few of the posts did well enough to learn from. Use a longer period.",
    "too_few_experiments": "There are too few tests to learn from. A useful model needs hundreds.",
    "no_experiments": "No test has two different headlines and a click. Check which columns you chose.",
    "unknown_encoding": "The file's text cannot be read. Save it as “CSV UTF-8” and upload it again.",
}


def remove_markup(message: str | InputError) -> str:
    """Show a parameter as words, because the page has no options of that name."""
    return render_message(message, lambda parameter: parameter.replace("_", " "))


def describe_log_message(text: str) -> str:
    """
    >>> describe_log_message("Wikimedia: HTTP 503 <html>; retrying in 4 s.")
    'Wikimedia is not answering. The next attempt is in 4 s.'
    """
    retry = re.fullmatch(r"([^:]+): .*; retrying in (\d+ s)\.", text, re.DOTALL)
    return (
        f"{retry[1]} is not answering. The next attempt is in {retry[2]}." if retry else remove_markup(text)
    )


def describe_error(error: BaseException) -> Message:
    if isinstance(error, InputError):
        detail = remove_markup(error)
        text = _ERRORS.get(error.code)
        return Message(error.code, "refusal", text or detail, text and detail)
    if isinstance(error, ServiceError):
        text = (
            "The posts could not be downloaded. What arrived is kept, so trying again continues from there."
        )
        return Message("service_failed", "refusal", text, str(error))
    if isinstance(error, MemoryError):
        return Message("out_of_memory", "refusal", "The server ran out of memory. Use fewer posts.")
    text = "Something went wrong on the server. Its file job.log has the details."
    return Message("internal_error", "refusal", text, str(error) if isinstance(error, OSError) else None)


def describe_finding(finding: Finding) -> Message:
    if reason := _EXCLUSIONS.get(finding.kind):
        text = f"Left out: {format_count(finding.rows, 'post')} {reason}."
    else:
        text = _FINDINGS.get(finding.kind, finding.message)
    return Message(finding.kind, finding.severity, text, None if text == finding.message else finding.message)


def summarize_audit(audit: Audit) -> str:
    unit = "simulated post" if audit.simulated else "post"
    period = (
        f" from {_format_date(audit.first)} to {_format_date(audit.last)}"
        if audit.first and audit.last
        else ""
    )
    usable = "all" if 0 < audit.usable == audit.rows else f"{audit.usable:,}"
    return f"Found {format_count(audit.rows, unit)}{period}, and {usable} of them can be learnt from."


def describe_experiments(summary: dict[str, Any]) -> Iterator[Message]:
    for reason, count in summary["left_out"].items():
        yield Message(
            reason, "note", f"Left out: {format_count(count, 'row')} {_EXPERIMENT_EXCLUSIONS[reason]}."
        )
    if count := summary["pooled"]:
        text = (
            f"Added together: {format_count(count, 'row')} with the headline of another row of the same test."
        )
        yield Message("pooled", "note", text)
    if MIN_TRAINING_EXPERIMENTS <= summary["experiments"] < _MIN_RECOMMENDED_EXPERIMENTS:
        yield Message("few_experiments", "warning", "These are few tests. A reliable model needs hundreds.")


def summarize_experiments(summary: dict[str, Any]) -> str:
    return (
        f"Found {summary['experiments']:,} tests of {summary['titles']:,} headlines that can be learnt from."
    )


def summarize_card(card: dict[str, Any]) -> str:
    return (
        _summarize_headlines_card(card) if card["preset"] == "headlines" else _summarize_forecast_card(card)
    )


def _summarize_headlines_card(card: dict[str, Any]) -> str:
    accuracy, unit = card["held_out"], "simulated test" if card["simulated"] else "test"
    summary = f"It learnt from {format_count(card['data']['experiments'], unit)}."
    if not ((accuracy["accuracy_interval"] or [0])[0] or 0) > 0.5:
        return (
            f"{summary} On tests that it had not seen it did not clearly beat a coin, so do not rely on it."
        )
    return (
        f"{summary} Of 100 pairs of headlines from tests that it had not seen, it picked the one with more "
        f"clicks in {100 * accuracy['accuracy']:.0f}. A coin would pick 50."
    )


def _summarize_forecast_card(card: dict[str, Any]) -> str:
    accuracy, unit = card["held_out"], "simulated post" if card["simulated"] else "post"
    data = card["data"]
    summary = f"It learnt from {format_count(data['posts'], unit)} up to {_format_date(data['last'])}."
    if not (accuracy["auc_roc_interval"][0] > 0.5 and accuracy["lift_top_10"] >= _MIN_USEFUL_LIFT):
        return f"{summary} In a test on later posts it did not clearly beat chance, so do not rely on it."
    base_rate = 100 * accuracy["base_rate"]
    return (
        f"{summary} In a test on later posts, {base_rate * accuracy['lift_top_10']:.0f} in 100 of those it "
        f"liked best went viral, against {base_rate:.0f} in 100 of all posts."
    )


def format_count(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def _format_date(timestamp: str) -> str:
    day = date.fromisoformat(timestamp[:10])
    return f"{day.day} {day:%B %Y}"
