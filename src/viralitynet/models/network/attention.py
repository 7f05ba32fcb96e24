"""The cross-attention of equation 3, in two forms that give the same result at different costs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from viralitynet.models.network.dropout import Dropout

HIDDEN, HEADS = 256, 4
HEAD_WIDTH = HIDDEN // HEADS


class SharedTerms(NamedTuple):
    """The distinct terms of a batch's windows, which are projected once for all of its posts."""

    terms: Tensor  # (terms, text)
    bias: Tensor  # (posts, terms) 0 inside a post's window, and very negative outside
    has_terms: Tensor  # (posts, 1)


class DayWindows(NamedTuple):
    """One window for each run of consecutive posts of the same day. No term is projected."""

    terms: list[Tensor]  # each (terms, text)
    post_counts: list[int]
    has_terms: Tensor  # (posts, 1)


def compute_cost_ratio(post_count: int, text_width: int, distinct_terms: int, mean_window: float) -> float:
    """Return the multiplications that `SharedTerms` needs, divided by those of `DayWindows`."""
    shared = distinct_terms * HIDDEN * (text_width + 2 * HIDDEN + 2 * post_count)
    return shared / (2 * post_count * (HIDDEN**2 + HEADS * text_width * (HIDDEN + mean_window)))


class TrendAttention(nn.Module):
    """MHA(p, W_T T, W_T T)."""

    def __init__(self, text_width: int, dropout: Dropout) -> None:
        super().__init__()
        self.project_terms = nn.Linear(text_width, HIDDEN, bias=False)
        self.query = nn.Linear(HIDDEN, HIDDEN)
        self.key = nn.Linear(HIDDEN, HIDDEN, bias=False)  # a bias would cancel in the softmax
        self.value = nn.Linear(HIDDEN, HIDDEN)
        self.output = nn.Linear(HIDDEN, HIDDEN)
        self.dropout = dropout
        # Terms are unit vectors. With the usual small weights the attention starts flat, and stays so.
        nn.init.normal_(self.project_terms.weight)
        # Start as nn.MultiheadAttention does: Xavier over the three projections stacked, and zero biases.
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight, gain=0.5**0.5)
        for layer in (self.query, self.value, self.output):
            nn.init.zeros_(layer.bias)

    def forward(self, post: Tensor, trends: SharedTerms | DayWindows) -> Tensor:
        query = _split_heads(self.query(post) * HEAD_WIDTH**-0.5)
        if isinstance(trends, SharedTerms):
            value = self._attend_to_shared_terms(query, trends)
        else:
            value = self._attend_to_day_windows(query, trends)
        attended: Tensor = self.output(value.transpose(0, 1).reshape(post.shape)) * trends.has_terms
        return attended

    def _attend_to_shared_terms(self, query: Tensor, trends: SharedTerms) -> Tensor:
        projection = self.project_terms.weight.to(trends.terms.dtype)
        terms = functional.linear(trends.terms, projection).to(query.dtype)
        scores = torch.baddbmm(trends.bias, query, _split_heads(self.key(terms)).mT)  # (heads, posts, terms)
        return torch.bmm(self.dropout(scores.softmax(-1)), _split_heads(self.value(terms)))

    def _attend_to_day_windows(self, query: Tensor, trends: DayWindows) -> Tensor:
        """W_T and the key projection act on the query; W_T and the value projection on the mean raw term."""
        # The large products run in the terms' precision, which is bf16 where training has it natively.
        projection = self.project_terms.weight.to(trends.terms[0].dtype)
        folded = torch.bmm(query, self.key.weight.view(HEADS, HEAD_WIDTH, HIDDEN)).transpose(0, 1)
        folded = folded.to(projection.dtype).reshape(-1, HIDDEN) @ projection  # (posts * heads, text)

        means, masses = [], []
        queries = folded.split([HEADS * count for count in trends.post_counts])  # type: ignore[no-untyped-call]
        for day_queries, terms in zip(queries, trends.terms, strict=True):
            weights = self.dropout(functional.linear(day_queries, terms).softmax(-1, dtype=query.dtype))
            means.append(weights.to(terms.dtype) @ terms)
            masses.append(weights.sum(-1))

        mean = functional.linear(torch.cat(means), projection).to(query.dtype).view(-1, HEADS, HIDDEN)
        value = torch.bmm(mean.transpose(0, 1), self.value.weight.view(HEADS, HEAD_WIDTH, HIDDEN).mT)
        # After dropout the weights do not sum to 1, and the value bias scales with them.
        mass = torch.cat(masses).view(-1, HEADS, 1).transpose(0, 1)
        return torch.addcmul(value, mass, self.value.bias.view(HEADS, 1, HEAD_WIDTH))


def _split_heads(values: Tensor) -> Tensor:
    """(rows, hidden) -> (heads, rows, head width)."""
    return values.view(-1, HEADS, HEAD_WIDTH).transpose(0, 1)
