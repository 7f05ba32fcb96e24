"""Summarize a model's settings, card and accuracy as text, for the command and for notebooks."""

from collections.abc import Mapping
from typing import Any

from viralitynet.config import Config


def summarize_predictor(config: Config, card: Mapping[str, Any] | None) -> dict[str, str]:
    """`card` is None for a predictor that is not fitted."""
    summary = {"Preset": config.preset, "Encoder": config.encoder, "Features": ", ".join(config.features)}
    if card is not None and has_experiments(card):
        summary |= {
            "Trained on": describe_training_data(card),
            "Tested on": card["held_out"]["method"],
            "Accuracy": describe_pair_accuracy(card["held_out"]),
        }
    elif card is not None:
        summary |= {
            "Trained on": describe_training_data(card),
            "Communities": f"{len(card['data']['communities']):,}",
            "Unused columns": ", ".join(card.get("unused_columns", ())),
            "Trends": "{first} to {last}".format_map(card["trends"]) if card["trends"] else "",
            "Viral": card["label"],
            "Tested on": card["held_out"]["method"],
            "Accuracy": describe_accuracy(card["held_out"]),
        }
    return {name: text for name, text in summary.items() if text}


def has_experiments(card: Mapping[str, Any]) -> bool:
    """Whether the model was trained on A/B tests."""
    return "experiments" in card["data"]


def describe_model(card: Mapping[str, Any]) -> str:
    metrics = card["held_out"]
    accuracy = (
        f"accuracy on pairs {format_metric(metrics, 'accuracy', '.1%')}"
        if has_experiments(card)
        else f"AUC-PR {format_metric(metrics, 'auc_pr')}, base rate {metrics['base_rate']:.3f}"
    )
    return f"{describe_training_data(card)}; held-out {accuracy}"


def describe_training_data(card: Mapping[str, Any]) -> str:
    data, kind = card["data"], "simulated " if card["simulated"] else ""
    if has_experiments(card):
        return f"{data['experiments']:,} {kind}tests of {data['titles']:,} titles"
    return f"{data['posts']:,} {kind}posts, {data['first'][:10]} to {data['last'][:10]}"


def describe_left_out(left_out: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items()) or "none"


def describe_pair_accuracy(metrics: Mapping[str, Any]) -> str:
    text = (
        f"It picked the winner in {format_metric(metrics, 'accuracy', '.1%')} of {metrics['pairs']:,} pairs "
        "of titles; a coin picks 50%."
    )
    if metrics["significant_pairs"]:
        text += (
            f" Of the {metrics['significant_pairs']:,} pairs with z of 1.96 or more, it picked "
            f"{format_metric(metrics, 'significant_accuracy', '.1%')}."
        )
    gain = format_metric(metrics, "click_gain", "+.1%")
    return f"{text} Clicks on its favourite, against the average title of a test: {gain}."


def describe_accuracy(metrics: Mapping[str, Any]) -> str:
    return (
        f"AUC-PR {format_metric(metrics, 'auc_pr')} beside a base rate of {metrics['base_rate']:.3f}; "
        f"AUC-ROC {format_metric(metrics, 'auc_roc')}; "
        f"{metrics['viral']:,} of {metrics['posts']:,} posts were viral."
    )


def format_metric(metrics: Mapping[str, Any], name: str, spec: str = ".3f") -> str:
    """A saved card holds None for a metric that is undefined, and format 1 has no intervals.

    >>> format_metric({"auc_pr": 0.25, "auc_pr_interval": [0.2, 0.31]}, "auc_pr")
    '0.250 (95% interval 0.200 to 0.310)'
    """
    value, (low, high) = metrics[name], metrics.get(f"{name}_interval") or (None, None)
    if value is None or value != value:
        return "undefined"
    has_interval = low is not None and low <= high
    return f"{value:{spec}}" + (f" (95% interval {low:{spec}} to {high:{spec}})" if has_interval else "")
