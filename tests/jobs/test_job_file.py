from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt_core.errors import UserError
from nmt_core.jobs.job_file import Input, read_task
from nmt_core.jobs.targets import get_targets_path, resolve_target


@pytest.fixture
def parse_task(tmp_path):
    def parse_task(text, name=None, **flags):
        (tmp_path / "floyd.yml").write_text(text)
        return read_task(tmp_path / "floyd.yml", name, flags)

    (tmp_path / "corpus").touch()
    return parse_task


def test_flags_override_task_and_task_overrides_top_level(parse_task):
    text = (
        "machine: gpu\nmax_runtime: 9\ncommand: a\ntask:\n  t:\n    command: b\n    machine: gpu2"
    )
    task = parse_task(text, "t", machine="cpu")
    assert (task.machine, task.command, task.max_runtime) == ("cpu", "b", 9)


@pytest.mark.parametrize(
    "text",
    ["input: [corpus:in]", "data: corpus:in", "data:\n- source: corpus\n  destination: in/"],
)
def test_input_syntaxes_are_equivalent(parse_task, text):
    assert parse_task(text, command="x").inputs == (Input("corpus", "in"),)


def test_all_floydhub_specific_values_are_reported_together(parse_task):
    with pytest.raises(UserError) as error:
        parse_task(
            "env: tensorflow-1.9\ncommand: python go.py --to=/output/a\n"
            "input:\n- source: someone/datasets/words/2\n  destination: /words"
        )
    for expected_hint in (
        "env: tensorflow-2.22",
        "source: data/",
        "destination: words",
        "Write `output`",
    ):
        assert expected_hint in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("comand: x", "unknown field `comand`.*mode, input[.]"),
        ("inputs: [corpus]", "unknown field `inputs`"),
        ("machine: tpu", "'tpu'.*one of cpu, cpu2, gpu, gpu2"),
        ("max_runtime: 0", "max_runtime"),
        ("task:\n  fit:\n    command: x", "choose a --task: fit"),
        ("task: fit", "key: value"),
        ("input: [absent]", "'absent' does not exist"),
        ("input: ['corpus:../up']", "outside"),
        ("input: ['corpus:a', 'corpus:a/b']", "overlaps"),
        ("mode: serve\ncommand: nmt train", "nmt serve --model"),
    ],
)
def test_invalid_job_file_is_rejected(parse_task, text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_task(text)


def test_arbitrary_document_returns_task_or_user_error(parse_task):
    words = st.sampled_from(["task", "input", "data", "source", "destination", "env", "corpus"])
    leaves = words | st.none() | st.integers() | st.text("a:/.~", max_size=4)
    values = st.recursive(leaves, lambda v: st.lists(v, max_size=2) | st.dictionaries(words, v))

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(words, values, max_size=2))
    def check_document(document):
        try:
            assert parse_task(yaml.safe_dump(document), command="x").command == "x"
        except UserError as error:
            assert "floyd.yml" in str(error)

    check_document()


@pytest.mark.parametrize("name", ["train", "resume", "evaluate"])
def test_repository_job_file_tasks_are_valid(parse_task, tmp_path, name):
    repository = Path(__file__).parents[2]
    (tmp_path / "data").symlink_to(repository / "data")
    (tmp_path / "checkpoints" / "model").mkdir(parents=True)
    task = parse_task((repository / "floyd.yml").read_text(), name)
    assert task.inputs[0].destination in task.command.split()


def test_targets_map_machines_to_hosts_and_slurm_options(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    get_targets_path().parent.mkdir()
    get_targets_path().write_text(
        "lab:\n  machine:\n    cpu: {host: a}\n    gpu: {host: b, slurm: [--gpus=1]}"
    )
    assert (resolve_target("lab", "cpu").host, resolve_target("lab", "cpu").slurm_options) == (
        "a",
        None,
    )
    assert resolve_target("lab", "gpu").slurm_options == ("--gpus=1",)
    assert resolve_target("me@other", "gpu").host == "me@other"
    with pytest.raises(UserError, match="has no machine gpu2"):
        resolve_target("lab", "gpu2")
    with pytest.raises(UserError, match="not a host"):
        resolve_target("-v", "cpu")
