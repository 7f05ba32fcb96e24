"""Each model's color and line style."""

from typing import Any

from viralitynet.experiments.config import FULL, MODEL_NAMES, PLACEBO, TEXT_ONLY, TEXT_TRENDS, TEXT_YEAR
from viralitynet.reporting.plotting import BLUE, GREEN, LIGHT_BLUE, ORANGE, PURPLE

MODEL_COLORS = {TEXT_ONLY: LIGHT_BLUE, TEXT_YEAR: ORANGE, TEXT_TRENDS: GREEN, FULL: BLUE, PLACEBO: PURPLE}
_DASH_DOT_DOT = (0, (5, 1, 1, 1, 1, 1))
_LINE_STYLES = {TEXT_ONLY: ":", TEXT_YEAR: "--", TEXT_TRENDS: "-.", FULL: "-", PLACEBO: _DASH_DOT_DOT}


def get_line_style(model: str) -> dict[str, Any]:
    return {"color": MODEL_COLORS[model], "linestyle": _LINE_STYLES[model], "label": MODEL_NAMES[model]}
