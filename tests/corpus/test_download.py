import gzip
import io
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PAIRS = "Go.\tVa !\tCC-BY 2.0 (France)\n"


def build_archives():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("_about.txt", "terms")
        archive.writestr("fra.txt", PAIRS)
    contents_by_path = {"/fra-eng.zip": buffer.getvalue(), "/cut-eng.zip": buffer.getvalue()}
    contents_by_path["/web-eng.zip"] = b"<html>Sign in to this network</html>"
    for split in ("train", "val", "test_2016_flickr"):
        for language in ("en", "de", "fr"):
            contents_by_path[f"/{split}.{language}.gz"] = gzip.compress(
                f"{split} {language}\n".encode()
            )
    return contents_by_path


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.user_agents.append(self.headers["User-Agent"])
        content = build_archives().get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:50] if "cut" in self.path else content)


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.user_agents = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_download(name, mirror, directory):
    url = f"http://127.0.0.1:{mirror.server_port}"
    command = [sys.executable, "-m", "nmt_core", "download", name, "--site", url]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_tatoeba_is_downloaded_once_and_prints_its_terms(mirror, tmp_path):
    for _ in range(2):
        result = run_download("tatoeba-fra", mirror, tmp_path)
        assert result.stdout == "Train with: nmt train data/fra.txt\n"
        assert "CC BY 2.0" in result.stderr
    assert (tmp_path / "data/fra.txt").read_text() == PAIRS
    assert [agent.split("/")[0] for agent in mirror.user_agents] == ["nmt-core"]


def test_multi30k_is_decompressed_under_local_names(mirror, tmp_path):
    assert "non-commercial" in run_download("multi30k", mirror, tmp_path).stderr
    assert (tmp_path / "data/multi30k/test_2016.de").read_text() == "test_2016_flickr de\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tatoeba-xyz", "404"),
        ("tatoeba-cut", "Cannot download"),
        ("tatoeba-web", "Cannot unpack http"),
        ("wikipedia", "Unknown corpus"),
    ],
)
def test_failed_download_leaves_no_file(mirror, tmp_path, name, message):
    result = run_download(name, mirror, tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert not list(tmp_path.glob("data/*"))
