"""The chat page, in a browser."""

import os
import re

import pytest
from selenium.webdriver.common.keys import Keys

from cli.processes import wait_until
from server.browser import Page, chromium
from server.scripted import saying
from server.serving import SHORT
from support.tiny_models import CHATML, gpt2

pytestmark = pytest.mark.release_only

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> &amp; <b>é🙂</b>'
ANSWER = f"{MARKUP}\n```html\n  <i>{'wide' * 30}</i>\n```\ndone"
THOUGHT = "<u>hm</u>"
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "max_tokens": 3, "seed": 5}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def server(serve_module, chat_model, endless_model, tmp_path_factory):
    thinker = saying(f"<think>{THOUGHT}</think>{ANSWER}")
    folders = {
        "chat": chat_model,
        "endless": endless_model,
        "<b>base</b>": gpt2().write(tmp_path_factory.mktemp("base")),
        "thinker": thinker.write(tmp_path_factory.mktemp("thinker")),
    }
    return serve_module(
        *folders.values(), *(f"--served-model-name={name}" for name in folders), "--threads", 1
    )


@pytest.fixture
def open_page(browser):
    pages = []

    def open_at(server, status):
        pages.append(Page(browser, server.url))
        pages[-1].wait_for_status(status)
        return pages[-1]

    yield open_at
    browser.execute_script("localStorage.clear(); sessionStorage.clear()")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.get("about:blank")
    assert [fault for page in pages for fault in page.faults()] == []


@pytest.fixture
def page(open_page, server):
    return open_page(server, "chat")


def test_a_conversation_gets_the_replies_that_the_api_gives(page, server):
    def expected(messages):
        answer = server.post("/v1/chat/completions", SAMPLING | {"messages": messages})
        return answer.json()["choices"][0]["message"]["content"]

    page.configure(system="Be brief.", **SAMPLING)
    start = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello,\nyou"}]
    first = page.ask("Hello,", Keys.SHIFT, Keys.ENTER, Keys.NULL, "you")
    assert first == expected(start) == page.text("#announcer")
    assert re.fullmatch(r"([\d.]+ tokens/s · )?3 tokens · first in [\d.]+ s · .*limit", page.text(".figures"))
    later = [*start, {"role": "assistant", "content": first}, {"role": "user", "content": "More"}]
    assert page.ask("More") == expected(later)
    page.find(".retry").click()
    assert (page.reply(), page.count(".turn")) == (expected(later), 2)

    page.find("#new-chat").click()
    assert page.find("#welcome").is_displayed()
    assert page.ask("More") == expected([start[0], later[-1]])
    page.browser.refresh()
    page.wait_for_status("chat")
    assert page.ask("More") == expected([start[0], later[-1]])


@pytest.mark.parametrize("control", ["#stop", "#new-chat", "escape"])
def test_a_reply_streams_until_it_is_stopped(page, server, control):
    page.configure(model="endless", temperature=0)
    page.send("Sing")
    wait_until(lambda: "tokens/s" in page.text(".figures"))
    assert server.metric("pestle_replies_running") == 1
    if control == "escape":
        page.find("#prompt").send_keys(Keys.ESCAPE)
    else:
        page.find(control).click()
    server.wait_for_metric("pestle_replies_running", 0)
    wait_until(page.find("#send").is_displayed)
    if control == "#new-chat":
        assert page.count(".turn") == 0
    else:
        assert page.reply().startswith("la")
        assert page.text(".figures").endswith("stopped")


def test_output_is_text_with_the_reasoning_apart_and_fits_a_phone(page, server):
    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page.configure(model="thinker", temperature=0)
    assert page.ask("<b>x</b>") == ANSWER
    assert (page.text(".user .text"), page.text(".reasoning .text")) == ("<b>x</b>", THOUGHT)
    assert page.text(".answer code").startswith("```html")
    assert page.count("#transcript :is(img, script, b, i, u)") == 0
    assert page.browser.title == "Pestle"
    assert [page.find(part).get_property("scrollWidth") for part in ("html", "main")] == [360, 360]
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(url.startswith(server.url) for url in loaded)
    assert "default-src 'none'" in server.get("/").headers["Content-Security-Policy"]


def test_a_model_without_a_template_continues_the_text(page, server):
    page.configure(model="<b>base</b>", temperature=0, max_tokens=SHORT["max_tokens"])
    page.wait_for_status("<b>base</b>")
    assert "no chat template" in page.find("#welcome").text
    expected = server.post("/v1/completions", SHORT | {"model": "<b>base</b>"}).json()["choices"][0]["text"]
    assert page.ask(SHORT["prompt"]) == expected


def test_an_error_is_shown_and_its_turn_is_not_sent_again(page):
    page.browser.execute_script("arguments[0].value = 'z'.repeat(2000)", page.find("#prompt"))
    page.ask()
    assert "1024" in page.find(".error").text
    page.configure(max_tokens=4, temperature=0)
    assert page.ask("Hello")
    assert not page.find(".error").is_displayed()


def test_every_control_has_a_name_and_a_bad_setting_is_not_taken(page):
    page.configure(temperature=3)
    assert page.find("#settings").is_displayed()
    controls = page.browser.find_elements("css selector", "#settings :is(input, select, textarea, button)")
    assert all(control.accessible_name for control in controls)
    page.configure(temperature=1)
    names = [
        page.find(f"#{name}").accessible_name for name in ("new-chat", "open-settings", "prompt", "send")
    ]
    assert names == ["New chat", "Settings", "Message", "Send"]


def test_the_page_asks_for_the_key_waits_for_the_model_and_sees_the_server_go(
    open_page, serve, endless_model, tmp_path
):
    os.mkfifo(gate := tmp_path / "gate")
    arguments = ("--api-key", "sesame", "--served-model-name", "m", "--chat-template", gate, "--threads", 1)
    server = serve(endless_model, *arguments, "--drain-timeout", 0, wait=False)
    page = open_page(server, "API key needed")
    assert page.browser.switch_to.active_element.get_attribute("name") == "key"
    page.configure(key="sesame", temperature=0)
    page.wait_for_status("Loading the model…")
    gate.write_text(CHATML)
    page.wait_for_status("m")
    assert "sesame" not in page.browser.execute_script("return JSON.stringify(localStorage)")
    page.send("Sing")
    wait_until(lambda: page.text(".answer"))
    server.stop()
    assert page.reply().startswith("la")
    assert page.find(".error").is_displayed()
    page.wait_for_status("The server cannot be reached.")


def test_a_foreign_page_can_use_only_a_server_that_allows_it(browser, server, serve, chat_model):
    welcoming = serve(chat_model, "--allow-origin", server.url, "--api-key", "sesame")
    closed = serve(chat_model)
    browser.get(f"{server.url}/health")
    script = """const [url, options] = arguments;
        return fetch(`${url}/v1/completions`, {method: "POST", body: '{"prompt": "a"}', ...options})
            .then((response) => response.status, () => "blocked")"""
    keyed = {"headers": {"Authorization": "Bearer sesame"}}
    assert browser.execute_script(script, welcoming.url, keyed) == 200
    assert browser.execute_script(script, closed.url, keyed) == "blocked"
    browser.execute_script(script, closed.url, {"mode": "no-cors"})
    closed.wait_for_log("POST /v1/completions 403")
    browser.get_log("browser")


def test_encoders_are_not_offered(open_page, serve, embedder, chat_model):
    open_page(serve(embedder), "No chat model: this server has none that generates text")
    open_page(serve(embedder, chat_model, "--served-model-name=embeds", "--served-model-name=chat"), "chat")
