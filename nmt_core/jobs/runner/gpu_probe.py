"""Usage: gpu_probe.py REPORT_PATH. Writes why TensorFlow cannot use a GPU, or an empty file."""

import sys
import traceback
from pathlib import Path


def diagnose_gpu_error() -> str:
    try:
        import tensorflow as tf
    except Exception as error:  # An incompatible dependency can raise any type.
        traceback.print_exc()
        cause: BaseException = error
        while inner_cause := cause.__cause__ or cause.__context__:
            cause = inner_cause
        return " ".join(f"cannot import TensorFlow: {type(cause).__name__}: {cause}".split())
    return "" if tf.config.list_physical_devices("GPU") else "no GPU that TensorFlow can use"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(diagnose_gpu_error())
