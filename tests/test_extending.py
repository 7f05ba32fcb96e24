"""The feature group and the base model of docs/extending.md. tests/platforms runs its platform."""

import re
from pathlib import Path

import numpy as np
import pytest

from viralitynet import Config, InputError, Predictor
from viralitynet.features.registry import FEATURE_GROUPS
from viralitynet.models.ensemble.registry import BASE_MODELS

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"


def test_documented_components_are_trained_saved_and_loaded(dataset, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert [len(example.splitlines()) < 40 for example in examples] == [True] * 3
    with monkeypatch.context() as patch:
        patch.setitem(FEATURE_GROUPS, "relative_length", None)
        patch.setitem(BASE_MODELS, "nearest_centroid", None)
        for example in examples[:2]:
            exec(example, {"__name__": __name__})
        predictor = Predictor(Config(epochs=1)).fit(dataset.posts.head(1000))
        predictor.save(tmp_path)
        loaded = Predictor.load(tmp_path)

    assert {"relative_length", "nearest_centroid"} <= set(loaded.model.parameters.feature_names)
    assert "nearest_centroid" in loaded.model.parameters.meta_learner.weights
    posts = dataset.posts.tail(50)
    np.testing.assert_allclose(loaded.predict(posts)["probability"], predictor.predict(posts)["probability"])
    with pytest.raises(InputError, match="relative_length"):
        Predictor.load(tmp_path)
