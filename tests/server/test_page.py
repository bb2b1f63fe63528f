import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.server.helpers import BlockingScript, make_translator, run_server, wait_until

pytestmark = pytest.mark.slow

OFFLINE_FLAGS = "disable-background-networking disable-component-update disable-sync disable-quic"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for name in ["headless", "disable-gpu", "no-first-run", *OFFLINE_FLAGS.split()]:
        options.add_argument(f"--{name}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('profile')}")
    options.add_argument("--disable-back-forward-cache")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def get_texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return browser.execute_script(script, selector)


def wait_for_text(browser, selector, expected):
    wait_until(lambda: get_texts(browser, selector) == [expected])


def open_page(browser, url):
    browser.get(url)
    wait_until(lambda: get_texts(browser, "option"))


def press_keys(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def press_shortcut(browser, modifier, key):
    ActionChains(browser).key_down(modifier).send_keys(key).key_up(modifier).perform()


def test_typing_shows_the_translation_alternatives_and_attention_as_text(serve, browser):
    url = serve(
        make_translator(script=lambda text: [text.upper(), text.title(), text]), token="a&b"
    )
    open_page(browser, f"{url}/?token=a%26b")
    tag = '<img src="x">'
    press_keys(browser, f"my {tag} zoologist")
    wait_for_text(browser, "#translation", f"MY {tag} ZOOLOGIST")
    assert get_texts(browser, ".heading label") == ["English", "French"]
    assert get_texts(browser, "#alternatives li") == [f"My {tag} Zoologist", f"my {tag} zoologist"]
    assert get_texts(browser, "th[scope=col]") == ["my", tag, "zoologist"]
    assert get_texts(browser, "th[scope=row]") == ["MY", tag, "ZOOLOGIST"]
    assert len(get_texts(browser, "td[title]")) == 9
    assert not get_texts(browser, "img")
    resources = browser.execute_script("return performance.getEntriesByType('resource')")
    assert resources and all(resource["name"].startswith(url) for resource in resources)


def test_result_is_current_or_marked_busy(serve, browser):
    script = BlockingScript()
    open_page(browser, serve(make_translator(script=script)))
    press_keys(browser, "a cat")
    wait_for_text(browser, "#translation[aria-busy=false]", "A CAT")
    press_keys(browser, " and a dog")
    wait_until(lambda: "dog" in script.texts[-1])
    assert get_texts(browser, "#status, [aria-busy=true]") == ["Translating…", "A CAT"]
    assert get_texts(browser, "#copy:disabled")

    press_shortcut(browser, Keys.CONTROL, "a")
    press_keys(browser, Keys.DELETE)
    assert get_texts(browser, "#status, #translation") == ["", ""]
    press_keys(browser, "a bird")
    script.release.set()
    wait_for_text(browser, "#translation[aria-busy=false]", "A BIRD")


def test_back_restores_the_direction_and_the_translation(serve, browser):
    url = serve(make_translator(), make_translator("en", "de", str.title))
    open_page(browser, url)
    press_keys(browser, "a cat")
    browser.find_element(By.ID, "direction").send_keys(Keys.DOWN)
    wait_for_text(browser, "#translation", "A Cat")
    browser.get(f"{url}/health")
    browser.back()
    wait_for_text(browser, "#translation", "A Cat")
    assert get_texts(browser, "option:checked") == ["English → German"]


def test_page_recovers_when_the_server_restarts(browser):
    with run_server(make_translator()) as url:
        open_page(browser, url)
    press_keys(browser, "a cat")
    wait_for_text(browser, "#error", "The server is not responding. Retrying…")
    with run_server(make_translator(), port=urlsplit(url).port):
        wait_for_text(browser, "#translation", "A CAT")
    assert get_texts(browser, "#error") == [""]


def test_keyboard_selects_the_direction_copies_and_downloads(serve, browser, tmp_path):
    open_page(browser, serve(make_translator(), make_translator("en", "de", str.title)))
    press_keys(browser, "a cat")
    press_shortcut(browser, Keys.SHIFT, Keys.TAB)
    press_keys(browser, Keys.DOWN)
    wait_for_text(browser, "#translation[aria-busy=false]", "A Cat")
    press_keys(browser, Keys.TAB, Keys.TAB, Keys.ENTER)
    wait_for_text(browser, "#status", "Copied")
    press_shortcut(browser, Keys.SHIFT, Keys.TAB)
    press_shortcut(browser, Keys.CONTROL, "v")
    wait_for_text(browser, "#translation[aria-busy=false]", "A Cata Cat")

    press_keys(browser, Keys.TAB, Keys.TAB)
    file_input = browser.switch_to.active_element
    (tmp_path / "a.pdf").write_text("a dog")
    file_input.send_keys(str(tmp_path / "a.pdf"))
    wait_until(lambda: "unsupported format" in get_texts(browser, "#file-error")[0])
    (tmp_path / "é.txt").write_text("a dog")
    file_input.send_keys(str(tmp_path / "é.txt"))
    wait_for_text(browser, "#download:not([hidden])", "Download é_de.txt")
    behavior = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
    press_keys(browser, Keys.TAB, Keys.ENTER)
    output_path = tmp_path / "é_de.txt"
    wait_until(lambda: output_path.exists() and output_path.read_text() == "A Dog")


@pytest.mark.parametrize(("target_lang", "expected"), [("fr", "ltr"), ("ar", "rtl")])
def test_phone_layout_fits_and_follows_the_target_script(serve, browser, target_lang, expected):
    metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    open_page(browser, serve(make_translator("en", target_lang, lambda text: [text, f"a {text}"])))
    press_keys(browser, "مرحبا\n" + "a " * 25 + "https://example.org/" + "x" * 60)
    wait_until(lambda: len(get_texts(browser, "main:has([aria-busy=false]) table")) > 0)
    output = browser.find_element(By.ID, "translation")
    assert output.value_of_css_property("direction") == expected
    scroll_offset, label_offset, overflow = browser.execute_script(
        """const map = document.querySelector("#attention > div:last-child");
        map.scrollLeft = 1000;
        const label = map.querySelector("th[scope=row]").getBoundingClientRect();
        const { scrollWidth, clientWidth } = document.documentElement;
        const labelOffset = label.x - map.getBoundingClientRect().x;
        return [map.scrollLeft, labelOffset, scrollWidth - clientWidth];"""
    )
    assert scroll_offset > 0
    assert (round(label_offset), overflow) == (0, 0)


def compute_luminance(css_color):
    """As WCAG 2 defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", css_color)[:3]]
    linear = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_contrast_is_sufficient(serve, browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    open_page(browser, serve(make_translator()))
    background, colors = browser.execute_script(
        """const elements = [...document.querySelectorAll("body *")];
        const colors = elements.map((each) => getComputedStyle(each).color);
        return [getComputedStyle(document.documentElement).backgroundColor, colors];"""
    )
    assert (compute_luminance(background) < 0.5) == (scheme == "dark")
    for color in set(colors):
        darker, lighter = sorted(map(compute_luminance, (color, background)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, color
