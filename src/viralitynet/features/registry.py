"""The feature groups, by the names that saved models store."""

from viralitynet.features.base import FeatureGroup
from viralitynet.features.neighbors import NeighborFeatures
from viralitynet.features.post_features import CommunityFeatures, TextStatistics, TimeFeatures
from viralitynet.features.target_encoding import TargetEncoding
from viralitynet.features.trend_alignment import TrendAlignment

FEATURE_GROUPS: dict[str, type[FeatureGroup]] = {
    "time": TimeFeatures,
    "community": CommunityFeatures,
    "text_statistics": TextStatistics,
    "target_encoding": TargetEncoding,
    "neighbors": NeighborFeatures,
    "trend_alignment": TrendAlignment,
}
