"""The work of a job: load the data, audit it, and train on it."""

import time
from contextlib import chdir
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from viralitynet import timeutils
from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.headlines.table import read_experiments
from viralitynet.io.service import ServiceError
from viralitynet.posts.audit import audit, select_usable_posts
from viralitynet.posts.finality import LABEL_DELAY_SECONDS
from viralitynet.posts.labels import compute_trailing_outcomes, require_viral_posts, suggest_min_score
from viralitynet.posts.options import Reading
from viralitynet.sources.load import Sources, load_posts, load_trends
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import has_window
from viralitynet.workspace import wording
from viralitynet.workspace.progress import JobProgress, Step
from viralitynet.workspace.records import Job, Message, ModelEntry, TrainingData
from viralitynet.workspace.storage import Storage

if TYPE_CHECKING:  # An audit does not wait for torch.
    from viralitynet.predictor import Predictor

_MIN_SAFE_SPAN_SECONDS = 7 * timeutils.DAY
_DOWNLOAD_POSTS = Step("Downloading the posts", 3)
_READ_FILE = Step("Reading the file", 0.5)
_CHECK_POSTS = Step("Checking the posts", 0.3)
_DOWNLOAD_TRENDS = Step("Downloading trends from Wikipedia", 4, log_severity="note")
_PREPARE = Step("Getting ready to learn", 1, ())
_POST_STEPS = (
    Step("Reading the titles", 4, ("Encoding",)),
    Step("Reading the text of the posts", 1, ("Encoding bodies",)),
    Step("Learning what does well", 4, ("Training",)),
    Step("Testing what it has learnt", 2, ("Fitting trees",)),
)
_EXPERIMENT_STEPS = (
    Step("Reading the headlines", 1, ("Encoding",)),
    Step("Learning which headlines win", 15, ("Fine-tuning",)),
)
_SAVE_MODEL = Step("Saving the model", 0.5)


def run_audit(storage: Storage, progress: JobProgress, settings: dict[str, Any]) -> Job:
    data = progress.job.data
    sources = _build_sources(storage, data)
    progress.set_steps([_DOWNLOAD_POSTS if data.feeds else _READ_FILE, _CHECK_POSTS])
    if data.kind == "experiments":
        return progress.build_finished_job(_audit_experiments(sources, progress))
    _, summary = _audit_posts(_load_posts(storage, sources), Config(**settings), progress)
    return progress.build_finished_job(summary)


def run_training(storage: Storage, progress: JobProgress, settings: dict[str, Any]) -> Predictor:
    data = progress.job.data
    sources = _build_sources(storage, data)
    if data.kind == "experiments":
        progress.set_steps([_READ_FILE, _PREPARE, *_EXPERIMENT_STEPS, _SAVE_MODEL])
        _audit_experiments(sources, progress)
        progress.start_step(_PREPARE)
        from viralitynet.pipeline import train

        predictor = train(sources.posts, config=Config.headlines(**settings), reading=sources.reading)
    else:
        steps = [_DOWNLOAD_POSTS if data.feeds else _READ_FILE, _CHECK_POSTS]
        steps += [_DOWNLOAD_TRENDS] if data.trends else []
        progress.set_steps([*steps, _PREPARE, *_POST_STEPS, _SAVE_MODEL])
        predictor = _train_forecast(storage, sources, Config(**settings), progress)
    progress.start_step(_SAVE_MODEL)
    return predictor


def save_model(storage: Storage, progress: JobProgress, predictor: Predictor) -> Job:
    """The model is listed once its entry is written. The caller holds the lock."""
    job, model_id = progress.job, progress.job.model_id
    assert model_id is not None
    predictor.save(storage.get_model_path(model_id))
    if job.data.trends and predictor.trends:
        predictor.trends.write(storage.get_trends_path(model_id))
    else:
        storage.get_trends_path(model_id).unlink(missing_ok=True)
    if job.kind == "train":
        storage.check_quota()
    entry = ModelEntry(
        id=model_id,
        name=job.name,
        source=storage.describe_source(job.data),
        data=job.data,
        created=time.time() if job.kind == "train" else storage.read_entry(model_id).created,
        trained=predictor.card["trained"],
        summary=wording.summarize_card(predictor.card),
        messages=job.messages,
    )
    storage.write_entry(entry)
    return progress.build_finished_job(entry.summary)


def _train_forecast(storage: Storage, sources: Sources, config: Config, progress: JobProgress) -> Predictor:
    """Unlike `pipeline.train`, this adapts `min_score` and survives a failed download of trends."""
    posts = _load_posts(storage, sources)
    config, _ = _audit_posts(posts, config, progress)
    trends = _load_trends(storage, sources, posts, progress) if sources.trends else None
    progress.start_step(_PREPARE)
    from viralitynet.predictor import Predictor

    predictor = Predictor(config).fit(posts, trends, reading=Reading(sources.reading.columns))
    predictor.card["sources"] = replace(sources, trends=sources.trends if trends else ()).to_dict()
    return predictor


def _audit_experiments(sources: Sources, progress: JobProgress) -> str:
    experiments = read_experiments(*sources.posts, reading=sources.reading)
    progress.add_messages(*wording.describe_experiments(experiments.summary))
    experiments.check_trainable()
    return wording.summarize_experiments(experiments.summary)


def _build_sources(storage: Storage, data: TrainingData) -> Sources:
    paths = tuple(str(storage.find_upload_path(upload_id)) for upload_id in data.uploads)
    since = timeutils.format_day(timeutils.get_current_day() - data.days) if data.feeds else None
    reading = Reading(data.columns, data.date_order, timezone=data.timezone, sheet=data.sheet)
    return Sources(data.feeds or paths, ("wikipedia",) if data.trends else (), since, None, reading)


def _load_posts(storage: Storage, sources: Sources) -> pl.DataFrame:
    # A file in the working directory would take precedence over a feed of its name. None is in this one.
    with chdir(storage.directory):
        return load_posts(sources)


def _audit_posts(posts: pl.DataFrame, config: Config, progress: JobProgress) -> tuple[Config, str]:
    """Report the findings. Return `config` with a `min_score` on the scores' scale, and a summary."""
    progress.start_step(_CHECK_POSTS)
    report = audit(posts, config=config)
    findings = {finding.kind: finding for finding in report.findings}
    timestamps = pl.col("created_utc")
    recent_count = posts.select((timestamps >= timestamps.max() - LABEL_DELAY_SECONDS).sum()).item()
    for kind, finding in findings.items():
        # Every feed ends with posts that are too young, and a newer export repeats older posts.
        if kind == "duplicate" or (kind == "frozen" and finding.rows <= recent_count):
            finding = replace(finding, severity="note")
        if kind not in ("unusable", "min_score_too_high"):
            progress.add_messages(wording.describe_finding(finding))
    usable_posts, _ = select_usable_posts(posts, config=config)  # raises the cause of a refusal
    if "min_score_too_high" in findings:
        min_score = suggest_min_score(usable_posts["score"], config)
        text = f"Scores are low here, so a post counts as viral from {min_score:,}, not {config.min_score:,}."
        progress.add_messages(Message("min_score_lowered", "note", text))
        config = replace(config, min_score=min_score)
    span = usable_posts.select(timestamps.max() - timestamps.min()).item()
    if "few_posts" in findings or span < _MIN_SAFE_SPAN_SECONDS:
        _check_trainable(usable_posts, config)
    return config, wording.summarize_audit(report)


def _check_trainable(posts: pl.DataFrame, config: Config) -> None:
    """Raise what training would raise for a small corpus. Its imports take seconds."""
    from viralitynet.models.base import MIN_VIRAL_POSTS
    from viralitynet.models.ensemble.stacking import find_fold_starts

    find_fold_starts(posts["created_utc"].to_numpy(), config)
    labels = compute_trailing_outcomes(posts, config)["viral"].to_numpy()
    require_viral_posts(labels, posts, config, MIN_VIRAL_POSTS)


def _load_trends(
    storage: Storage, sources: Sources, posts: pl.DataFrame, progress: JobProgress
) -> Trends | None:
    """If the download fails, report it and return the model's earlier trends, if they cover any post."""
    progress.start_step(_DOWNLOAD_TRENDS)
    days = posts["created_utc"].drop_nulls().to_numpy() // timeutils.DAY
    try:
        with chdir(storage.directory):
            trends = load_trends(sources, posts)
    except (ServiceError, InputError) as error:
        detail = str(error)
    else:
        if trends and has_window(trends, days).any():
            return trends
        detail = "No article spiked in the week before any post."
    path = storage.get_trends_path(progress.job.model_id or "")
    earlier = Trends.read(path) if path.exists() else None
    earlier = earlier if earlier and has_window(earlier, days).any() else None
    outcome = "keeps its older trends" if earlier else "works without them"
    text = f"Wikipedia's trends could not be downloaded, so this model {outcome}. Refresh it to try again."
    progress.add_messages(Message("trends_failed", "warning", text, detail))
    return earlier
