import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import product
from string import ascii_lowercase

import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from nmt_core.config.options import SearchConfig
from nmt_core.server import batching, limits, scheduling
from tests.server.helpers import BlockingScript, make_translator, send_form, wait_until

SENTENCES = [f"The dog eats {''.join(pair)}." for pair in product(ascii_lowercase, repeat=2)]
LONG_TEXT = " ".join(SENTENCES)


@pytest.fixture
def script():
    return BlockingScript()


@pytest.fixture(autouse=True)
def limit_cpu_count(monkeypatch):
    monkeypatch.setattr(scheduling, "get_cpu_count", lambda: 2)


@pytest.mark.parametrize("text_format", ["text", "html"])
def test_short_request_overtakes_a_long_one_even_at_its_limit(
    serve, script, monkeypatch, text_format
):
    monkeypatch.setattr(limits, "MAX_LONG_REQUESTS", 1)
    url = serve(make_translator(script=script))

    def post_text(text):
        return requests.post(f"{url}/translate", {"q": text, "format": text_format})

    with ThreadPoolExecutor() as pool:
        long_response = pool.submit(post_text, LONG_TEXT)
        wait_until(lambda: script.texts)
        assert post_text("a cat").json()["translatedText"] == "A CAT"
        assert post_text(LONG_TEXT).status_code == 503
        assert not long_response.done()
        script.release.set()
    assert long_response.result().json()["translatedText"] == LONG_TEXT.upper()


@pytest.mark.parametrize("text_format", ["text", "html"])
def test_abandoned_request_is_cancelled(serve, script, caplog, text_format):
    caplog.set_level(logging.INFO, "nmt_core")
    url = serve(make_translator(script=script))
    with send_form(url, f"format={text_format}&q={LONG_TEXT}"):
        wait_until(lambda: script.texts)
    assert requests.post(f"{url}/translate", {"q": "a cat"}).ok
    script.release.set()
    wait_until(lambda: caplog.records)
    assert len(script.texts) < len(SENTENCES) / 4
    assert [record.exc_info for record in caplog.records] == [None]


@pytest.mark.parametrize(
    ("tokens_per_second", "expected_size"), [(100, 10), (5000, 50), (20_000, 200)]
)
def test_unit_size_follows_the_measured_speed(monkeypatch, tokens_per_second, expected_size):
    clock, unit_sizes = threading.local(), []
    monkeypatch.setattr(scheduling, "perf_counter", lambda: getattr(clock, "seconds", 0))

    class TimedEngine:
        def search(self, sources, config, attention, sample_keys, constrained, terms):
            unit_sizes.append(len(sources))
            clock.seconds = scheduling.perf_counter() + sum(map(len, sources)) / tokens_per_second
            return list(zip(sources, sample_keys, terms, strict=True))

    sources, keys = [[index] * 10 for index in range(8000)], [(index,) for index in range(8000)]
    results = scheduling.ScheduledEngine(TimedEngine()).search(
        sources, SearchConfig(), False, keys, terms=range(8000)
    )
    assert results == list(zip(sources, keys, range(8000), strict=True))
    assert max(unit_sizes) == pytest.approx(expected_size, rel=0.1)


def test_concurrent_requests_are_batched_and_get_their_own_results(serve):
    translator = make_translator(script=lambda text: time.sleep(0.002) or text.upper())
    client = LibreTranslateAPI(serve(translator))
    texts = [f"cat {number}" for number in range(320)]
    with ThreadPoolExecutor(32) as pool:
        translations = list(pool.map(lambda text: client.translate(text, "en", "fr"), texts))
    assert translations == [text.upper() for text in texts]
    assert translator.model.engine.call_count < len(texts)


def test_full_queue_returns_503_and_recovers(serve, script, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHORT_REQUESTS", 2)
    url = serve(make_translator(script=script))
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(requests.post, f"{url}/translate", {"q": "dog"}) for _ in range(6)]
        rejected = next(as_completed(futures)).result()
        assert requests.get(f"{url}/health").ok
        script.release.set()
    assert (rejected.status_code, rejected.headers["Retry-After"]) == (503, "1")
    assert {future.result().status_code for future in futures} == {200, 503}
    assert requests.post(f"{url}/translate", {"q": "a"}).ok


def test_batcher_continues_after_failed_and_cancelled_requests():
    translator = make_translator(script={"a cat": "un chat"}.__getitem__)
    batcher = batching.RequestBatcher(translator)

    async def send_requests():
        with pytest.raises(KeyError):
            await batcher.translate(["a dog"], 1, False)
        cancelled, kept = (
            asyncio.create_task(batcher.translate([text], 1, False)) for text in ("a bird", "a cat")
        )
        await asyncio.sleep(0)
        cancelled.cancel()
        return await kept

    assert asyncio.run(send_requests())[0][0].text == "un chat"
    assert translator.model.engine.source_texts == ["a dog", "a cat"]
