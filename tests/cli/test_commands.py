import json
import re
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from matplotlib.figure import Figure
from matplotlib.image import imread

from nmt_core import Translator
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import COMMANDS, main

IMPORT_CHECK_SCRIPT = """
import sys
from nmt_core.cli.main import main

for line in sys.argv[1:]:
    try:
        assert main(line.split()) == 0, line
    except SystemExit as error:
        assert not error.code, line
    assert "tensorflow" not in sys.modules, line
"""


@pytest.fixture
def get_output(capsys):
    def run_command(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    return run_command


@pytest.fixture(scope="module")
def dev_paths(tiny_run):
    return [tiny_run / "corpus" / f"dev.{side}" for side in ("source", "target")]


def test_one_sentence_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "nmt_core", "translate", "Hello"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = set(re.findall(r"(?m)\| +(\w+)$", report))
    assert "onnxruntime" in modules
    assert modules.isdisjoint({"babel", "fsspec", "loky", "onnx", "sacrebleu", "yaml"})


def test_commands_without_tensorflow_graph_do_not_import_tensorflow(
    tiny_corpus, tiny_run, tmp_path
):
    lines = ["--help", *(f"{command} --help" for command in COMMANDS)]
    lines += f"prepare {tiny_corpus} --out prepared", f"translate Hello --model {tiny_run}"
    lines += f"info {tiny_run}", f"compare {tiny_run}", "translate Hello"
    lines += f"export {tiny_run} --out exported", "evaluate test.tsv --model exported"
    (tmp_path / "test.tsv").write_text("I see the cat.\tJe vois le chat.\n")
    command = [sys.executable, "-c", IMPORT_CHECK_SCRIPT, *lines]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_evaluate_matches_sacrebleu_validation_loss_and_score(get_output, tiny_run, dev_paths):
    results = json.loads(get_output("evaluate", *dev_paths, "--model", tiny_run, "--json"))
    sources, references = (path.read_text().splitlines() for path in dev_paths)
    translations = Translator.load(tiny_run).translate(sources)
    assert results["bleu"] == pytest.approx(sacrebleu.corpus_bleu(translations, [references]).score)
    assert results["chrf"] == pytest.approx(sacrebleu.corpus_chrf(translations, [references]).score)
    assert [row["translation"] for row in results["samples"]] == translations[:15]

    run = RunDirectory(tiny_run)
    step = run.checkpoints.list_best_first()[0].progress.step
    (row,) = (r for r in read_metrics(run.metrics) if r["step"] == step and "dev_chrf" in r)
    assert results["loss"] == pytest.approx(row["dev_loss"], rel=1e-4)
    scores = list(map(float, get_output("score", *dev_paths, "--model", tiny_run).split()))
    token_count = sum(len(ids) + 1 for ids in run.load_tokenizers().target.encode(references))
    assert len(scores) == len(sources)
    assert -sum(scores) / token_count == pytest.approx(results["loss"], rel=1e-3)


def test_score_prints_one_line_per_pair(get_output, tiny_run, tmp_path):
    (tmp_path / "en").write_text("I see the cat.\n\nI see the cat.\n")
    (tmp_path / "fr").write_text("Je vois le chat.\nRien.\nchat le vois Je\n")
    output = get_output("score", tmp_path / "en", tmp_path / "fr", "--model", tiny_run)
    correct_score, _, shuffled_score = map(float, output.splitlines())
    assert correct_score > shuffled_score


@pytest.fixture
def saved_figures(monkeypatch):
    """The figures that have been saved, in order."""
    figures, original_savefig = [], Figure.savefig

    def record_figure(figure, *arguments, **options):
        figures.append(figure)
        original_savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return figures


@pytest.mark.parametrize("subdirectory", ["", "export"])
def test_info_prints_and_plots_parameter_counts(
    get_output, saved_figures, tiny_run, tmp_path, subdirectory
):
    run, path = RunDirectory(tiny_run), tmp_path / "model.png"
    total = sum(weight.size for weight in run.load_best_weights()[1].values())
    output = get_output("info", tiny_run / subdirectory, "--plot", path)
    assert f"{total:,}" in output and "en to fr" in output

    (figure,) = saved_figures
    (axes,), config = figure.axes, run.read_record().config.model
    labels = [text.get_text() for text in axes.texts]
    assert axes.get_title() == f"{total:,} parameters"
    layer_count = config.encoder_layers + config.decoder_layers
    assert sum("LSTM" in label for label in labels) == layer_count
    assert sum(label.startswith(f"{config.attention} attention") for label in labels) == 1
    vocabulary_size = run.load_tokenizers().target.size
    assert f"softmax over {vocabulary_size:,}\ntied to the embedding" in labels
    lstm_sizes = [
        re.search(r"([\d,]+) parameters", label)[1] for label in labels if "LSTM" in label
    ]
    weights = run.load_best_weights()[1]
    assert sum(int(size.replace(",", "")) for size in lstm_sizes) == sum(
        weight.size for key, weight in weights.items() if "/layers/" in key
    )
    assert imread(path).shape[1] == figure.get_figwidth() * 110


def test_compare_prints_best_score_and_plots_logged_metrics(
    get_output, saved_figures, tiny_run, tmp_path
):
    output = get_output("compare", tiny_run, "--out", tmp_path / "curves.png")
    run = RunDirectory(tiny_run)
    assert output.split()[-1] == f"{run.checkpoints.list_best_first()[0].progress.score:.2f}"

    (figure,), rows = saved_figures, read_metrics(run.metrics)
    curves = [line.get_xydata().tolist() for axes in figure.axes for line in axes.lines]
    keys = "epoch_loss", "dev_loss", "epoch_accuracy", "dev_accuracy", "dev_bleu"
    expected_curves = [[[row["epoch"], row[key]] for row in rows if key in row] for key in keys]
    assert list(filter(None, curves)) == expected_curves
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [tiny_run.name]
    assert imread(tmp_path / "curves.png").shape[1] == figure.get_figwidth() * 100


def test_translate_plots_attention_weights(get_output, saved_figures, tiny_run, tmp_path):
    line = "Tom sees {$^$} here. Where is it?"
    get_output("translate", line, "--model", tiny_run, "--plot", tmp_path / "map.png")
    ((candidate,),) = Translator.load(tiny_run).translate_in_detail(line)
    images = [image for axes in saved_figures[0].axes for image in axes.images]
    assert len(images) == 2
    for image, attention_map in zip(images, candidate.maps, strict=True):
        np.testing.assert_array_equal(image.get_array(), attention_map.weights)
    red, _, blue, _ = imread(tmp_path / "map.png").reshape(-1, 4).T
    assert (blue > red + 0.2).mean() > 0.01
