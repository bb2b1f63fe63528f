"""The user's directories for configuration, state and caches."""

import os
from pathlib import Path


def get_xdg_directory(variable_name: str, default_path: str) -> Path:
    """Return the package's subdirectory of `$variable_name`, or of `default_path` in the home."""
    return Path(os.environ.get(variable_name) or Path.home() / default_path) / "nmt-core"
