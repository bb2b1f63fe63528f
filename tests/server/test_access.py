import os
import re
import subprocess
import sys

import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from tests.translation.doubles import make_scripted_translator

LOOPBACK_HOSTS = ["localhost", "LocalHost.:8000", "nmt.localhost", "127.0.0.2:9", "[::1]:8000"]
FOREIGN_HOSTS = [
    "example.org",
    "localhost.example.org:5000",
    "127.0.0.1.example.org",
    "example.org@localhost",
    "localhost/.example.org",
    "[::1",
    "",
]


def get_status(url, host):
    return requests.get(url, headers={"Host": host}).status_code


def test_only_loopback_host_headers_are_accepted(serve):
    url = serve(make_scripted_translator())
    for route in ("/", "/page.js", "/health", "/languages"):
        assert {get_status(url + route, host) for host in LOOPBACK_HOSTS} == {200}
        assert {get_status(url + route, host) for host in FOREIGN_HOSTS} == {403}
    response = requests.post(f"{url}/translate", {"q": "a"}, headers={"Host": "example.org"})
    assert "--allowed-host" in response.json()["error"]


@pytest.mark.parametrize(
    ("token", "expected_status"), [("sécret", 200), ("sécre", 401), ("sécrets", 401), ("", 401)]
)
def test_token_is_accepted_in_each_location(serve, token, expected_status):
    url = serve(make_scripted_translator(), token="sécret")
    for options in (
        {"data": {"q": "a"}, "headers": {"Authorization": f"Bearer {token}".encode()}},
        {"data": {"q": "a"}, "params": {"token": token}},
        {"data": {"q": "a"}, "params": {"api_key": token}},
        {"data": {"q": "a", "api_key": token}},
        {"json": {"q": "a", "api_key": token}},
        {"files": {"q": (None, "a"), "api_key": (None, token)}},
    ):
        assert requests.post(f"{url}/translate", **options).status_code == expected_status, options


@pytest.mark.parametrize(
    ("allowed_origins", "expected_header"),
    [
        ([], None),
        (["https://b.example"], None),
        (["https://a.example"], "https://a.example"),
        (["*"], "*"),
    ],
)
def test_only_allowed_origins_may_read_responses(serve, allowed_origins, expected_header):
    url = serve(make_scripted_translator(), allowed_origins=allowed_origins, token="secret")
    origin = {"Origin": "https://a.example"}
    preflight_headers = origin | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    preflight = requests.options(f"{url}/translate", headers=preflight_headers)
    assert preflight.ok == bool(expected_header)
    for response in preflight, requests.post(f"{url}/translate", {"q": "a"}, headers=origin):
        assert response.headers.get("Access-Control-Allow-Origin") == expected_header


def test_command_applies_token_variable_and_allowed_hosts(tmp_path):
    command = [sys.executable, "-m", "nmt_core", "serve", "--port", "0"]
    with subprocess.Popen(
        [*command, "--allowed-host", "nmt.example.org"],
        cwd=tmp_path,
        env=os.environ | {"NMT_SERVER_TOKEN": "secret"},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving on"))
            page_url, url = re.search(r"(http://[\d.:]+)\S*", line).group(0, 1)
            assert get_status(page_url, "nmt.example.org:443") == 200
            assert get_status(page_url, "example.org") == 403
            assert [requests.get(url + route).status_code for route in ("/", "/languages")] == [
                401
            ] * 2
            assert (
                requests.post(f"{url}/translate", json={"q": "a", "api_key": 1}).status_code == 401
            )
            assert requests.get(f"{url}/health").ok
            client = LibreTranslateAPI(url, api_key="secret")
            assert client.languages()[0]["code"] == "en"
            assert client.translate("Thank you.", "en", "fr").startswith("Merci")
        finally:
            process.kill()
