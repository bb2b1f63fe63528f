"""A small synthetic English-French corpus, for the demo and the tests."""

from pathlib import Path


def sample_path() -> Path:
    """Return the path of the sample: 6,000 tab-separated English-French pairs."""
    return Path(__file__).with_name("sample.en-fr.txt")
