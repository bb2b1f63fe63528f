import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from nmt_core.server import limits
from nmt_core.server.parsing import TranslationQuery
from nmt_core.server.responses import describe_candidates
from nmt_core.translation.postprocessing import Candidate
from tests.server.helpers import make_translator
from tests.translation.doubles import make_scripted_translator


def list_case_variants(text):
    return [text.upper(), text.title(), text]


@pytest.fixture
def url(serve):
    return serve(make_scripted_translator(list_case_variants))


def test_libretranslate_client_translates_and_lists_languages(url):
    client = LibreTranslateAPI(url, api_key="ignored")
    assert client.translate("a cat & a dog.\n\nyes", "en", "fr") == "A CAT & A DOG.\n\nYES"
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["fr"]},
        {"code": "fr", "name": "French", "targets": []},
    ]
    assert requests.get(f"{url}/health").json() == {"status": "ok"}


def test_list_query_returns_list_fields(url):
    query = {"q": ["a cat", ""], "source": "auto", "target": "fr-CA", "alternatives": 99}
    response = requests.post(f"{url}/translate", json=query).json()
    assert response["translatedText"] == ["A CAT", ""]
    assert response["alternatives"] == [["A Cat", "a cat"], []]
    assert [entry["language"] for entry in response["detectedLanguage"]] == ["en", "en"]


def test_response_has_confidence_of_each_candidate(url):
    translator = make_scripted_translator(list_case_variants, n_best=3)
    expected = [round(each.confidence, 3) for each in translator.translate_in_detail("a cat")[0]]
    response = requests.post(f"{url}/translate", json={"q": "a cat", "alternatives": 2}).json()
    assert [response["confidence"], *response["alternativeConfidences"]] == expected


def test_multipart_form_is_parsed(url):
    fields = {"q": "<p>a <b>cat</b></p>", "source": "en", "target": "fr", "format": "html"}
    response = requests.post(f"{url}/translate", files={k: (None, v) for k, v in fields.items()})
    assert response.json()["translatedText"].count("b>") == 2


JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.mark.parametrize("body", ["q=José 你好", "q=Jos%C3%A9+%E4%BD%A0好"])
def test_form_is_decoded_as_utf8_with_or_without_percent_encoding(serve, body):
    response = requests.post(
        f"{serve(make_scripted_translator())}/translate", body.encode(), headers=FORM
    )
    assert response.json()["translatedText"] == "José 你好"


@pytest.mark.parametrize(
    ("request_options", "status", "message"),
    [
        ({"json": {"source": "en"}}, 400, "`q`"),
        ({"json": {"q": None}}, 400, "$.q"),
        ({"json": {"q": "a", "format": "pdf"}}, 400, "$.format"),
        ({"json": {"q": 3}}, 400, "$.q"),
        ({"json": {"q": "\ud800 a"}}, 400, "Invalid"),
        ({"json": {"q": "a", "target": "de"}}, 400, "en into fr"),
        ({"data": {"q": "a", "alternatives": "-1"}}, 400, "alternatives"),
        ({"data": b"q=Jos\xe9", "headers": FORM}, 400, "utf-8"),
        ({"data": b"q=Jos%E9", "headers": FORM}, 400, "utf-8"),
        ({"data": b"{", "headers": JSON}, 400, "Invalid"),
        ({"data": b'{"q": "\xff"}', "headers": JSON}, 400, "Invalid"),
        ({"json": {"q": "a" * (limits.MAX_CHARACTERS + 1)}}, 413, "100,000 characters"),
        ({"json": {"q": [""] * (limits.MAX_TEXTS + 1)}}, 413, "1,000 texts"),
        ({"data": iter([b" " * (limits.MAX_BODY_BYTES + 1)]), "headers": JSON}, 413, "bytes"),
        ({"data": {"q": "a" * limits.MAX_BODY_BYTES}}, 413, "exceeds"),
    ],
)
def test_invalid_request_returns_status_and_message(url, request_options, status, message):
    response = requests.post(f"{url}/translate", **request_options)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_maximum_length_text_fits_in_form_body(url):
    text = "😀" * limits.MAX_CHARACTERS
    assert LibreTranslateAPI(url).translate(text, "en", "fr") == text


def test_weblate_requests(url):
    assert [each["code"] for each in requests.get(f"{url}/languages").json()] == ["en", "fr"]
    query = {"api_key": "", "q": ["open %s", "a < b & c"], "source": "en", "target": "fr"}
    response = requests.post(f"{url}/translate", json=query).json()
    assert response["translatedText"] == ["OPEN %s", "A < B & C"]


@pytest.mark.parametrize("source", ["en", "auto"])
def test_mastodon_requests(url, source):
    languages = requests.get(f"{url}/languages", headers=JSON).json()
    assert {each["code"]: each["targets"] for each in languages} == {"en": ["fr"], "fr": []}
    emoji = '<span translate="no">:blob:</span>'
    mention = '<span class="h-card" translate="no"><a href="/@ann">@<span>ann</span></a></span>'
    texts = [f"<p>{mention} cats &amp; dogs {emoji}</p><p>one<br />two</p>", "a &lt;b&gt;", ""]
    query = {"q": texts, "source": source, "target": "fr", "format": "html", "api_key": None}
    response = requests.post(f"{url}/translate", json=query).json()
    assert response["translatedText"] == [
        f"<p>{mention} CATS &amp; DOGS {emoji}</p><p>ONE<br />TWO</p>",
        "A &lt;b&gt;",
        "",
    ]
    detected = [each["language"] for each in response.get("detectedLanguage", [])]
    assert detected == (["en"] * 3 if source == "auto" else [])


def test_html_keeps_scripts_and_ignores_its_declared_charset(url):
    head = '<meta charset="iso-8859-1"><script>let a = "cat";</script>'
    query = {"q": f"{head}<p>été</p>", "format": "html", "alternatives": 1}
    response = requests.post(f"{url}/translate", json=query).json()
    assert (response["translatedText"], response["alternatives"]) == (f"{head}<p>ÉTÉ</p>", [])


@pytest.mark.parametrize("value", [None, ""])
def test_null_or_empty_options_have_their_defaults(url, value):
    query = {"q": "a cat"} | dict.fromkeys(["source", "target", "format", "alternatives"], value)
    assert requests.post(f"{url}/translate", json=query).json()["translatedText"] == "A CAT"


def test_detect_identifies_a_served_language(url):
    client = LibreTranslateAPI(url)
    [english] = client.detect("Where is the nearest railway station, please?")
    [french] = client.detect("Où se trouve la gare la plus proche, s'il vous plaît ?")
    [german] = client.detect("Wo ist bitte der nächste Bahnhof dieser schönen Stadt?")
    assert (english["language"], french["language"]) == ("en", "fr")
    assert german["confidence"] < 10 < min(english["confidence"], french["confidence"])


def test_settings_describe_the_server_without_a_token(serve):
    url = serve(make_translator("pt-BR", "ara"), token="secret")
    settings = requests.get(f"{url}/frontend/settings").json()
    assert settings["language"] == {
        "source": {"code": "pt-BR", "name": "Portuguese (Brazil)"},
        "target": {"code": "ar", "name": "Arabic"},
    }
    assert settings["keyRequired"] and settings["filesTranslation"]
    assert {".txt", ".html", ".docx"} <= set(settings["supportedFilesFormat"])
    assert settings["charLimit"] == limits.MAX_CHARACTERS
    assert not settings["suggestions"]
    assert requests.post(f"{url}/suggest", {"q": "a", "s": "b"}).status_code == 403


def test_request_selects_its_direction(serve):
    directions = [("en", "fr"), ("en", "pt-BR"), ("en", "pt"), ("de", "fr"), ("en", "zh-Hans")]
    url = serve(
        *(make_translator(*each, lambda _, each=each: " ".join(each)) for each in directions)
    )

    def translate_text(source, target, q="a cat"):
        response = requests.post(f"{url}/translate", {"q": q, "source": source, "target": target})
        return response.json().get("translatedText", response.status_code)

    assert translate_text(None, None, "Where is the nearest station?") == "en fr"
    assert translate_text("en", "pt_br") == "en pt-BR"
    assert translate_text("en-GB", "pt-PT") == translate_text("eng", "pt") == "en pt"
    assert translate_text("en", "zh") == "en zh-Hans"
    assert translate_text("auto", "fr", "Wo ist der nächste Bahnhof?") == "de fr"
    assert translate_text("auto", "fr", "Where is the nearest station?") == "en fr"
    assert translate_text("de", "pt") == translate_text("en", "zh-Hant") == 400
    assert LibreTranslateAPI(url).languages()[0]["targets"] == ["fr", "pt-BR", "pt", "zh-Hans"]


def test_model_without_language_codes_accepts_any(serve):
    client = LibreTranslateAPI(serve(make_translator(None, None)))
    assert [each["code"] for each in client.languages()] == ["source", "target"]
    assert client.translate("a", "source", "target") == client.translate("a", "de", "it") == "A"


def test_alternatives_differ_by_more_than_spaces():
    texts = ["Oui !", "Oui\u202f!", "Oui!", "Si !", "Si\u200b !", "Bon !", "Bien !"]
    results = [[Candidate(text, 0.0) for text in texts]]
    columns = describe_candidates(TranslationQuery("Yes!", alternatives=2), results)
    assert columns["alternatives"] == [["Si !", "Bon !"]]


@pytest.mark.parametrize(
    "text",
    [
        "Unquestionably, the zoologist owes 1,234.5 euros. She said “ǂno” to {name}!",
        "THE EXTRAORDINARY CAT 😀 SLEEPS",
    ],
)
def test_word_attention_has_the_words_of_both_texts(serve, text):
    url = serve(make_scripted_translator())
    response = requests.post(f"{url}/translate", json={"q": text, "attention": "words"}).json()
    maps = response["attention"]
    assert [word for each in maps for word in each["source"]] == text.split()
    assert [word for each in maps for word in each["target"]] == response["translatedText"].split(
        " "
    )
    for each in maps:
        assert [sum(row) for row in each["weights"]] == pytest.approx(
            [1] * len(each["target"]), abs=0.02
        )


def test_attention_has_each_sentence_and_word_attention_the_first_ones(serve):
    url, text = serve(make_scripted_translator()), "The zoologist sleeps. " * 200
    token_maps, word_maps = (
        requests.post(f"{url}/translate", json={"q": text, "attention": mode}).json()["attention"]
        for mode in (True, "words")
    )
    assert len(token_maps) == 200 and len(token_maps[0]["target"]) > 3
    assert [each["target"] for each in word_maps] == [["The", "zoologist", "sleeps."]] * 6
