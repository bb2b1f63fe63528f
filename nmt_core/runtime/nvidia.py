"""The NVIDIA driver, as `nvidia-smi` reports it."""

import shutil
import subprocess

QUERY_TIMEOUT_SECONDS = 20


def describe_driver() -> str:
    """Return the driver version and the name and memory of each GPU, or why they are unknown."""
    if not shutil.which("nvidia-smi"):
        return "none: nvidia-smi is not on PATH"
    command = [
        "nvidia-smi",
        "--query-gpu=driver_version,name,memory.total",
        "--format=csv,noheader",
    ]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=QUERY_TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"nvidia-smi did not answer within {QUERY_TIMEOUT_SECONDS} seconds"
    return "; ".join(filter(None, (result.stdout + result.stderr).splitlines()))
