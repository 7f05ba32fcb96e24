"""A study's importance section."""

from dataclasses import replace

import polars as pl

from viralitynet.config import Config, EnsembleConfig
from viralitynet.errors import InputError
from viralitynet.experiments.corpus import StudyCorpus
from viralitynet.importance.analysis import ImportanceResults, analyze_importance
from viralitynet.models.ensemble.model import StackingEnsemble
from viralitynet.posts.urls import normalize_url

# The network is omitted: it reads the time and the trends with the text, which would blur their groups.
_ENSEMBLE = EnsembleConfig(base_models=("ngram_ridge", "embedding_ridge"))


def analyze_corpus_importance(corpus: StudyCorpus) -> ImportanceResults:
    """Segments are compared under the study's labels, and groups are measured on a forecast of its posts."""
    config: Config = replace(corpus.config, preset="forecast", ensemble=_ENSEMBLE)
    holdout, notes = None, []
    try:
        sample = StackingEnsemble.sample_posts(corpus.posts, config)
        holdout = StackingEnsemble.fit(sample, corpus.trends, corpus.encoder, config)[0].holdout
    except InputError as error:
        if error.code not in ("too_few_posts", "too_few_viral_posts", "one_class_in_period"):
            raise
        notes.append("Feature groups are not measured, because a forecast needs more posts of each outcome.")
    if holdout and corpus.allows_lookahead and not config.label:
        notes.append(
            "Feature groups are measured on a forecast, which cannot know later posts. For it, a post is "
            f"viral if {StackingEnsemble.describe_labels(config)}."
        )
    schema = {"site": pl.String, "link": pl.String}
    urls = pl.DataFrame(list(map(normalize_url, corpus.posts["url"])), schema, orient="row")
    posts = corpus.posts.select(
        "subreddit", "created_utc", "title", pl.col("author").str.to_lowercase(), viral=corpus.labels
    )
    return analyze_importance(
        posts.hstack(urls),
        corpus.embeddings.titles,
        holdout,
        config,
        label=corpus.describe_label_rule(),
        simulated=corpus.is_simulated,
        has_coarse_times=corpus.audit.has_coarse_times,
        notes=notes,
    )
