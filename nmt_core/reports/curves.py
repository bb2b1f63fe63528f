"""Learning curves and final metrics of several runs."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from nmt_core.artifacts.metrics import MetricsRow
from nmt_core.reports.pictures import save_figure

COLUMN_HEADERS = (
    "run",
    "epochs",
    "minutes",
    "loss",
    "dev loss",
    "accuracy",
    "dev accuracy",
    "BLEU",
    "chrF",
)
# Each panel's title, and the keys of its curves on the training data and on the dev set.
PANELS = [
    ("Loss", "epoch_loss", "dev_loss"),
    ("Token accuracy", "epoch_accuracy", "dev_accuracy"),
    ("BLEU (greedy)", None, "dev_bleu"),
]


def format_table_row(name: str, rows: list[MetricsRow]) -> list[str]:
    """Return a run's cells: its latest loss and accuracy, and its best BLEU and chrF."""
    latest = {key: value for row in rows for key, value in row.items()}
    latest |= {
        key: latest[f"epoch_{key}"] for key in ("loss", "accuracy") if f"epoch_{key}" in latest
    }
    latest["minutes"] = latest["seconds"] / 60
    best = max(rows, key=lambda row: row.get("dev_chrf", -1))
    latest |= {key: best[key] for key in ("dev_bleu", "dev_chrf") if key in best}
    format_specs = {"epoch": ".1f", "minutes": ".1f", "loss": ".3f", "dev_loss": ".3f"}
    format_specs |= {"accuracy": ".1%", "dev_accuracy": ".1%", "dev_bleu": ".2f", "dev_chrf": ".2f"}
    return [
        name,
        *(
            format(latest[key], spec) if key in latest else "-"
            for key, spec in format_specs.items()
        ),
    ]


def draw_curves(runs: Mapping[str, list[MetricsRow]], path: Path) -> None:
    """Save the curves of `runs`, which maps each label to its metrics, to `path`."""
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    legend = {}
    for axes, (title, train_key, dev_key) in zip(figure.subplots(1, 3), PANELS, strict=True):
        for run_index, (name, rows) in enumerate(runs.items()):
            for key, style in (train_key, "--"), (dev_key, ".-"):
                points = {row["epoch"]: row[key] for row in rows if key in row}
                (legend[name],) = axes.plot(
                    list(points), list(points.values()), f"C{run_index % 10}{style}"
                )
        axes.set(title=title + ": dev solid, training dashed" * bool(train_key), xlabel="epoch")
        axes.grid(alpha=0.3)
    labels = figure.legend(legend.values(), legend, loc="outside lower center", ncols=4)
    for label in labels.get_texts():
        label.set_parse_math(False)  # A `$` in a directory name is not mathtext.
    save_figure(figure, path, dpi=100)
