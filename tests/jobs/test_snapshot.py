import importlib.metadata
import json
import shutil
import stat
import subprocess

import pytest

from nmt_core.errors import UserError
from nmt_core.jobs import snapshot
from nmt_core.jobs.file_selection import select_linked_paths
from nmt_core.jobs.job_file import Task

PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE " + "KEY-----\nb3BlbnNzaC1rZXktdjE\n"
CREDENTIALS = [
    *("credentials.json", "secrets.yaml", "a/Secrets.TOML", ".kaggle/kaggle.json", ".pgpass"),
    *(".huggingface/token", ".config/gcloud/access_tokens.db", ".s3cfg", ".bash_history"),
]
parametrize_transports = pytest.mark.parametrize(
    "target_name", ["local", "ssh_target"], indirect=True
)


def send_snapshot(client, *arguments):
    client.run_command("run", *arguments, "true")
    return client.list_sent_files()


def run_git(directory, *arguments):
    subprocess.run(["git", "-C", directory, *arguments], check=True, capture_output=True)


def read_requirements(client):
    return json.loads((client.get_job_directory() / "job.json").read_text())["requirements"]


@parametrize_transports
def test_job_and_staging_directories_have_mode_700(client, target_name):
    client.run_command("run", "--on", target_name, "true")
    staging_directory = client.home / "state/nmt-core/records/1"
    for directory in (
        client.get_job_directory(),
        staging_directory,
        staging_directory / "job",
        staging_directory / "output",
    ):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700, directory


@parametrize_transports
def test_credentials_are_excluded_from_project_package_and_inputs(client, target_name):
    client.write_clone()
    client.write_file(".gitignore", "/data")
    for prefix in ("", "data/", "nmt_core/"):
        for name in (*CREDENTIALS, ".unknown-tool/settings", "pairs.txt"):
            client.write_file(prefix + name)
        client.write_file(prefix + "deploy", "# comment\n" * 1000 + PRIVATE_KEY)
        client.write_file(prefix + "account.json", json.dumps({"private_key": PRIVATE_KEY}))
    (client.project_directory / "data/link").symlink_to(client.project_directory / ".kaggle")
    (client.project_directory / "data/linked.txt").symlink_to(
        client.project_directory / "pairs.txt"
    )
    expected = {"pyproject.toml", "pairs.txt", "data/pairs.txt", "data/linked.txt"}
    assert send_snapshot(client, "--on", target_name, "--input", "data") == expected
    package = client.get_job_directory() / "work/nmt_core"
    names = {path.name for path in package.rglob("*") if path.is_file()}
    assert names == {"__init__.py", "__main__.py", "pairs.txt"}


def test_circular_symlink_in_input_is_skipped(client):
    client.write_file("data/pairs.txt")
    (client.project_directory / "data/cycle").symlink_to(client.project_directory / "data")
    assert (
        send_snapshot(client, "--input", "data") == {"data/pairs.txt"}
        and "cycle" in client.stderr_text
    )


def test_restart_excludes_key_added_to_input_after_launch(client):
    client.write_file("data/pairs.txt")
    client.run_command("run", "-f", "--input", "data", "true")
    client.write_file("data/deploy", PRIVATE_KEY)
    client.run_command("restart", "--on", client.add_target("other"))
    assert client.list_sent_files() == {"data/pairs.txt"}


@pytest.mark.parametrize("name", ["deploy", ".aws/config", "credentials.json"])
def test_credential_input_is_rejected(client, name):
    client.write_file(name, PRIVATE_KEY if name == "deploy" else "text")
    assert "is a credential" in client.expect_error("run", "--input", f"{name}:plain.txt", "true")


def test_input_containing_staging_directory_is_rejected(client):
    assert "contains the job's staging directory" in client.expect_error(
        "run", "--input=..:up", "true"
    )


def test_ambiguous_name_is_reported_and_sent_only_as_input(client):
    client.write_file("secrets.txt")
    client.write_file(".settings")
    client.write_file("errors.tsv", PRIVATE_KEY.splitlines()[0] + " is missing\til manque\n")
    assert (
        send_snapshot(client) == {"errors.tsv"} and ".settings, secrets.txt" in client.stderr_text
    )
    inputs = ["--input=secrets.txt", "--input=.settings"]
    assert send_snapshot(client, *inputs) == {"errors.tsv", "secrets.txt", ".settings"}


def test_git_ignore_rules_apply_and_only_tracked_dotfiles_are_sent(client):
    run_git(client.home, "init")
    (client.home / ".gitignore").write_text("by-parent*\n")
    (client.home / ".git/info/exclude").write_text("by-info*\n:*\n")
    (client.home / "config/git").mkdir(parents=True)
    (client.home / "config/git/ignore").write_text("by-global\n")
    client.write_file(".floydignore", "!by-parent-negated")
    client.write_file(".gitignore", "!*/")
    tracked = {".python-version", ".config/tool.toml", "by-parent-tracked"}
    expected = tracked | {"new.py", "by-parent-negated", "nested/code.py", "nested/.tracked"}
    ignored = {"by-parent", "a/by-info", "a/by-global", ":colon", "nested/own"}
    for name in expected | ignored | {".untracked", ".config/other.toml", "credentials.json"}:
        client.write_file(name)
    run_git(client.project_directory, "add", "--force", "credentials.json", *tracked)
    run_git(client.project_directory / "nested", "init")
    run_git(client.project_directory / "nested", "add", ".tracked")
    client.write_file("nested/.git/info/exclude", "own\n")
    assert send_snapshot(client) == expected


@pytest.mark.parametrize("pattern", ["*", "/my project/", "/my project/*"])
def test_project_ignored_by_parent_repository_is_sent(client, pattern):
    run_git(client.home, "init")
    (client.home / ".gitignore").write_text(pattern)
    client.write_file(".gitignore", "*.log")
    for name in ("a/code.py", "a/run.log"):
        client.write_file(name)
    assert send_snapshot(client) == {"a/code.py"}


def test_unreadable_repository_is_rejected(client):
    run_git(client.project_directory, "init")
    client.write_file(".git/config", "[broken")
    assert "git cannot read the repository" in client.expect_error("run", "true")


def test_ignore_files_follow_git_semantics(client):
    client.write_file(".gitignore", "*.log\n/top\n")
    client.write_file(".floydignore", "\ufeffnotes/\r\n!kept.log\r\n")
    client.write_file("sub/.gitignore", "!own.log\nhere\n")
    expected = {"kept.log", "sub/own.log", "sub/top", "here"}
    for name in {"a.log", "sub/b.log", "top", "notes/n", "sub/here"} | expected:
        client.write_file(name)
    assert send_snapshot(client) == expected


def test_negated_patterns_do_not_include_credentials_environments_or_runs(client):
    client.write_file(".floydignore", "!*\n")
    for name in (".env", "a/.env.prod", "id_rsa", "tls.pem", ".ssh/config", ".git/HEAD"):
        client.write_file(name)
    for name in ("py/pyvenv.cfg", "py/lib", "old/metrics.jsonl", "old/weights", "checkpoints/x"):
        client.write_file(name)
    client.write_file("deploy", "-----BEGIN OPENSSH PRIVATE " + "KEY-----\n")
    (client.project_directory / "link-to-env").symlink_to(client.project_directory / ".env")
    assert send_snapshot(client) == set()


def test_oversized_project_is_rejected_before_copying(client, tmp_path):
    with client.write_file("dump").open("w") as file:
        file.truncate(snapshot.MAX_SNAPSHOT_BYTES + 1)
    with pytest.raises(UserError, match="floydignore"):
        snapshot.create_snapshot(client.project_directory, Task(), tmp_path / "stage")
    assert not (tmp_path / "stage").exists()


@pytest.fixture
def offline_target(client):
    """A target with `install: true` and no package index."""
    setup = "export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_FIND_LINKS= CUDA_VISIBLE_DEVICES="
    return client.add_target("offline", install=True, setup=setup)


def test_clone_sends_its_own_code_and_requirements(client, offline_target):
    shutil.copytree(snapshot.PACKAGE_DIRECTORY, client.project_directory / "nmt_core")
    client.write_file("nmt_core/mine.py", "print('my change')")
    client.write_file(
        "pyproject.toml",
        "[project]\nname='nmt-core'\nversion='9'\ndependencies=['new']\n"
        "optional-dependencies={serve=['web'], test=['nmt-core[serve]']}",
    )
    assert "my change" in client.run_command("run", "-f", "cd / && python -m nmt_core.mine")
    client.start_process(
        "run", "--gpu", "--env=tensorflow-2.22", "--on", offline_target, "true"
    ).communicate()
    assert read_requirements(client) == ["new", "web", "tensorflow[and-cuda]==2.22.*"]


def test_installed_package_is_copied_with_its_requirements(client, offline_target):
    site_packages = client.home / "site-packages"
    shutil.copytree(snapshot.PACKAGE_DIRECTORY, site_packages / "nmt_core")
    (site_packages / "nmt_core" / "mine.py").write_text("print('from', __file__)")
    client.variables["PYTHONPATH"] = str(site_packages)
    log = client.run_command("run", "-f", "python -m nmt_core.mine")
    assert f"from {client.get_job_directory()}/work/nmt_core/mine.py" in log
    client.run_command("run", "--on", offline_target, "true")
    requirements = read_requirements(client)
    core_requirements = {
        requirement
        for requirement in importlib.metadata.requires("nmt-core")
        if "extra" not in requirement
    }
    assert core_requirements < set(requirements) and not any(
        "nmt" in requirement or "pytest" in requirement for requirement in requirements
    )


def test_ignored_file_in_command_produces_warning(client):
    client.write_file(".gitignore", "*.txt")
    client.write_file("fra.txt")
    client.run_command("run", "cat", "fra.txt")
    assert "add --input fra.txt" in client.stderr_text


def test_every_module_of_an_installed_package_is_sent(tmp_path):
    package = shutil.copytree(snapshot.PACKAGE_DIRECTORY, tmp_path / "nmt_core")
    assert set(package.rglob("*.py")) <= set(select_linked_paths(package, input_root=package))
