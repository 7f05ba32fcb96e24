"""`viralitynet train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from viralitynet.cli import options
from viralitynet.cli.output import describe_card, print_result
from viralitynet.cli.read_options import add_read_options
from viralitynet.posts.options import Reading
from viralitynet.unused_settings import warn_patience_unused

app = typer.Typer()


@app.command()
@add_read_options
def train(
    posts: options.PostSources,
    out: Annotated[Path, Option("--out", help="The model's directory.")],
    trends: Annotated[list[str] | None, options.TREND_SOURCES] = None,
    since: options.Since = None,
    until: options.Until = None,
    subreddit: options.Subreddits = None,
    feature: options.Features = None,
    label: options.Label = None,
    engagement: options.Engagement = None,
    preset: options.PresetName = options.Preset.forecast,
    encoder: options.EncoderName = None,
    min_score: options.MinScore = None,
    percentile: options.Percentile = None,
    comment_weight: options.CommentWeight = None,
    epochs: options.Epochs = None,
    patience: options.Patience = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
    fine_tune: Annotated[bool, Option("--fine-tune", help="Train a copy of the encoder too.")] = False,
    ray: options.Ray = None,
    as_json: options.AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Train on posts with final scores, or on A/B tests of titles, and save a model."""
    from viralitynet.models.serialization import check_model_destination
    from viralitynet.pipeline import train

    settings: dict[str, object] = {
        "min_score": min_score,
        "epochs": epochs,
        "patience": patience,
        "seed": seed,
    }
    settings |= {"percentile": percentile, "comment_weight": comment_weight}
    settings |= {"features": feature, "label": label, "engagement": engagement}
    config = options.build_config(preset, encoder=encoder, device=device, fine_tune=fine_tune, **settings)
    if preset is options.Preset.forecast and patience == type(config).patience:
        warn_patience_unused()  # The library cannot tell this value from the default.
    check_model_destination(out)
    reading = replace(reading, subreddits=tuple(subreddit or ()))
    predictor = train(posts, trends or (), config, since=since, until=until, reading=reading, ray=ray)
    predictor.save(out)
    print_result(
        {"model": str(out), **predictor.card}, as_json, *describe_card(predictor.card), f"Saved to {out}"
    )
