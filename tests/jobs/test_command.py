import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from nmt_core.jobs.command import append_arguments
from nmt_core.jobs.job_file import Task

values = st.text("ab '\"$\\=é*", min_size=1, max_size=4)
options = st.dictionaries(st.sampled_from(["--out", "--max-steps", "--seed"]), values)


def flatten_options(options):
    return [word for option in options.items() for word in option]


@settings(derandomize=True, deadline=None, database=None)
@given(options, options.filter(bool), values)
def test_appended_options_replace_earlier_ones_and_keep_other_words(
    old_options, new_options, corpus
):
    task = Task(command=shlex.join(["nmt", "train", *flatten_options(old_options), corpus]))
    kept_options = {name: value for name, value in old_options.items() if name not in new_options}
    expected = [
        "nmt",
        "train",
        *flatten_options(kept_options),
        corpus,
        *flatten_options(new_options),
    ]
    assert shlex.split(append_arguments(task, flatten_options(new_options))) == expected


def test_append_handles_negated_flag_and_line_continuation():
    task = Task(command="nmt train --xla a.txt \\\n  --max-steps=5 > ~/log\n")
    command = append_arguments(task, ["--no-xla", "--max-steps", "9"])
    assert command == "nmt train a.txt > ~/log --no-xla --max-steps 9"
