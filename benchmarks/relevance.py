"""How well `relevance` tells a corpus's later titles from those of other corpora, and what it costs.

Its settings were chosen on the earlier posts of politics, crypto and hackernews-2026.
"""

from collections import Counter

import numpy as np
import polars as pl

from benchmarks.accuracy import CorpusSplit
from benchmarks.harness import BenchmarkContext, measure_call, print_markdown_row
from viralitynet import Config, metrics
from viralitynet.embeddings.encoder import Encoder
from viralitynet.features.inputs import TextEmbeddings
from viralitynet.models.relevance.model import (
    NONSENSE,
    OFF_TOPIC,
    UNKNOWN_LANGUAGE,
    Assessment,
    RelevanceModel,
)
from viralitynet.predictor.state import open_encoder

CORPORA = ("politics", "crypto", "news", "hackernews-2026")
MAX_OWN_TITLES, OTHER_TITLES = 5000, 1000
SALAD_COUNT, SALAD_WORDS = 300, 8
HEADER = (
    "Trained on",
    "Titles",
    "Count",
    "AUC-ROC",
    "Off topic",
    "Nonsense",
    "Unknown language",
    "µs per title",
)


def run(context: BenchmarkContext) -> None:
    config = Config.forecast()
    encoder = open_encoder(config.encoder, config)
    names = CORPORA if context.data_directory else CORPORA[:1]
    splits = {name: CorpusSplit.load(context, name) for name in names}
    print_markdown_row(HEADER)
    print_markdown_row(["---"] * len(HEADER))
    for name in filter(context.is_selected, names):
        model = RelevanceModel.fit(splits[name].train_posts, encoder, config.seed)
        own_posts = sample_posts(splits[name].test_posts, MAX_OWN_TITLES)
        own, seconds = assess_posts(model, encoder, own_posts)
        print_markdown_row([name, "its later titles", *format_cells(own, None, seconds)])
        others = {
            other: sample_posts(splits[other].test_posts, OTHER_TITLES)["title"]
            for other in names
            if other != name
        }
        for label, titles in {**others, "random words of its own": build_salads(own_posts["title"])}.items():
            posts = sample_posts(own_posts, len(titles)).with_columns(title=titles)
            assessment, seconds = assess_posts(model, encoder, posts)
            print_markdown_row([name, label, *format_cells(assessment, own, seconds)])


def sample_posts(posts: pl.DataFrame, count: int) -> pl.DataFrame:
    return posts.sample(min(count, len(posts)), seed=0, shuffle=True).with_columns(selftext=pl.lit(""))


def build_salads(titles: pl.Series) -> pl.Series:
    words = titles.str.extract_all(r"\p{L}+").explode().drop_nulls().to_list()
    indices = np.random.default_rng(1).integers(len(words), size=(SALAD_COUNT, SALAD_WORDS))
    return pl.Series([" ".join(words[index] for index in row) for row in indices])


def assess_posts(model: RelevanceModel, encoder: Encoder, posts: pl.DataFrame) -> tuple[Assessment, float]:
    texts = TextEmbeddings.encode(posts, encoder)
    timing = measure_call(lambda: model.assess(posts, texts), repeat=3)
    return timing.result, timing.seconds


def format_cells(assessment: Assessment, own: Assessment | None, seconds: float) -> list[str]:
    count, flag_counts, auc_roc = len(assessment.flags), Counter(assessment.flags), ""
    if own is not None:
        relevance = np.concatenate([own.relevance, assessment.relevance])
        auc_roc = f"{metrics.compute_auc_roc(np.arange(len(relevance)) < len(own.flags), relevance):.3f}"
    rates = [f"{flag_counts[flag] / count:.1%}" for flag in (OFF_TOPIC, NONSENSE, UNKNOWN_LANGUAGE)]
    return [f"{count:,}", auc_roc, *rates, f"{1e6 * seconds / count:.0f}"]
