"""Runs the user's metrics callback."""

from collections.abc import Callable

import numpy as np

from nmt_core.artifacts.metrics import MetricsRow
from nmt_core.errors import UserError

type MetricsCallback = Callable[[MetricsRow], object]


class CallbackRunner:
    """Defers an exception from `callback`, so that the trainer can save a checkpoint first."""

    def __init__(self, callback: MetricsCallback | None) -> None:
        if callback is not None and not callable(callback):
            raise UserError(f"callback cannot be {callback!r}. Give a function of a metrics row.")
        self._callback = callback
        self._error: Exception | None = None

    def __call__(self, row: MetricsRow) -> bool:
        """Call the callback with a copy of `row`, and return whether training must stop."""
        if self._callback is None:
            return False
        try:
            result = self._callback(dict(row))
        except Exception as error:
            self._error = error
            return True
        # Other truthy results are incidental, such as the character count from `file.write`.
        return result is True or result is np.True_

    def raise_deferred_error(self) -> None:
        if self._error is not None:
            raise self._error
