"""The `relevance` and `title_flag` columns, and their notes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float32Array, Float64Array, IndexArray
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.history import History
from viralitynet.features.inputs import TextEmbeddings
from viralitynet.models.relevance.coherence import CoherenceProbe
from viralitynet.models.relevance.scripts import find_other_scripts, list_title_scripts
from viralitynet.models.relevance.topics import OFF_TOPIC_RELEVANCE, TopicProfile, normalize_rows
from viralitynet.models.relevance.wording import (
    Defect,
    build_vocabulary,
    find_defect,
    is_invisible,
    read_token_words,
    split_words,
)
from viralitynet.models.serialization import ModelFiles
from viralitynet.platforms.registry import find_platform_by_community

NONSENSE, UNKNOWN_LANGUAGE, TOO_LONG, OFF_TOPIC = "nonsense", "unknown_language", "too_long", "off_topic"

_DEFECT_WARNINGS = {
    Defect.NO_WORDS: (NONSENSE, "The title has no words, so its score means little."),
    Defect.FUNCTION_WORDS: (NONSENSE, "The title is only filler words, so its score means little."),
    Defect.REPETITION: (NONSENSE, "The title repeats the same words, so its score means little."),
    Defect.KEYBOARD_MASH: (NONSENSE, "The title looks like random letters, so its score means little."),
    Defect.UNKNOWN_WORDS: (
        UNKNOWN_LANGUAGE,
        "The title seems to be in a language that the model has not seen, so its score means little.",
    ),
}
_INCOHERENT_NOTE = "The title reads like a random sequence of words, so its score means little."
_OFF_TOPIC_NOTE = "The title seems off topic for this community, so its score means little."

_MAX_TITLE_LENGTHS = {
    "reddit": 300,
    "hackernews": 80,
    "bluesky": 300,
    "mastodon": 500,
    "x": 280,
    "youtube": 100,
}
_POOLED = ""  # stands for an unknown community, and for one with too few posts
_MIN_COMMUNITY_POSTS, _MAX_COMMUNITY_POSTS = 20, 4000
_MAX_VOCABULARY_POSTS, _MAX_POOLED_POSTS = 100_000, 20_000
_CALIBRATION_FRACTION = 0.15  # the newest titles, on which the checks are tried
_MAX_DEFECT_RATE = 0.02  # A check that rejects more of the model's own titles does not suit them.
_SUSPECT_FACTOR = 0.1  # of the relevance, where a check that real titles can fail has failed
_ATYPICAL_RELEVANCE = 0.1
_MIN_FIT_RATIO = 0.3  # of a title's greatest relevance
_BATCH_SIZE = 2048


class Assessment(NamedTuple):
    relevance: Float64Array
    flags: list[str | None]
    is_blank: BoolArray
    note_masks: dict[str, BoolArray]


@dataclass(frozen=True)
class RelevanceParameters:
    scripts: list[str] = field(default_factory=lambda: ["Latin"])
    platform: str | None = None  # of most training posts
    checks_length: bool = True
    ignored_defects: list[Defect] = field(default_factory=lambda: [Defect.UNKNOWN_WORDS])


@dataclass(frozen=True)
class RelevanceModel:
    """The defaults are those of a model that has no titles to learn from."""

    parameters: RelevanceParameters = field(default_factory=RelevanceParameters)
    vocabulary: frozenset[int] = frozenset()
    profiles: dict[str, TopicProfile] = field(default_factory=dict)
    hidden_mean: Float32Array | None = None  # Hidden states share a large component, which is subtracted.
    probe: CoherenceProbe | None = None

    @classmethod
    def fit(cls, posts: pl.DataFrame, encoder: Encoder, seed: int) -> Self:
        """`posts` are in time order."""
        is_recent = pl.int_range(pl.len(), 0, -1).over("subreddit") <= _MAX_COMMUNITY_POSTS
        sample = posts.select("title", "subreddit", selftext=pl.lit("")).filter(is_recent)
        texts = TextEmbeddings.encode(sample, encoder)
        model = cls().fit_checks(posts, encoder)
        rows = _sample_rows(len(sample), _MAX_POOLED_POSTS)
        titles, vectors = sample["title"].gather(rows), texts.title_features[rows]
        is_well_formed = model._find_defects(titles.to_list()) == Defect.NONE
        probe = CoherenceProbe.fit(
            titles.filter(is_well_formed).to_list(),
            vectors[is_well_formed],
            encoder.title_encoder or encoder,
            seed,
        )
        model = replace(
            model, hidden_mean=None if texts.hidden_states is None else vectors.mean(axis=0), probe=probe
        )
        return model._fit_profiles(sample, texts)

    @classmethod
    def fit_history(cls, history: History, encoder: Encoder) -> Self:
        """Learn from stored titles and embeddings, without running the encoder."""
        posts = history.table.select("title", "subreddit", platform=pl.lit(None, pl.String))
        texts = TextEmbeddings(history.titles, Vectors(history.titles.matrix, np.full(len(posts), -1)))
        return cls().fit_checks(posts, encoder)._fit_profiles(posts, texts)

    def assess(self, posts: pl.DataFrame, texts: TextEmbeddings) -> Assessment:
        """`posts` have a title, a subreddit and a platform."""
        titles, communities = posts["title"].to_list(), posts["subreddit"].to_list()
        relevance, is_incoherent = self._score_embeddings(titles, communities, texts)
        is_blank = np.fromiter(map(is_invisible, titles), bool)
        is_other_script = find_other_scripts(titles, self.parameters.scripts) & ~is_blank
        defects = np.where(is_blank | is_other_script, Defect.NONE, self._find_defects(titles))
        is_well_formed = ~is_blank & ~is_other_script & (defects == Defect.NONE)
        is_off_topic = is_well_formed & (relevance < OFF_TOPIC_RELEVANCE)
        # The probe has seen no real titles on other topics, so it cannot tell those from word salad.
        is_incoherent &= is_well_formed & ~is_off_topic

        warnings = {  # in order of precedence
            _DEFECT_WARNINGS[defect]: defects == defect
            for defect in sorted(set(defects.tolist()) - {Defect.NONE})
        }
        scripts = ", ".join(self.parameters.scripts)
        script_note = f"The title is in another script than the training posts ({scripts})."
        warnings |= {
            (UNKNOWN_LANGUAGE, script_note): is_other_script,
            (NONSENSE, _INCOHERENT_NOTE): is_incoherent,
        }
        if self.parameters.checks_length:
            limits = self._get_length_limits(posts["platform"].to_list(), communities)
            is_too_long = (np.fromiter(map(len, titles), np.int64) > limits) & ~is_blank
            for limit in sorted(set(limits[is_too_long].tolist())):
                note = f"The title is longer than the platform's limit of {limit} characters."
                warnings[TOO_LONG, note] = is_too_long & (limits == limit)
        warnings[OFF_TOPIC, _OFF_TOPIC_NOTE] = is_off_topic

        flags = np.full(len(titles), None)
        for (flag, _), mask in reversed(warnings.items()):
            flags[mask] = flag
        relevance[is_incoherent | is_other_script | (defects == Defect.UNKNOWN_WORDS)] *= _SUSPECT_FACTOR
        relevance[(defects != Defect.NONE) & (defects != Defect.UNKNOWN_WORDS)] *= 0  # NaN stays NaN.
        return Assessment(
            relevance, flags.tolist(), is_blank, {note: mask for (_, note), mask in warnings.items()}
        )

    def rank_communities(self, title: str, communities: Sequence[str], encoder: Encoder) -> pl.DataFrame:
        posts = pl.DataFrame({"title": [title], "selftext": ""})
        texts = TextEmbeddings.encode(posts, encoder, store=False).take([0] * len(communities))
        posts = pl.DataFrame({"subreddit": communities, "title": title, "platform": None})
        relevance, flags, is_blank, _ = self.assess(posts, texts)
        fits = np.array([flag is None for flag in flags]) & ~is_blank
        if self.profiles:
            embedding = texts.titles[:1]
            fits &= [
                name in self.profiles and self.profiles[name].covers_topic(embedding).item()
                for name in communities
            ]
            fits &= relevance >= _MIN_FIT_RATIO * relevance[fits].max(initial=0)
        return posts.select(
            "subreddit",
            relevance=pl.Series(np.where(is_blank, np.nan, relevance), nan_to_null=True),
            title_flag=pl.Series(flags, dtype=pl.String),
            fits=fits,
        ).sort("relevance", descending=True, maintain_order=True)

    def save(self, files: ModelFiles) -> None:
        files.documents["relevance"] = {"parameters": self.parameters, "communities": list(self.profiles)}
        arrays = files.arrays["relevance"] = {"vocabulary": np.array(sorted(self.vocabulary), np.int64)}
        for index, profile in enumerate(self.profiles.values()):
            arrays |= profile.export_arrays(str(index))
        if self.hidden_mean is not None:
            arrays["hidden_mean"] = self.hidden_mean
        if self.probe is not None:
            files.arrays["coherence"] = self.probe.export_arrays()

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        document, arrays = files.get_document("relevance", _Document), files.arrays["relevance"]
        hidden_mean = arrays.get("hidden_mean")
        profiles = {
            name: TopicProfile.load(arrays, str(index), view_count=1 if hidden_mean is None else 2)
            for index, name in enumerate(document.communities)
        }
        probe = CoherenceProbe.load(files.arrays["coherence"]) if "coherence" in files.arrays else None
        return cls(
            document.parameters, frozenset(arrays["vocabulary"].tolist()), profiles, hidden_mean, probe
        )

    def fit_checks(self, posts: pl.DataFrame, encoder: Encoder) -> Self:
        posts = posts[_sample_rows(len(posts), _MAX_VOCABULARY_POSTS)]
        titles = posts["title"].to_list()
        words = list(map(split_words, titles))
        split = int(len(words) * (1 - _CALIBRATION_FRACTION))
        token_words = read_token_words(encoder.directory)
        early_vocabulary, vocabulary = (
            build_vocabulary(part, token_words) for part in (words[:split], words)
        )
        counts = Counter(find_defect(title_words, early_vocabulary) for title_words in words[split:])
        # Nonsense is nonsense however often it is posted.
        ignored_defects = [
            defect
            for defect in (Defect.NO_WORDS, Defect.UNKNOWN_WORDS)
            if counts[defect] > _MAX_DEFECT_RATE * counts.total()
        ]
        platform = Counter(posts["platform"].to_list()).most_common(1)[0][0]
        parameters = RelevanceParameters(list_title_scripts(posts["title"]), platform, True, ignored_defects)
        model = replace(self, parameters=parameters, vocabulary=vocabulary)
        limits = model._get_length_limits(posts["platform"].to_list(), posts["subreddit"].to_list())
        checks_length = bool((posts["title"].str.len_chars().to_numpy() > limits).mean() <= _MAX_DEFECT_RATE)
        return replace(model, parameters=replace(parameters, checks_length=checks_length))

    def _fit_profiles(self, posts: pl.DataFrame, texts: TextEmbeddings) -> Self:
        communities, lengths = posts["subreddit"].to_list(), posts["title"].str.len_chars().to_numpy()
        groups = {
            name: np.array(rows[-_MAX_COMMUNITY_POSTS:]) for name, rows in _group_rows(communities).items()
        }
        groups[_POOLED] = _sample_rows(len(communities), _MAX_COMMUNITY_POSTS)
        profiles = {
            name: TopicProfile.fit(
                self._build_views(texts.titles[rows], self._read_hidden_states(texts, rows)), lengths[rows]
            )
            for name, rows in groups.items()
            if len(rows) >= _MIN_COMMUNITY_POSTS
        }
        return replace(self, profiles=profiles)

    def _score_embeddings(
        self, titles: list[str], communities: list[str], texts: TextEmbeddings
    ) -> tuple[Float64Array, BoolArray]:
        """Return the topical relevance, which is NaN without profiles, and the probe's verdict."""
        relevance, is_incoherent = np.full(len(communities), np.nan), np.zeros(len(communities), bool)
        if not self.profiles:
            return relevance, is_incoherent
        for name, group in _group_rows(
            name if name in self.profiles else _POOLED for name in communities
        ).items():
            for start in range(0, len(group), _BATCH_SIZE):
                rows = np.array(group[start : start + _BATCH_SIZE])
                embeddings, hidden_states = texts.titles[rows], self._read_hidden_states(texts, rows)
                batch_titles = [titles[row] for row in rows.tolist()]
                relevance[rows] = self._compute_relevance(
                    name,
                    self._build_views(embeddings, hidden_states),
                    np.fromiter(map(len, batch_titles), np.int64),
                )
                if self.probe is not None:
                    is_incoherent[rows] = self.probe.find_incoherent(
                        batch_titles,
                        embeddings if hidden_states is None else hidden_states,
                    )
        return relevance, is_incoherent

    def _compute_relevance(
        self, community: str, views: Sequence[Float32Array], lengths: IndexArray
    ) -> Float64Array:
        """A title that is atypical of `community` is off topic there if it is so for all posts together."""
        relevance = self.profiles[community].compute_relevance(views, lengths)
        if len(rows := np.flatnonzero(relevance < _ATYPICAL_RELEVANCE)):
            pooled = self.profiles[_POOLED].compute_relevance([view[rows] for view in views], lengths[rows])
            relevance[rows] = np.minimum(relevance[rows], np.where(pooled < OFF_TOPIC_RELEVANCE, pooled, 1))
        return relevance

    def _read_hidden_states(self, texts: TextEmbeddings, rows: IndexArray) -> Float32Array | None:
        return None if self.hidden_mean is None else texts.title_features[rows]

    def _build_views(
        self, embeddings: Float32Array, hidden_states: Float32Array | None
    ) -> list[Float32Array]:
        if hidden_states is None or self.hidden_mean is None:
            return [embeddings]
        return [embeddings, normalize_rows(hidden_states - self.hidden_mean)]

    def _find_defects(self, titles: list[str]) -> IndexArray:
        defects = np.array([find_defect(split_words(title), self.vocabulary) for title in titles], np.int64)
        for defect in self.parameters.ignored_defects:
            defects[defects == defect] = Defect.NONE
        return defects

    def _get_length_limits(self, platforms: list[str | None], communities: list[str]) -> IndexArray:
        default = self.parameters.platform or "reddit"
        names = (
            platform or _find_platform_name(community) or default
            for platform, community in zip(platforms, communities, strict=True)
        )
        return np.array([_MAX_TITLE_LENGTHS.get(name, np.iinfo(np.int64).max) for name in names])


@dataclass(frozen=True)
class _Document:
    parameters: RelevanceParameters
    communities: list[str]


@lru_cache(maxsize=1 << 12)
def _find_platform_name(community: str) -> str | None:
    platform = find_platform_by_community(community)
    return platform.name if platform else None


def _group_rows(names: Iterable[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, name in enumerate(names):
        groups[name].append(row)
    return groups


def _sample_rows(row_count: int, max_count: int) -> IndexArray:
    """Return evenly spaced rows in ascending order."""
    count = min(row_count, max_count)
    return np.arange(count) * row_count // count
