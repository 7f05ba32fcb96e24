"""The encoded form of a table of posts. Embeddings stay on disk until a batch needs them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl

from viralitynet._typing import BoolArray, Float32Array, IndexArray
from viralitynet.embeddings.encoder import Encoder
from viralitynet.embeddings.vectors import Vectors
from viralitynet.features.group_keys import hash_group_keys, hide_group_keys
from viralitynet.features.metadata import MetadataEncoder
from viralitynet.features.ngrams import HashedNgrams, hash_ngrams
from viralitynet.posts.urls import normalize_url
from viralitynet.timeutils import DAY
from viralitynet.trends.table import Trends
from viralitynet.trends.windows import Windows, build_windows

Evergreen = Literal["all", "earlier"] | Collection[str]


@dataclass(frozen=True)
class TextEmbeddings:
    titles: Vectors
    bodies: Vectors  # zero where there is no body
    hidden_states: Vectors | None = None  # of the titles, from `Encoder.title_encoder`

    @classmethod
    def encode(cls, posts: pl.DataFrame, encoder: Encoder, *, store: bool = True) -> Self:
        titles = posts["title"].to_list()
        return cls(
            encoder.embed_texts(titles, store=store),
            encoder.embed_bodies(posts["selftext"].to_list(), store=store),
            encoder.title_encoder.embed_texts(titles, store=store) if encoder.title_encoder else None,
        )

    @property
    def title_features(self) -> Vectors:
        """What models read of a title. Similarities come from `titles`."""
        return self.titles if self.hidden_states is None else self.hidden_states

    def take(self, rows: IndexArray | list[int] | slice) -> TextEmbeddings:
        hidden_states = None if self.hidden_states is None else self.hidden_states.take(rows)
        return TextEmbeddings(self.titles.take(rows), self.bodies.take(rows), hidden_states)


@dataclass(frozen=True)
class TrendContext:
    """The window of trend terms that each post sees. Each distinct term is encoded once."""

    windows: Windows
    terms: Vectors  # one for each of windows.terms
    day: IndexArray  # (posts,) each post's row in the windows

    @classmethod
    def build(
        cls, posts: pl.DataFrame, trends: Trends | None, encoder: Encoder, evergreen: Evergreen
    ) -> Self | None:
        """Return None if no post has a term in its window."""
        if trends is None:
            return None
        days, day_index = np.unique(posts["created_utc"].to_numpy() // DAY, return_inverse=True)
        windows = build_windows(trends, days, evergreen=evergreen)
        return cls(windows, encoder.embed_texts(windows.terms), day_index) if windows.terms else None

    @property
    def covered(self) -> BoolArray:
        """Whether each post has any term to attend to."""
        return np.asarray(self.windows.index[self.day, 0] >= 0)


@dataclass(frozen=True)
class NetworkInputs:
    texts: TextEmbeddings
    trends: TrendContext | None
    structure: Float32Array  # (posts, 9)
    community: IndexArray
    year: IndexArray

    @classmethod
    def build(
        cls,
        posts: pl.DataFrame,
        texts: TextEmbeddings,
        trends: TrendContext | None,
        metadata: MetadataEncoder,
    ) -> Self:
        indices = metadata.encode_communities(posts), metadata.encode_years(posts)
        return cls(texts, trends, metadata.encode_structure(posts), *indices)

    def __len__(self) -> int:
        return len(self.structure)


@dataclass(frozen=True)
class ModelInputs:
    """What feature groups and base models read. Derived forms are computed once, on first use."""

    posts: pl.DataFrame
    texts: TextEmbeddings
    trends: TrendContext | None
    metadata: MetadataEncoder

    def slice_rows(self, start: int, stop: int) -> Self:
        """The result reuses this object's hashes."""
        rows = slice(start, stop)
        trends = self.trends and replace(self.trends, day=self.trends.day[rows])
        inputs = replace(self, posts=self.posts[rows], texts=self.texts.take(rows), trends=trends)
        ngrams = self.ngrams.slice_rows(start, stop)
        vars(inputs).update(urls=self.urls[rows], group_keys=self.group_keys[rows], ngrams=ngrams)
        return inputs

    def hide_fields(self, hides_author: BoolArray, hides_url: BoolArray) -> Self:
        """Return the inputs as if these posts had no author or no URL."""
        masks = {"author": hides_author, "url": hides_url}
        posts = self.posts.with_columns(pl.when(~pl.Series(mask)).then(name) for name, mask in masks.items())
        inputs = replace(self, posts=posts)
        vars(inputs).update(
            urls=[
                (None, None) if is_hidden else url
                for url, is_hidden in zip(self.urls, hides_url, strict=True)
            ],
            group_keys=hide_group_keys(self.group_keys, hides_author, hides_url),
            ngrams=self.ngrams.drop_links(hides_url),
        )
        return inputs

    @cached_property
    def network_inputs(self) -> NetworkInputs:
        return NetworkInputs.build(self.posts, self.texts, self.trends, self.metadata)

    @cached_property
    def urls(self) -> list[tuple[str | None, str | None]]:
        """Each post's domain and normalized URL."""
        return list(map(normalize_url, self.posts["url"].to_list()))

    @cached_property
    def group_keys(self) -> IndexArray:
        return hash_group_keys(self.posts, self.urls)

    @cached_property
    def ngrams(self) -> HashedNgrams:
        return hash_ngrams(self.posts, (link for _, link in self.urls))
