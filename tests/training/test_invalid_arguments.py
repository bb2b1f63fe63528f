"""Each invalid argument gets one error message, and nothing is overwritten."""

import shutil

import pytest

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from nmt_core.config.merging import merge_options
from nmt_core.errors import UserError
from tests.helpers import read_file_contents


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.txt --out new", "absent.txt does not exist"),
        ("train two.en three.fr --out new", "three.fr has 3"),
        ("train empty.txt --out new", "empty.txt"),
        ("train pairs.txt --hiden-size 3", "unrecognized arguments: --hiden-size"),
        ("train pairs.txt --config bad.yaml", "bad.yaml: There is no option 'dropuot'. Did you"),
        ("train pairs.txt --dropout 1.5", "--dropout cannot be 1.5"),
        ("train pairs.txt --recipe magic", "no recipe 'magic'"),
        ("train pairs.txt --attention none", "no input from the encoder"),
        ("train pairs.txt --out unrelated", "unrelated contains other files"),
        ("train pairs.txt --out two.en", "two.en is a file"),
        ("train pairs.txt --out run", "started on another corpus"),
        ("train --out run --hidden-size 8", "--hidden-size was 16 and is now 8"),
        ("train pairs.txt --init-from unrelated", "unrelated is not a run directory"),
        ("translate hello --model unrelated", "unrelated"),
        ("export run --out unrelated", "unrelated"),
    ],
)
def test_train_rejects_invalid_arguments(
    command, message, uninterrupted_run, tiny_corpus, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unrelated").mkdir()
    shutil.copytree(uninterrupted_run, "run")
    files = {
        "two.en": "a\nb\n",
        "three.fr": "a\nb\nc\n",
        "empty.txt": "",
        "unrelated/notes": "unrelated",
    }
    files |= {"pairs.txt": tiny_corpus.read_text()[:3000], "bad.yaml": "dropuot: 0.1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    original_contents = read_file_contents(tmp_path)

    assert main(command.split()) == 2

    output, errors = capsys.readouterr()
    assert not output and errors.count("\n") == 1 and message in errors
    assert read_file_contents(tmp_path) == original_contents
    assert not (tmp_path / "new").exists() and not (tmp_path / "checkpoints/model").exists()


def test_second_trainer_is_rejected(train_quickly, tmp_path):
    with RunDirectory(tmp_path).acquire_lock(), pytest.raises(UserError, match="Another trainer"):
        train_quickly(tmp_path)


def test_replaced_tokenizer_fails_checksum(uninterrupted_run, tiny_run, tmp_path):
    run = shutil.copytree(uninterrupted_run, tmp_path / "run")
    shutil.copytree(tiny_run / "tokenizers", run / "tokenizers", dirs_exist_ok=True)
    with pytest.raises(UserError, match="Tokenizer checksum mismatch"):
        RunDirectory(run).load_tokenizers()


def test_flags_override_config_file_which_overrides_recipe(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_text("recipe: attention-gru\nhidden-size: 8\nlearning_rate: 1e-3\nmax_epochs: 2\n")
    options = merge_options(None, file, {"hidden_size": 4, "max_minutes": 1})
    expected = {"cell": "gru", "tokenizer": "word", "learning_rate": 0.001, "hidden_size": 4}
    assert options.items() >= (expected | {"max_epochs": None, "max_minutes": 1}).items()
