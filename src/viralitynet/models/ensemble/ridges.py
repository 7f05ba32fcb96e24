"""Ridge regressions of the soft target, on hashed n-grams and on embeddings."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from viralitynet._typing import Float32Array, IndexArray
from viralitynet.config import Config
from viralitynet.features.inputs import ModelInputs, TextEmbeddings
from viralitynet.features.ngrams import BUCKET_COUNT, FIELD_COUNT, HashedNgrams
from viralitynet.models.ensemble.base_model import BaseModel

_FIELD_WEIGHTS = np.array([1, 0.6, 0.6], np.float32)
_LSQR_ITERATIONS = 12
_BODY_WEIGHT = 0.7
# Smaller communities are pooled, which bounds the work however many there are.
_MAX_COMMUNITIES, _MIN_COMMUNITY_POSTS = 64, 30
_BATCH_SIZE = 16_384


def _center_targets(targets: Float32Array, inputs: ModelInputs) -> Float32Array:
    """Subtract each community's mean, so that a ridge learns the differences within a community."""
    communities = inputs.network_inputs.community[: len(targets)]
    means = np.bincount(communities, targets) / np.bincount(communities).clip(1)
    return np.asarray(targets - means[communities], np.float32)


@dataclass(frozen=True)
class NgramRidge(BaseModel):
    idf: Float32Array  # (buckets,) zero for an n-gram that occurred at most once
    weights: Float32Array  # (buckets,)

    @classmethod
    def fit(cls, inputs: ModelInputs, targets: Float32Array, config: Config, previous: Self | None) -> Self:
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import lsqr

        row_starts = np.searchsorted(inputs.ngrams.field, np.arange(len(targets) + 1) * FIELD_COUNT)
        ngrams = HashedNgrams(inputs.ngrams.field[: row_starts[-1]], inputs.ngrams.bucket[: row_starts[-1]])
        counts = np.bincount(ngrams.bucket, minlength=BUCKET_COUNT)
        idf = (np.sqrt(np.log((len(targets) + 1) / (counts + 1)) + 1) * (counts > 1)).astype(np.float32)
        matrix = csr_array(
            (_compute_tfidf(ngrams, idf), ngrams.bucket, row_starts), (len(targets), BUCKET_COUNT)
        )
        damping = config.ensemble.ngram_penalty**0.5
        weights = lsqr(matrix, _center_targets(targets, inputs), damping, iter_lim=_LSQR_ITERATIONS)[0]
        return cls(idf, weights.astype(np.float32))

    def predict(self, inputs: ModelInputs) -> Float32Array:
        # Every title has boundary tokens, so the last post has an entry too.
        products = _compute_tfidf(inputs.ngrams, self.idf) * self.weights[inputs.ngrams.bucket]
        return np.bincount(inputs.ngrams.field // FIELD_COUNT, products).astype(np.float32)


def _compute_tfidf(ngrams: HashedNgrams, idf: Float32Array) -> Float32Array:
    """Return each entry's value, with each field of each post L2-normalized."""
    values = idf[ngrams.bucket]
    norms = np.sqrt(np.bincount(ngrams.field, values**2) + 1e-6)
    scales = _FIELD_WEIGHTS[np.arange(len(norms)) % FIELD_COUNT] / norms
    return np.asarray(values * scales.astype(np.float32)[ngrams.field])


class _Moments(NamedTuple):
    mean: torch.Tensor
    gram: torch.Tensor  # X'X about the mean
    product: torch.Tensor  # X'y


@dataclass(frozen=True)
class EmbeddingRidge(BaseModel):
    """Shared weights plus a residual for each community. Row 0 serves an unknown community."""

    weights: Float32Array  # (communities, features)
    intercepts: Float32Array  # (communities,)

    @classmethod
    def fit(cls, inputs: ModelInputs, targets: Float32Array, config: Config, previous: Self | None) -> Self:
        texts, targets = inputs.texts, _center_targets(targets, inputs)
        communities = inputs.network_inputs.community[: len(targets)]
        sizes = np.bincount(communities, minlength=len(inputs.metadata.communities) + 1)
        has_bodies = (texts.bodies.rows[: len(targets)] >= 0).any()
        width = texts.title_features.dimension + (texts.bodies.dimension if has_bodies else 0)
        by_community = {
            index: _compute_moments(texts, targets, np.flatnonzero(communities == index), width)
            for index in np.argsort(-sizes, kind="stable")[:_MAX_COMMUNITIES].tolist()
            if sizes[index] >= _MIN_COMMUNITY_POSTS
        }
        pooled = _compute_moments(
            texts, targets, np.flatnonzero(~np.isin(communities, list(by_community))), width
        )
        gram = sum((moments.gram for moments in by_community.values()), pooled.gram)
        product = sum((moments.product for moments in by_community.values()), pooled.product)
        shared = _solve_ridge(gram, product, config.ensemble.embedding_penalty)

        weights = shared.repeat(len(sizes), 1)
        means = torch.stack([moments.mean for moments in by_community.values() or [pooled]]).mean(dim=0)
        means = means.repeat(len(sizes), 1)
        for index, moments in by_community.items():
            means[index] = moments.mean
            if len(by_community) > 1:
                residual = moments.product - moments.gram @ shared
                weights[index] += _solve_ridge(moments.gram, residual, config.ensemble.community_penalty)
        return cls(weights.numpy(), -(weights * means).sum(dim=1).numpy())

    def predict(self, inputs: ModelInputs) -> Float32Array:
        communities = inputs.network_inputs.community
        features = _stack_embeddings(inputs.texts, np.arange(len(communities)), self.weights.shape[1])
        return np.asarray(
            np.einsum("pf,pf->p", features, self.weights[communities]) + self.intercepts[communities]
        )


def _compute_moments(texts: TextEmbeddings, targets: Float32Array, rows: IndexArray, width: int) -> _Moments:
    total, gram, product = torch.zeros(width), torch.zeros(width, width), torch.zeros(width)
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = rows[start : start + _BATCH_SIZE]
        features = torch.from_numpy(_stack_embeddings(texts, batch, width))
        total += features.sum(dim=0)
        gram.addmm_(features.T, features)
        product.addmv_(features.T, torch.from_numpy(targets[batch]))
    mean = total / max(len(rows), 1)
    return _Moments(mean, gram - torch.outer(total, mean), product)


def _solve_ridge(gram: torch.Tensor, product: torch.Tensor, penalty: float) -> torch.Tensor:
    factor = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram)))
    return torch.cholesky_solve(product[:, None], factor)[:, 0]


def _stack_embeddings(texts: TextEmbeddings, rows: IndexArray, width: int) -> Float32Array:
    return np.concatenate([texts.title_features[rows], _BODY_WEIGHT * texts.bodies[rows]], axis=1)[:, :width]
