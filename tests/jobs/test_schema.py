"""The JSON that the launcher exchanges with a runner, which may be from an earlier release."""

import json

import pytest

from nmt_core.jobs.runner.schema import (
    JobSpec,
    JobState,
    JobStatus,
    decode_spec,
    decode_state,
    encode_record,
)

VERSION_1_SPEC = {
    "name": "nmt-1-ab",
    "command": "true",
    "mode": "job",
    "gpu": True,
    "max_runtime": 5,
    "requirements": ["numpy"],
    "slurm": ["--hold"],
    "grace": 60,
}
VERSION_1_STATE = {
    "status": "running",
    "detail": "text",
    "exit_code": 3,
    "seconds": 1.5,
    "node": "me@node",
    "port": 8000,
    "token": "abc",
}


def test_spec_keys_are_unchanged_and_new_keys_have_defaults():
    spec = decode_spec(json.dumps(VERSION_1_SPEC))
    assert spec == JobSpec("nmt-1-ab", "true", "job", True, 5, ["numpy"], ["--hold"], 60)
    expected = VERSION_1_SPEC | {"constraints": None, "python_version": None}
    assert json.loads(encode_record(spec)) == expected


def test_state_keys_are_unchanged():
    state = decode_state(json.dumps(VERSION_1_STATE))
    assert state == JobState(JobStatus.RUNNING, "text", 3, 1.5, "me@node", 8000, "abc")
    assert json.loads(encode_record(state)) == VERSION_1_STATE


@pytest.mark.parametrize(
    "status", ["queued", "installing", "running", "finished", "stopped", "failed", "lost"]
)
def test_stored_status_is_decoded_to_enum_member(status):
    assert decode_state(json.dumps({"status": status})).status is JobStatus[status.upper()]
