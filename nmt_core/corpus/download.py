"""Downloads public corpora."""

import logging
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import report_write_errors
from nmt_core.fileio.reading import BLOCK_BYTES, read_blocks

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
MAX_ARCHIVE_BYTES = 1_000_000_000


class PublicCorpus(NamedTuple):
    name: str
    base_url: str
    subdirectory: str
    archive_names: dict[str, str]  # by local file name
    terms: str
    train_arguments: list[str]


def find_public_corpus(name: str) -> PublicCorpus:
    """Return the corpus `name`, which is "multi30k" or "tatoeba-" and an ISO 639-3 code."""
    if match := re.fullmatch("tatoeba-([a-z]{3})", name):
        language = match[1]
        return PublicCorpus(
            name,
            "https://www.manythings.org/anki",
            ".",
            {f"{language}.txt": f"{language}-eng.zip"},
            "Sentences by the contributors to tatoeba.org, selected by manythings.org/anki. "
            "License: CC BY 2.0 (France). The third column credits each pair's authors.",
            [f"{language}.txt"],
        )
    if name == "multi30k":
        splits = {"train": "train", "val": "val", "test_2016": "test_2016_flickr"}
        return PublicCorpus(
            name,
            "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw",
            "multi30k",
            {
                f"{local_name}.{language}": f"{remote_name}.{language}.gz"
                for local_name, remote_name in splits.items()
                for language in ("en", "de", "fr")
            },
            "Multi30k, by Elliott et al. (2016, 2017), github.com/multi30k/dataset. "
            "For non-commercial research and education.",
            ["train.en", "train.de", "--dev", "val.en", "val.de"],
        )
    raise UserError(
        f"Unknown corpus NAME {name!r}. Give multi30k, or tatoeba- and a three-letter "
        "language code from manythings.org/anki, such as tatoeba-fra, tatoeba-deu or tatoeba-cmn."
    )


def download_corpus(corpus: PublicCorpus, output_directory: Path) -> Path:
    """Download and decompress the missing files of `corpus`, and return their directory."""
    directory = output_directory / corpus.subdirectory
    log.info("%s", corpus.terms)
    directory.mkdir(parents=True, exist_ok=True)
    for name, archive_name in corpus.archive_names.items():
        if (directory / name).exists():
            log.info("%s already exists.", directory / name)
            continue
        with (
            report_write_errors(directory / name),
            tempfile.TemporaryDirectory(prefix=".download-", dir=directory) as staging_directory,
        ):
            archive_path = Path(staging_directory, archive_name)
            content_path = Path(staging_directory, name)
            url = f"{corpus.base_url.rstrip('/')}/{archive_name}"
            _download_file(url, archive_path)
            try:
                with content_path.open("wb") as file:
                    file.writelines(read_blocks(archive_path))
            except UserError as error:
                raise UserError(str(error).replace(str(archive_path), url)) from None
            content_path.replace(directory / name)
    (directory / f"{corpus.name}-terms.txt").write_text(f"{corpus.terms}\n", encoding="utf-8")
    return directory


def _download_file(url: str, path: Path) -> None:
    headers = {"User-Agent": f"nmt-core/{version('nmt-core')}", "Accept-Encoding": "identity"}
    columns = (path.name, BarColumn(), DownloadColumn(), TransferSpeedColumn())
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if not response.ok:
                raise UserError(
                    f"{url} returned HTTP {response.status_code} {response.reason}. "
                    "Check the corpus name, or download the file with a browser."
                )
            length = response.headers.get("Content-Length", "")
            progress = Progress(*columns, console=Console(stderr=True))
            with progress, path.open("wb") as file:
                task = progress.add_task("", total=int(length) if length.isdecimal() else None)
                for block in response.iter_content(BLOCK_BYTES):
                    progress.advance(task, file.write(block))
                    if file.tell() > MAX_ARCHIVE_BYTES:
                        raise UserError(
                            f"{url} exceeds the limit of {MAX_ARCHIVE_BYTES:,} bytes. Check --site."
                        )
    except requests.RequestException as error:
        raise UserError(
            f"Cannot download {url} ({type(error).__name__}). "
            "Check the URL and the connection, and run the command again."
        ) from None
