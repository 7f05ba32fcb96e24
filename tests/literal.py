"""ViralityNet as the paper writes it: the oracle for the tests, and the peer of the benchmarks."""

import torch
from torch import nn


class LiteralNet(nn.Module):
    def __init__(self, text, communities, years):
        super().__init__()
        self.no_body = nn.Parameter(torch.zeros(text))
        self.structure = nn.Sequential(nn.Linear(9, 64), nn.ReLU())
        self.community = nn.Embedding(communities, 32)
        self.year = nn.Embedding(years, 256)
        self.fuse = nn.Linear(2 * text + 64 + 32, 256)
        self.fuse_norm = nn.LayerNorm(256)
        self.drop = nn.Dropout(0.3)
        self.project_terms = nn.Linear(text, 256, bias=False)
        self.attention = nn.MultiheadAttention(256, 4, dropout=0.3, batch_first=True)
        self.context_norm = nn.LayerNorm(256)
        hidden = [
            nn.Linear(512, 256),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Dropout(0.3),
        ]
        self.classifier = nn.Sequential(*hidden, nn.Linear(128, 1))

    def forward(self, title, body, structure, community, year, terms):
        """`terms` is (posts, terms, text), padded with zero rows."""
        body = torch.where((body == 0).all(1, keepdim=True), self.no_body, body)
        streams = torch.cat([title, body, self.structure(structure), self.community(community)], 1)
        post = self.year(year) + self.drop(self.fuse_norm(self.fuse(streams)).relu())

        padding = (terms == 0).all(2)
        empty = padding.all(1, keepdim=True)
        keys = self.project_terms(terms)
        attended, _ = self.attention(post[:, None], keys, keys, padding & ~empty, need_weights=False)
        context = self.context_norm(post + attended[:, 0].masked_fill(empty, 0))
        return self.classifier(torch.cat([post, context], 1))[:, 0]


def literal_focal_loss(logits, labels):
    p = torch.sigmoid(logits)
    p_true = torch.where(labels > 0, p, 1 - p)
    return (-torch.where(labels > 0, 0.25, 0.75) * (1 - p_true) ** 2 * p_true.clamp(min=1e-8).log()).mean()
