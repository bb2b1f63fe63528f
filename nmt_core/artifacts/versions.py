"""The versions of Python and of the libraries that wrote a run."""

import platform
from contextlib import suppress

import msgspec

DISTRIBUTIONS = (
    "nmt-core",
    "tensorflow",
    "numpy",
    "sentencepiece",
    "sacrebleu",
    "protobuf",
    "tf2onnx",
    "onnx",
    "onnxruntime",
)


class VersionEntry(msgspec.Struct, frozen=True):
    from_step: int  # of the newest checkpoint when these versions first opened the run
    versions: dict[str, str]


def get_versions() -> dict[str, str]:
    import importlib.metadata  # Translation imports this module, and must start quickly.

    versions = {"python": platform.python_version()}
    for name in DISTRIBUTIONS:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def append_versions(history: tuple[VersionEntry, ...], step: int) -> tuple[VersionEntry, ...]:
    """Return `history` with the installed versions, unless they are already its last entry."""
    versions = get_versions()
    if history and history[-1].versions == versions:
        return history
    return (*history, VersionEntry(step, versions))
