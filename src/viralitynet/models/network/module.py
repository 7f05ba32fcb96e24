"""ViralityNet (sections 3.1 to 3.4)."""

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from viralitynet.config import Config
from viralitynet.embeddings.device import select_device
from viralitynet.features.metadata import STRUCTURE_WIDTH
from viralitynet.models.network.attention import HIDDEN, DayWindows, SharedTerms, TrendAttention
from viralitynet.models.network.dropout import Dropout

DROPOUT = 0.3
STRUCTURE_HIDDEN, COMMUNITY_WIDTH = 64, 32


class Batch(NamedTuple):
    title: Tensor  # (posts, text)
    bodies: Tensor  # (posts with a body, text)
    body_index: Tensor  # (posts,) 1 + the row in `bodies`, or 0 without a body
    structure: Tensor  # (posts, 9)
    community: Tensor  # (posts,)
    year: Tensor  # (posts,)
    trends: SharedTerms | DayWindows | None


class ViralityNet(nn.Module):
    def __init__(
        self,
        text_width: int,
        community_count: int,
        year_count: int,
        *,
        use_year: bool,
        use_trends: bool,
        dropout: float = DROPOUT,
        title_width: int | None = None,
    ) -> None:
        super().__init__()
        self.no_body = nn.Parameter(torch.zeros(text_width))
        self.structure = nn.Sequential(nn.Linear(STRUCTURE_WIDTH, STRUCTURE_HIDDEN), nn.ReLU())
        self.community = nn.Embedding(community_count + 1, COMMUNITY_WIDTH)  # one more for "unknown"
        # The paper gives no initialization. The default scale would dominate the unit-length title.
        nn.init.normal_(self.community.weight, std=0.1)
        self.fuse = nn.Linear(
            (title_width or text_width) + text_width + STRUCTURE_HIDDEN + COMMUNITY_WIDTH, HIDDEN
        )
        self.activate = nn.Sequential(nn.LayerNorm(HIDDEN), nn.ReLU(), Dropout(dropout, 0))
        self.context_norm = nn.LayerNorm(HIDDEN)
        self.classifier = nn.Sequential(
            nn.Linear(2 * HIDDEN, 256),
            nn.ReLU(),
            Dropout(dropout, 1),
            nn.Linear(256, 128),
            nn.ReLU(),
            Dropout(dropout, 2),
            nn.Linear(128, 1),
        )
        # The optional parts come last, so that variants with one seed share all their other initial weights.
        self.year = (
            nn.Embedding(year_count, HIDDEN, _weight=torch.zeros(year_count, HIDDEN)) if use_year else None
        )
        self.attention = TrendAttention(text_width, Dropout(dropout, 3)) if use_trends else None

    @torch.no_grad()
    def align_attention_with_titles(self, min_title_std: float) -> None:
        """Initialize the attention so that a post attends to the terms that resemble its title.

        Terms start with the titles' projection, and queries and keys with the identity. Title weights with a
        standard deviation below `min_title_std` are scaled up to it, in every variant.
        """
        title_weight = self.fuse.weight[:, : len(self.no_body)]
        title_weight *= max(min_title_std / float(title_weight.std()), 1)
        if self.attention is not None:
            self.attention.project_terms.weight.copy_(title_weight / title_weight.std())
            nn.init.eye_(self.attention.query.weight)
            nn.init.eye_(self.attention.key.weight)

    def encode(self, batch: Batch) -> Tensor:
        """The post encoding p of equation 2: (posts, 256)."""
        # The layer is applied in parts, which skips the titles' gradient and the repeats of `no_body`.
        bodies = torch.cat([self.no_body[None], batch.bodies])
        metadata = torch.cat([self.structure(batch.structure), self.community(batch.community)], dim=1)
        widths = [part.shape[1] for part in (batch.title, bodies, metadata)]
        title_weight, body_weight, metadata_weight = self.fuse.weight.split(widths, dim=1)  # type: ignore[no-untyped-call]
        # (hidden, posts): in this layout, the parts' gradients are contiguous and quick to join.
        fused = (body_weight @ bodies.T)[:, batch.body_index]
        fused = fused.addmm(title_weight, batch.title.T).addmm(metadata_weight, metadata.T)
        post: Tensor = self.activate(fused.T + self.fuse.bias)
        return post if self.year is None else post + self.year(batch.year)

    def forward(self, batch: Batch) -> Tensor:
        """The viral logit: (posts,)."""
        context = post = self.encode(batch)
        if self.attention is not None and batch.trends is not None:
            context = post + self.attention(post, batch.trends)
        logit: Tensor = self.classifier(torch.cat([post, self.context_norm(context)], dim=1))
        return logit.squeeze(1)


def export_weights(network: ViralityNet) -> dict[str, NDArray[Any]]:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def load_network(weights: dict[str, NDArray[Any]], config: Config) -> ViralityNet:
    text_width = len(weights["no_body"])
    with torch.random.fork_rng(devices=[]):
        network = ViralityNet(
            text_width,
            community_count=len(weights["community.weight"]) - 1,
            year_count=len(weights.get("year.weight", ())),
            use_year="year.weight" in weights,
            use_trends="attention.key.weight" in weights,
            title_width=weights["fuse.weight"].shape[1] - text_width - STRUCTURE_HIDDEN - COMMUNITY_WIDTH,
        )
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.to(select_device(config.device)).eval()
