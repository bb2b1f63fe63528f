import shutil

import pytest
from msgspec.structs import replace

from nmt_core.artifacts.export_card import create_export_card
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.text.orthography import Orthography


def copy_run(source, destination, orthography, init_from=None):
    run = RunDirectory(shutil.copytree(source, destination))
    record = run.read_record()
    run.write_record(
        replace(record, init_from=init_from, card=replace(record.card, orthography=orthography))
    )
    return run


@pytest.mark.parametrize(
    ("corpus_owner", "expected"), [("run", "cat"), ("base", "cat"), (None, None)]
)
def test_rare_words_of_an_early_run_are_removed(tiny_run, tmp_path, corpus_owner, expected):
    base = str(tiny_run) if corpus_owner == "base" else None
    run = copy_run(tiny_run, tmp_path / "run", Orthography(known_words="cat wojcikowska"), base)
    if corpus_owner != "run":
        shutil.rmtree(run.corpus)
    assert create_export_card(run).orthography.known_words == expected


def test_filtered_list_needs_no_corpus(tiny_run, tmp_path):
    orthography = Orthography(known_words="switzerland", known_words_min_count=5)
    run = copy_run(tiny_run, tmp_path / "run", orthography)
    shutil.rmtree(run.corpus)
    assert create_export_card(run) == run.read_record().card


def test_list_inherited_from_an_early_run_counts_as_unfiltered():
    orthography = Orthography(known_words="cat", known_words_min_count=5)
    assert (
        orthography.merge_with_base(Orthography(known_words="wojcikowska")).known_words_min_count
        == 1
    )
