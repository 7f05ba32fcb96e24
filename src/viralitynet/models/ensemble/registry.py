"""The base models, by the names that saved models store."""

from viralitynet.models.ensemble.base_model import BaseModel
from viralitynet.models.ensemble.network import NetworkModel
from viralitynet.models.ensemble.ridges import EmbeddingRidge, NgramRidge

BASE_MODELS: dict[str, type[BaseModel]] = {
    "ngram_ridge": NgramRidge,
    "embedding_ridge": EmbeddingRidge,
    "network": NetworkModel,
}
