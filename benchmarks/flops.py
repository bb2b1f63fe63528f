"""The FLOP/s of finished runs, compared with that of large matrix multiplications.

python -m benchmarks.flops RUN...
"""

import argparse
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from nmt_core.artifacts.metrics import read_metrics
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.runtime.machine import get_cpu_count, has_bfloat16
from nmt_core.runtime.tensorflow import configure_tensorflow, tf
from nmt_core.training.initialization import find_trained_tokens

MATRIX_SIZE = 1024


def estimate_flops_per_token(run: RunDirectory) -> float:
    """Count 2 FLOPs for each use of a weight in the forward pass, and 4 in the backward pass."""
    store, weights = run.open_corpus().train, run.load_best_weights()[1]
    sources_per_target = store.source.lengths.sum() / (store.target.lengths.sum() + len(store))
    weight_uses = (
        float(find_trained_tokens(weights["decoder/bias"]).sum())
        * run.read_record().config.model.hidden_size
    )
    for name, weight in weights.items():
        if name.endswith("kernel"):
            reads_source = name.startswith("encoder") or "to_key" in name or "to_value" in name
            weight_uses += weight.size * (sources_per_target if reads_source else 1)
    return 6 * float(weight_uses)


def measure_matmul_flops(dtype: str) -> float:
    configure_tensorflow()
    matrix = tf.cast(tf.random.normal([MATRIX_SIZE, MATRIX_SIZE]), dtype)
    square = tf.function(lambda x: x @ x)
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        seconds = min(timeit.repeat(lambda: list(pool.map(square, [matrix] * 20)), number=1))
    return 20 * 2 * MATRIX_SIZE**3 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    runs = list(map(RunDirectory, parser.parse_args().runs))
    for dtype in ["bfloat16", "float32"] if has_bfloat16() else ["float32"]:
        print(f"matmul only, {dtype}: {measure_matmul_flops(dtype) / 1e9:,.0f} GFLOP/s")
    for run in runs:
        rate = median(
            row["tokens_per_second"] for row in read_metrics(run.metrics) if "loss" in row
        )
        flops_per_token = estimate_flops_per_token(run)
        print(
            f"{run.path}: {rate:,.0f} tokens/s, {flops_per_token / 1e6:.1f} MFLOP each,",
            f"{rate * flops_per_token / 1e9:,.0f} GFLOP/s",
        )


if __name__ == "__main__":
    main()
