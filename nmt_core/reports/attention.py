"""Heatmaps of attention weights."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from nmt_core.reports.pictures import save_figure
from nmt_core.translation.postprocessing import AttentionMap

log = logging.getLogger(__name__)

CELL_INCHES = 0.32
MAX_LABEL_LENGTH = 20


def draw_attention(maps: Sequence[AttentionMap], path: Path) -> None:
    """Save one heatmap per sentence to `path`, with source tokens as columns."""
    heights = [len(attention_map.target) + 4 for attention_map in maps]
    width = max(len(attention_map.source) for attention_map in maps) + 9
    figure = Figure((width * CELL_INCHES, sum(heights) * CELL_INCHES), layout="compressed")
    panels = figure.subplots(len(maps), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (source, target, weights) in zip(panels, maps, strict=True):
        image = panel.imshow(weights, cmap="Blues", vmin=0, vmax=1)
        panel.set_anchor("W")
        panel.xaxis.tick_top()
        # Without parse_math=False, a pair of dollar signs in a token would be parsed as mathtext.
        rotation_style = {"rotation": 45, "ha": "left", "rotation_mode": "anchor"}
        panel.set_xticks(
            range(len(source)), _format_labels(source), parse_math=False, **rotation_style
        )
        panel.set_yticks(range(len(target)), _format_labels(target), parse_math=False)
        panel.tick_params(length=0)
    figure.colorbar(image, ax=panels[0], label="attention weight")
    with warnings.catch_warnings(record=True) as caught_warnings:
        save_figure(figure, path, dpi=130, bbox_inches="tight")
    if any("Glyph" in str(warning.message) for warning in caught_warnings):
        log.warning("The font lacks some characters. Set font.family in your matplotlibrc.")


def _format_labels(tokens: list[str]) -> list[str]:
    words = [token.replace("▁", " ").strip() or "␣" for token in tokens]
    return [word[:MAX_LABEL_LENGTH] + "…" * (len(word) > MAX_LABEL_LENGTH) for word in words]
