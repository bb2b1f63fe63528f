"""Installs as a user does, with no constraints: this detects incompatible upstream releases."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from nmt_core.corpus.sample import sample_path
from tests.helpers import QUICK_OPTIONS, format_flags

PROJECT_ROOT = Path(__file__).parent.parent
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("uv"), reason="`make test-slow` puts uv on PATH"),
]


@pytest.fixture(autouse=True)
def _hide_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--wheel", "--out-dir", directory, PROJECT_ROOT], check=True)
    return next(directory.glob("*.whl"))


def create_environment(directory, python_version, *requirements):
    """Return the directory of the new environment's programs."""
    for arguments in (
        ["venv", "--python", python_version, directory],
        ["pip", "install", "--compile-bytecode", "--python", directory, *requirements],
    ):
        subprocess.run(["uv", "--quiet", *arguments], cwd=directory.parent, check=True)
    return directory / "bin"


def test_wheel_with_latest_dependencies_trains_and_translates(wheel, tmp_path):
    nmt = create_environment(tmp_path / "environment", "3.14", wheel) / "nmt"

    def run_nmt(*arguments):
        return subprocess.check_output([nmt, *arguments], cwd=tmp_path, text=True)

    assert run_nmt("translate", "Good morning.").startswith("Bonjour")
    run_nmt("train", sample_path(), "--max-steps", "20", *format_flags(QUICK_OPTIONS))
    assert run_nmt("translate", "--engine", "onnx", "The cat is small.").strip()


def test_notebook_runs_in_a_kernel_with_another_python(wheel, tmp_path, monkeypatch):
    python = create_environment(tmp_path / "host", "3.11", "ipykernel", "pip") / "python"
    kernel_path = tmp_path / "kernels" / "host" / "kernel.json"
    kernel_path.parent.mkdir(parents=True)
    command = [os.fspath(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel_path.write_text(json.dumps({"argv": command, "display_name": "host"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("NMT_SOURCE", str(wheel))
    monkeypatch.setenv("NMT_FOLDER", str(tmp_path / "My Drive"))
    monkeypatch.setenv("NMT_MINUTES", "0.3")
    notebook = nbformat.read(PROJECT_ROOT / "docs" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, kernel_name="host", timeout=600).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    assert (tmp_path / ".venv-notebook" / "bin" / "nmt").exists()
    assert "Resuming from step" in printed and "BLEU" in printed
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
