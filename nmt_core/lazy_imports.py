"""Defers the import of a package's public names, so that a command loads only what it uses."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def create_lazy_getattr(package: str, modules_by_name: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module `__getattr__` that imports each name from its submodule of `package`."""

    def import_attribute(name: str) -> Any:
        if name not in modules_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules_by_name[name]}"), name)

    return import_attribute
