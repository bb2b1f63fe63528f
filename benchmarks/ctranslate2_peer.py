"""Times an int8 Transformer with random weights in CTranslate2's own environment.

Each line of standard input is a JSON request, and is answered with the seconds that it took.
"""

import json
import sys
import tempfile
import time
from typing import Any

import ctranslate2
import numpy as np

LAYER_COUNTS, HEAD_COUNT = (3, 1), 4  # encoder and decoder layers
WIDTH, FEED_FORWARD_WIDTH = 256, 1024
SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"]


def save_random_model(directory: str, vocabulary_size: int) -> None:
    rng = np.random.default_rng(0)

    def fill_linear(spec: Any, output_size: int, input_size: int = WIDTH) -> None:
        spec.weight = rng.normal(0, input_size**-0.5, (output_size, input_size)).astype(np.float32)
        spec.bias = np.zeros(output_size, np.float32)

    def fill_layer_norm(spec: Any) -> None:
        spec.gamma, spec.beta = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    def fill_attention(spec: Any, width_multiples: list[int]) -> None:
        fill_layer_norm(spec.layer_norm)
        for index, multiple in enumerate(width_multiples):
            fill_linear(spec.linear[index], multiple * WIDTH)

    model = ctranslate2.specs.TransformerSpec.from_config(LAYER_COUNTS, HEAD_COUNT)
    for stack in model.encoder, model.decoder:
        fill_layer_norm(stack.layer_norm)
        for layer in stack.layer:
            fill_attention(layer.self_attention, [3, 1])
            fill_layer_norm(layer.ffn.layer_norm)
            fill_linear(layer.ffn.linear_0, FEED_FORWARD_WIDTH)
            fill_linear(layer.ffn.linear_1, WIDTH, FEED_FORWARD_WIDTH)
    for layer in model.decoder.layer:
        fill_attention(layer.attention, [1, 2, 1])
    fill_linear(model.decoder.projection, vocabulary_size)
    table = model.decoder.projection.weight
    model.encoder.embeddings[0].weight = model.decoder.embeddings.weight = table
    tokens = [*SPECIAL_TOKENS, *map(str, range(len(SPECIAL_TOKENS), vocabulary_size))]
    model.register_source_vocabulary(tokens)
    model.register_target_vocabulary(tokens)
    model.validate()
    model.optimize("int8")
    model.save(directory)


def main() -> None:
    vocabulary_size, thread_count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory:
        save_random_model(directory, vocabulary_size)
        translator = ctranslate2.Translator(
            directory, compute_type="int8", inter_threads=thread_count, intra_threads=1
        )
    for request in map(json.loads, sys.stdin):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        pending = [
            translator.translate_batch(
                sources,
                beam_size=request["beam_size"],
                min_decoding_length=output_length,
                max_decoding_length=output_length,
                asynchronous=True,
            )
            for sources, output_length in request["batches"]
        ]
        lengths = [len(each.result().hypotheses[0]) for batch in pending for each in batch]
        times = time.perf_counter() - start_time, time.process_time() - start_cpu_time
        print(json.dumps([*times, sum(lengths)]), flush=True)


if __name__ == "__main__":
    main()
