import pytest
import requests

from nmt_core.server import downloads, limits
from tests.documents.markup_translators import extract_texts
from tests.documents.test_word import create_docx, create_paragraph
from tests.server.helpers import make_translator, wait_until

CATALOG = 'msgid ""\nmsgstr "Language: {}\\n"\n\nmsgid "a cat"\nmsgstr ""\n'


@pytest.fixture
def url(serve):
    return serve(make_translator())


def upload_file(url, name="a.txt", content="a cat", **fields):
    return requests.post(f"{url}/translate_file", fields, files={"file": (name, content)})


def download_file(upload_response):
    return requests.get(upload_response.json()["translatedFileUrl"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "a cat\r\n\r\na dog\r\n", "A CAT\r\n\r\nA DOG\r\n"),
        ("a.HTML", "<p>a cat</p><script>cat()</script>", "<p>A CAT</p><script>cat()</script>"),
        ("a.json", '{"key": "a cat"}', '{"key": "A CAT"}'),
        ("a.po", CATALOG.format("fr"), 'msgstr "A CAT"'),
    ],
)
def test_file_is_translated_and_downloaded_as_an_attachment(url, name, content, expected):
    response = download_file(upload_file(url, name, content, source="en", target="fr"))
    assert expected in response.content.decode()
    assert response.headers["Content-Disposition"] == (
        f"attachment; filename*=utf-8''{name.replace('.', '_fr.')}"
    )
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("../../été #1?.txt", "%C3%A9t%C3%A9%20%231%3F_fr.txt"),
        ("C:\\docs\\a;b.txt", "a%3Bb_fr.txt"),
    ],
)
def test_file_name_is_only_a_label(url, name, expected):
    response = download_file(upload_file(url, name))
    assert response.content == b"A CAT"
    assert response.headers["Content-Disposition"].endswith(f"''{expected}")


def test_source_language_of_a_file_is_detected(serve):
    url = serve(make_translator(), make_translator("de", "fr", str.lower))
    response = upload_file(url, content="Wo ist der nächste Bahnhof", source="auto", target="fr")
    assert download_file(response).content.decode() == "wo ist der nächste bahnhof"


def test_only_the_returned_url_gives_the_file(serve):
    url = serve(make_translator(), token="secret")
    assert upload_file(url).status_code == 401
    responses = [upload_file(url, content=text, api_key="secret") for text in ("a cat", "a dog")]
    assert [download_file(each).text for each in responses] == ["A CAT", "A DOG"]
    for path in ("", "a_fr.txt", "0/a_fr.txt"):
        assert requests.get(f"{url}/download_file/{path}?token=secret").status_code == 404


def test_file_expires_and_frees_its_storage(url, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_STORED_BYTES", 10)
    kept = upload_file(url)
    monkeypatch.setattr(downloads, "RETENTION_SECONDS", 0.05)
    expiring = upload_file(url)
    wait_until(lambda: download_file(expiring).status_code == 404)
    monkeypatch.setattr(downloads, "RETENTION_SECONDS", 600)
    assert [upload_file(url).status_code for _ in range(2)] == [200, 503]
    assert download_file(kept).ok


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.pdf", "%PDF", 400, "'a.pdf' has an unsupported format"),
        ("", "", 400, "unsupported format"),
        (None, "a.txt", 400, "$.file"),
        ("a.docx", "a cat", 400, "a.docx"),
        ("a.txt", b"Jos\xe9", 400, "a.txt"),
        ("a.po", CATALOG.format("de"), 400, "language de"),
        ("a.txt", "a" * 101, 413, "101 characters"),
        ("a.html", "<br>" * 300, 413, "1,000 bytes"),
    ],
)
def test_invalid_file_returns_status_and_message(url, monkeypatch, name, content, status, message):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_FILE_CHARACTERS", 100)
    response = upload_file(url, name, content)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_word_document_is_translated(url):
    response = download_file(upload_file(url, "a.docx", create_docx(create_paragraph("a cat"))))
    assert extract_texts(response.content, "docx") == ["A CAT"]


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("a.html", "<b>"),
        ("a.html", " a b c"),
        ("a.md", "- a\n"),
        ("a.yml", "a,"),
        ("a.po", "msgid"),
        ("a.txt", "\n"),
    ],
)
def test_upload_with_too_many_nodes_is_rejected_before_parsing(url, name, unit):
    response = upload_file(url, name, unit * 300_000)
    assert response.status_code == 400
    assert "the limit for its format" in response.json()["error"]
