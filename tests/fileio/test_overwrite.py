import random
from contextlib import nullcontext

import pytest

from nmt_core.errors import UserError
from nmt_core.fileio.overwrite import check_overwrite, open_output


@pytest.mark.parametrize(
    "name", ["model/weights", "model/../model/weights", "symlink", "hardlink", "alias/new", "."]
)
def test_input_is_refused_as_output_even_with_overwrite(tmp_path, name):
    (model := tmp_path / "model").mkdir()
    (model / "weights").write_text("weights")
    (tmp_path / "symlink").symlink_to(model / "weights")
    (tmp_path / "hardlink").hardlink_to(model / "weights")
    (tmp_path / "alias").symlink_to(model)
    with pytest.raises(UserError, match="would modify an input"):
        check_overwrite(tmp_path / name, "--out", inputs=[model], overwrite=True)
    check_overwrite(tmp_path / "model-2", "--out", inputs=[model], overwrite=False)


def test_only_nonempty_output_needs_overwrite(tmp_path):
    check_overwrite(tmp_path, "--out", inputs=[], overwrite=False)
    (path := tmp_path / "file").touch()
    check_overwrite(path, "--out", inputs=[], overwrite=False)
    path.write_text("content")
    for output in (tmp_path, path):
        with pytest.raises(UserError, match="add --overwrite"):
            check_overwrite(output, "--out", inputs=[], overwrite=False)
        check_overwrite(output, "--out", inputs=[], overwrite=True)
        check_overwrite(output, "--out", inputs=[], overwrite=False, is_lossless=lambda _: True)


def test_open_output_replaces_only_a_prefix_of_the_new_content(tmp_path):
    generator, path = random.Random(0), tmp_path / "out"
    for _ in range(100):
        old, *chunks = (
            bytes(generator.choices(b"aab", k=generator.randrange(4))) for _ in range(3)
        )
        path.write_bytes(old)
        new, overwrite = b"".join(chunks), generator.random() < 0.2
        is_allowed = overwrite or new.startswith(old)
        with (
            nullcontext() if is_allowed else pytest.raises(UserError, match="add --overwrite"),
            open_output(path, "--out", inputs=[], overwrite=overwrite) as writer,
        ):
            for chunk in chunks:
                writer.write(chunk)
        assert path.read_bytes() == (new if is_allowed else old)
        assert list(tmp_path.iterdir()) == [path]


def test_open_output_refuses_at_the_first_differing_write(tmp_path):
    (path := tmp_path / "out").write_bytes(b"one two")
    written = []
    with pytest.raises(UserError), open_output(path, "--out", inputs=[], overwrite=False) as writer:
        for chunk in (b"one ", b"2", b" three"):
            writer.write(chunk)
            written.append(chunk)
    assert written == [b"one "]
