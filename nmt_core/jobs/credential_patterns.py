"""Recognizes credentials by path, and private keys by content."""

import glob
import re
from pathlib import Path

CREDENTIAL_DIRECTORIES = (
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".kaggle", ".huggingface", ".oci"),
    *(".config/gcloud", ".config/gh", ".config/rclone", ".password-store"),
)
CREDENTIAL_FILES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".pypirc", ".npmrc", ".*_history"),
    *(".git-credentials", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".vault-token", ".htpasswd"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.keytab"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfstate", "kubeconfig", "rclone.conf"),
    *("kaggle.json", "token.json", "client_secret*.json", "service[-_]account*.json"),
    *("huggingface/token", "huggingface/stored_tokens"),
    *(
        f"*{stem}.{suffix}"
        for stem in ("credentials", "secret", "secrets")
        for suffix in ("json", "yaml", "yml", "toml", "ini", "cfg", "conf")
    ),
)
# A file with one of these stems may be a credential, a corpus or a module.
AMBIGUOUS_STEMS = ("credentials", "secret", "secrets", "password", "passwords")
# A PEM header must precede a line break or base64 data, since a corpus sentence may quote one.
PRIVATE_KEY_PATTERN = re.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----([\r\n]|\\[rn]|\s*[A-Za-z0-9+/]{40})"
    rb"|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-1[A-Z0-9]{58}"
)
MAX_SCANNED_BYTES = 2**20


def _compile_patterns(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Return a regular expression that matches the end of a path against any of `patterns`."""
    expressions = (glob.translate(pattern, include_hidden=True) for pattern in patterns)
    return re.compile(f"(?:^|/)(?:{'|'.join(expressions)})", re.IGNORECASE)


_DIRECTORY_PATTERN = _compile_patterns(CREDENTIAL_DIRECTORIES)
_FILE_PATTERN = _compile_patterns(CREDENTIAL_FILES)


def is_credential(path: Path) -> bool:
    """Return whether `path`, or its target if it is a symlink, is a credential or a private key."""
    paths, directories = [path], [path]
    if path.is_symlink():
        paths.append(target := path.resolve())
        directories += [target, *target.parents]
    if any(_FILE_PATTERN.search(candidate.as_posix()) for candidate in paths):
        return True
    if any(_DIRECTORY_PATTERN.search(directory.as_posix()) for directory in directories):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(PRIVATE_KEY_PATTERN.search(file.read(MAX_SCANNED_BYTES)))


def is_possibly_private(name: str) -> bool:
    """Return whether an entry called `name` is sent only if git tracks it or it is an input."""
    return name.startswith(".") or name.partition(".")[0].lower() in AMBIGUOUS_STEMS
