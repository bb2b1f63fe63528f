"""The architecture diagram: the encoder and decoder stacks, side by side."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nmt_core.reports.pictures import save_figure
from nmt_core.reports.summary import ModelSummary

ENCODER_X, DECODER_X, HALF_WIDTH, HALF_HEIGHT = 0.0, 4.0, 1.35, 0.3
COLORS = {"text": "#ffffff", "embedding": "#fde7c4", "cell": "#cfe3f7", "attention": "#d5efd0"}

Box = tuple[str, str]  # kind, label


def draw_model(summary: ModelSummary, path: Path) -> None:
    """Save a diagram of the layers in `summary`, with their parameter counts, to `path`."""
    model = summary.model
    encoder, decoder = _list_encoder_boxes(summary), _list_decoder_boxes(summary)
    height = max(len(encoder), len(decoder))
    figure = Figure(figsize=(8.5, 0.85 * height + 0.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-1.6, 6.4), ylim=(-0.5, height - 0.5))
    axes.set_axis_off()
    axes.set_title(f"{summary.count_parameters():,} parameters")
    for x, boxes in (ENCODER_X, encoder), (DECODER_X, decoder):
        for y, (kind, label) in enumerate(boxes):
            corner, size = (x - HALF_WIDTH, y - HALF_HEIGHT), (2 * HALF_WIDTH, 2 * HALF_HEIGHT)
            axes.broken_barh(
                [(corner[0], size[0])], (corner[1], size[1]), fc=COLORS[kind], ec="0.3"
            )
            axes.text(x, y, label, ha="center", va="center", fontsize=9)
            if y:
                _draw_arrow(axes, (x, y - 1 + HALF_HEIGHT), (x, y - HALF_HEIGHT))

    kinds, top = [kind for kind, _ in decoder], len(encoder) - 1
    links = [(top, 0, "last output")] if model.repeat_vector else []
    if "attention" in kinds:
        links.append((top, kinds.index("attention"), "all outputs"))
    if model.bridge:
        cells = [y for y, kind in enumerate(kinds) if kind == "cell"]
        links += ((top - len(cells) + 1 + n, y, "last state") for n, y in enumerate(cells))
    for start, end, label in links:
        _draw_arrow(axes, (ENCODER_X + HALF_WIDTH, start), (DECODER_X - HALF_WIDTH, end))
        axes.text(
            DECODER_X / 2,
            (start + end) / 2,
            label,
            ha="center",
            va="center",
            fontsize=8,
            backgroundcolor="w",
        )
    if model.input_feeding:
        edge, start = DECODER_X + HALF_WIDTH, kinds.index("attention")
        _draw_arrow(axes, (edge, start), (edge, kinds.index("cell")), curvature=-0.4)
        axes.text(edge + 0.45, start - 1, "input\nfeeding", va="center", fontsize=8)
    save_figure(figure, path, dpi=110)


def _list_encoder_boxes(summary: ModelSummary) -> list[Box]:
    model = summary.model
    boxes = [("text", "source tokens, reversed" if model.reverse_source else "source tokens")]
    boxes.append(("embedding", _format_embedding_label(summary, "embed/")))
    width = f"2 × {model.hidden_size // 2}" if model.bidirectional else model.hidden_size
    name = f"{'bidirectional ' * model.bidirectional}{model.cell.upper()}, {width}"
    layers = range(model.encoder_layers)
    return boxes + [
        ("cell", _format_block_label(summary, name, f"encoder/layers/{n}/")) for n in layers
    ]


def _list_decoder_boxes(summary: ModelSummary) -> list[Box]:
    model = summary.model
    boxes = [("text", "the same vector at every step")]
    if not model.repeat_vector:
        boxes = [("text", "<GO> and previous target tokens")]
        boxes.append(("embedding", _format_embedding_label(summary, "decoder/embed/")))
    for depth in range(model.decoder_layers):
        name = f"{model.cell.upper()}, {model.hidden_size}"
        boxes.append(("cell", _format_block_label(summary, name, f"decoder/layers/{depth}/")))
        if model.attention != "none" and depth == model.attention_layer_index:
            name = f"{model.attention} attention"
            boxes.append(("attention", _format_block_label(summary, name, "decoder/attention/")))
    (vocabulary_size,), parameter_count = (
        summary.shapes["decoder/bias"],
        summary.count_parameters("decoder/unembed/"),
    )
    detail = (
        f"{parameter_count + vocabulary_size:,} parameters"
        if parameter_count
        else "tied to the embedding"
    )
    return [
        *boxes,
        ("embedding", f"softmax over {vocabulary_size:,}\n{detail}"),
        ("text", "next token or <EOS>"),
    ]


def _format_embedding_label(summary: ModelSummary, prefix: str) -> str:
    size, parameter_count = summary.model.embedding_size, summary.count_parameters(prefix)
    detail = f"{parameter_count:,} parameters" if parameter_count else "shared with the source"
    return f"embedding, {size}\n{detail}" if size else "one-hot vector"


def _format_block_label(summary: ModelSummary, name: str, prefix: str) -> str:
    residual = "; norm, residual" if summary.model.residual else ""
    return f"{name}\n{summary.count_parameters(prefix):,} parameters{residual}"


def _draw_arrow(
    axes: Axes, start: tuple[float, float], end: tuple[float, float], curvature: float = 0
) -> None:
    style = {"arrowstyle": "-|>", "color": "0.3", "connectionstyle": f"arc3,rad={curvature}"}
    axes.annotate("", end, start, arrowprops=style)
