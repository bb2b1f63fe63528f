"""The limit of the demo, which is `nmt train` without a corpus."""

from nmt_core.artifacts.run_directory import RunRecord
from nmt_core.config.merging import LIMIT_OPTIONS
from nmt_core.config.options import LimitsConfig, Options
from nmt_core.corpus.prepare import compute_fingerprint
from nmt_core.corpus.sample import sample_path

# data/demo.en is translated correctly with 500 steps. The rest is a margin.
DEMO_STEPS = 600


def get_demo_limit(record: RunRecord | None, options: Options) -> Options:
    """Return the demo's step limit for a new run or a timed demo, if `options` has no limit."""
    if any(map(options.get, LIMIT_OPTIONS)) or (record and not _is_timed_demo(record)):
        return {}
    return {"max_steps": DEMO_STEPS}


def _is_timed_demo(record: RunRecord) -> bool:
    """A demo without a version history was limited to a minute, so it may be undertrained."""
    return (
        not record.version_history
        and record.config.limits == LimitsConfig(max_minutes=1)
        and record.fingerprint == compute_fingerprint([[sample_path()]])
    )
