"""Train a model from named files and feeds, which it records for `refresh`."""

from collections.abc import Sequence
from pathlib import Path

from viralitynet.config import Config
from viralitynet.errors import InputError
from viralitynet.headlines.table import read_experiments
from viralitynet.posts.options import Reading
from viralitynet.predictor import Predictor
from viralitynet.predictor.reading import merge_user_columns
from viralitynet.predictor.unused_columns import read_first_batches, report_unused_columns
from viralitynet.sources.load import Sources, is_feed, load_posts, load_trends
from viralitynet.unused_settings import refuse_post_options

Names = str | Path | Sequence[str | Path]


def train(
    posts: Names,
    trends: Names = (),
    config: Config | None = None,
    *,
    since: str | None = None,
    until: str | None = None,
    reading: Reading | None = None,
    ray: str | None = None,
) -> Predictor:
    """Read or fetch the posts and trends, and fit a predictor.

    Args:
        posts: Files, directories, or feeds such as r/science and hackernews. For the headlines preset,
            files of A/B tests.
        trends: Trend tables, or "wikipedia".
        config: The settings. The default is `Config.forecast()`.
        since: The first UTC day of posts, as YYYY-MM-DD.
        until: The day after the last.
        reading: How to read the files, and which communities to keep. The model remembers its `columns`.
        ray: The address of a Ray cluster that encodes the texts.

    Returns:
        The fitted predictor. The card of a model of posts holds the sources.
    """
    config, reading = merge_user_columns(config or Config.forecast(), reading)
    sources = Sources(_list_names(posts), _list_names(trends), since, until, reading)
    if config.preset == "headlines":
        refuse_post_options(trends=sources.trends, ray=ray)
        return _train_on_experiments(sources, config)
    corpus = load_posts(sources)
    paths = [name for name in sources.posts if not is_feed(name)]
    unused_columns = report_unused_columns(read_first_batches(paths, reading), reading)
    trend_table, predictor = load_trends(sources, corpus), Predictor(config)
    if ray:
        from viralitynet import cluster

        cluster.fit(ray, predictor, corpus, trend_table, reading=Reading(reading.columns))
    else:
        predictor.fit(corpus, trend_table, reading=Reading(reading.columns))
    predictor.card.update(sources=sources.to_dict(), unused_columns=unused_columns)
    return predictor


def _train_on_experiments(sources: Sources, config: Config) -> Predictor:
    for name in filter(is_feed, sources.posts):
        raise InputError(
            "wrong_preset", t"The headlines preset needs a file of A/B tests, and {name} is a feed."
        )
    refuse_post_options(features=config.features, label=config.label, engagement=config.engagement)
    experiments = read_experiments(*sources.posts, reading=sources.build_file_reading())
    return Predictor(config).fit(experiments, reading=Reading(sources.reading.columns))


def _list_names(names: Names) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | Path) else tuple(map(str, names))
