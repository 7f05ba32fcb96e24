"""TF-IDF features of a title's words, characters and style. Saved models rely on these definitions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from viralitynet.models.serialization import ModelFiles

_TOKEN = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
_MAX_TERMS = 500_000  # of each kind


def _split_words(title: str) -> list[str]:
    return ["^^", *_TOKEN.findall(title.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")), "$$"]


def _split_shapes(title: str) -> list[str]:
    """Keep punctuation, and reduce each word to its case, which an uncased transformer cannot see.

    >>> _split_shapes("Why 9 cats LOVE it?")
    ['^^', 'Aa', '0', 'a', 'AA', 'a', '?', '$$']
    """
    return list(map(_get_shape, _split_words(title)))


def _get_shape(token: str) -> str:
    if not token[0].isalpha():
        return "0" if token[0].isdigit() else token
    return "AA" if len(token) > 1 and token.isupper() else "Aa" if token[0].isupper() else "a"


def _mark_ends(title: str) -> str:
    return f"^^{title}$$"


# For each kind of n-gram: the norm of a title's vector, and the vectorizer's options.
_KINDS: dict[str, tuple[float, dict[str, Any]]] = {
    "words": (1.0, {"tokenizer": _split_words, "ngram_range": (1, 3)}),
    "characters": (0.6, {"analyzer": "char", "preprocessor": _mark_ends, "ngram_range": (2, 5)}),
    "shapes": (0.4, {"tokenizer": _split_shapes, "ngram_range": (1, 3), "lowercase": False}),
}


@dataclass(frozen=True)
class NgramFeatures:
    vectorizers: dict[str, TfidfVectorizer]

    @classmethod
    def fit(cls, titles: Sequence[str]) -> tuple[Self, list[Any]]:
        """Return the features, and `transform(titles)`."""
        vectorizers = {kind: _build_vectorizer(kind, min_df=2, max_features=_MAX_TERMS) for kind in _KINDS}
        return cls(vectorizers), [
            vectorizer.fit_transform(titles) * _KINDS[kind][0] for kind, vectorizer in vectorizers.items()
        ]

    def transform(self, titles: Sequence[str]) -> list[Any]:
        """Return one sparse matrix for each kind."""
        return [
            vectorizer.transform(titles) * _KINDS[kind][0] for kind, vectorizer in self.vectorizers.items()
        ]

    def save(self, files: ModelFiles) -> None:
        items = self.vectorizers.items()
        files.documents["ngrams"] = {kind: item.get_feature_names_out().tolist() for kind, item in items}
        files.arrays["ngrams"] = {kind: item.idf_ for kind, item in items}

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        vectorizers = {
            kind: _build_vectorizer(kind, vocabulary=files.documents["ngrams"][kind]) for kind in _KINDS
        }
        for kind, vectorizer in vectorizers.items():
            vectorizer.idf_ = files.arrays["ngrams"][kind]
        return cls(vectorizers)


def _build_vectorizer(kind: str, **options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(
        **_KINDS[kind][1], **options, token_pattern=None, sublinear_tf=True, dtype=np.float32
    )
