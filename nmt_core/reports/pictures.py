"""Saves figures with a marker in their metadata, so that they may be redrawn."""

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.fileio.overwrite import check_overwrite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Matplotlib stores this ASCII string uncompressed in PNG, SVG and PDF.
CREATOR = "nmt-core generated figure"


def check_picture_output(path: Path, flag: str, inputs: Iterable[Path], overwrite: bool) -> None:
    """Raise `UserError` unless a figure may be saved to `path`."""
    check_overwrite(path, flag, inputs=inputs, overwrite=overwrite, is_lossless=_is_generated)


def save_figure(figure: Figure, path: Path, **options: Any) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`. See `Figure.savefig`."""
    buffer = BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), metadata={"Creator": CREATOR}, **options)
    write_file_atomically(path, buffer.getvalue())


def _is_generated(path: Path) -> bool:
    return path.is_file() and CREATOR.encode() in path.read_bytes()
