import json
import shutil

import pytest
from msgspec.structs import replace

from nmt_core.artifacts.run_directory import RunDirectory
from tests.helpers import run_nmt


@pytest.fixture
def test_set(tiny_run, tmp_path):
    """Three training pairs (one repeated), one training source, and one new pair."""
    sources, targets = (
        (tiny_run / "corpus" / f"train.{side}").read_text("utf-8").splitlines()
        for side in ("source", "target")
    )
    rows = [f"{sources[index]}\t{targets[index]}" for index in (0, 0, -1)]
    rows[0] = rows[0].replace(" ", "  ")
    rows += [f"{sources[1]}\tUne autre traduction.", "Nobody wrote this.\tPersonne n'a écrit ceci."]
    (tmp_path / "test.tsv").write_text("\n".join(rows) + "\n", "utf-8")
    return tmp_path / "test.tsv"


def test_overlap_counts_the_base_of_a_fine_tuned_run(tiny_run, test_set, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    shutil.rmtree(run.corpus)
    run.write_record(replace(run.read_record(), init_from=str(tiny_run)))
    result = json.loads(run_nmt("evaluate", test_set, "--model", run.path, "--json").stdout)
    assert (result["pairs"], result["overlap"], result["source_overlap"]) == (5, 3, 4)
    assert result["overlap_unchecked"] == [str(run.path)]


def test_overlap_is_printed(tiny_run, test_set):
    output = run_nmt("evaluate", test_set, "--model", tiny_run).stdout
    assert "Training overlap: 3 of 5 pairs, 4 of 5 sources." in output


def test_overlap_of_an_export_is_unknown(tiny_run, test_set):
    arguments = "evaluate", test_set, "--model", tiny_run / "export"
    assert "Training overlap is unknown" in run_nmt(*arguments).stdout
    assert json.loads(run_nmt(*arguments, "--json").stdout)["overlap"] is None
