"""Every way to show a model a picture gives the same prompt and reply, and refuses the same things."""

import ctypes
import io

import pytest
from PIL import Image

from cli.processes import wait_until
from cli.terminal import Terminal
from pictures.asking import Reply, as_base64, data_url, png, said
from server.browser import Page, chromium
from support import tiny_towers
from support.tiny_models import CHATML, llama
from support.tiny_towers import ROW_TOKEN

PICTURE, OTHER = png(), png((36, 60))
QUESTION = "Is <image> here?"
TOKENS = 12
CHAT = "/v1/chat/completions"
ANY_PART = "'<image>' if part.type == 'image' else part.text"
# As SmolVLM2's does, it shows nothing of a plain text.
PARTS_ONLY = (
    "{% for message in messages %}{{ message.role }}:{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{% endfor %}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_towers.idefics3().write(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    return llama(chat_template=CHATML).write(tmp_path_factory.mktemp("blind"))


@pytest.fixture(scope="module")
def server(serve_module, model, blind):
    return serve_module(model, blind, "--served-model-name=sees", "--served-model-name=blind")


@pytest.fixture(scope="module")
def expected(server):
    return Reply(server, [said(PICTURE, OTHER, QUESTION)], max_tokens=TOKENS, ignore_eos=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "a.png").write_bytes(PICTURE)
    (folder / "b.png").write_bytes(OTHER)
    return folder / "a.png", folder / "b.png"


def input_images(*pictures):
    return [{"type": "input_image", "image_url": data_url(each)} for each in pictures]


def image_blocks(*pictures):
    sources = [{"type": "base64", "media_type": "image/png", "data": as_base64(each)} for each in pictures]
    return [{"type": "image", "source": source} for source in sources]


def test_a_placeholder_that_a_user_spells_stays_text(server, expected):
    assert (
        expected.prompt.count(ROW_TOKEN) == Reply(server, [said(PICTURE, OTHER)]).prompt.count(ROW_TOKEN) > 0
    )


def test_the_responses_route(server, expected):
    content = [*input_images(PICTURE, OTHER), {"type": "input_text", "text": QUESTION}]
    body = {"input": [{"role": "user", "content": content}], "max_output_tokens": TOKENS, "temperature": 0}
    answer = server.post("/v1/responses", body).json()
    assert answer["output"][0]["content"][0]["text"] == expected.text
    assert server.post("/v1/responses/input_tokens", body).json()["input_tokens"] == len(expected.prompt)
    later = server.post(
        "/v1/responses", body | {"input": "And?", "previous_response_id": answer["id"]}
    ).json()
    assert later["usage"]["input_tokens_details"]["cached_tokens"] >= len(expected.prompt)


def test_anthropics_route(server, expected):
    content = [*image_blocks(PICTURE, OTHER), {"type": "text", "text": QUESTION}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": TOKENS, "temperature": 0}
    assert server.post("/v1/messages", body).json()["content"][0]["text"] == expected.text
    assert server.post("/v1/messages/count_tokens", body).json()["input_tokens"] == len(expected.prompt)


def test_ollamas_routes(server, expected):
    images = {"images": [as_base64(PICTURE), as_base64(OTHER)]}
    body = {"stream": False, "options": {"num_predict": TOKENS, "temperature": 0}}
    chat = server.post("/api/chat", body | {"messages": [{"role": "user", "content": QUESTION} | images]})
    assert chat.json()["message"]["content"] == expected.text
    assert (
        server.post("/api/generate", body | images | {"prompt": QUESTION}).json()["response"] == expected.text
    )
    assert server.post("/api/generate", body | images | {"prompt": QUESTION, "raw": True}).status == 400


def test_listings_say_which_models_see(server):
    for name, sees in (("sees", True), ("blind", False)):
        assert server.models()[name]["takes_pictures"] == sees
        assert ("vision" in server.post("/api/show", {"model": name}).json()["capabilities"]) == sees


def result_of_a_call(*parts):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    result = said(*parts, role="tool") | {"tool_call_id": "1"}
    return [said("Look."), {"role": "assistant", "tool_calls": [call]}, result]


def prompt_text(server, messages, model="sees"):
    answer = server.post("/tokenize", {"model": model, "messages": messages})
    assert answer.status == 200, answer.text
    return server.post("/detokenize", {"model": model} | answer.json()).json()["prompt"]


def test_a_tools_picture_is_shown_or_said_to_be_missing(server):
    assert "<global-img>" in prompt_text(server, result_of_a_call("Here:", PICTURE))
    assert (
        Reply(server, result_of_a_call(PICTURE)).choices
        != Reply(server, result_of_a_call(png(seed=1))).choices
    )
    assert "cannot be shown" in prompt_text(server, result_of_a_call(b"GIF89a"))
    assert "cannot be shown" in prompt_text(server, result_of_a_call(PICTURE), "blind")


@pytest.mark.parametrize(
    ("in_result", "words"),
    [
        (ANY_PART, "tool:Here:<fake"),
        ("part.text", "tool:Here:user:<fake"),
    ],
)
def test_the_user_shows_a_tools_picture_if_the_template_does_not(serve, model, tmp_path, in_result, words):
    (tmp_path / "template").write_text(
        "{{ tools | tojson }}{% for message in messages %}{{ message.role }}:"
        "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
        f"{{{{ ({in_result}) if message.role == 'tool' else {ANY_PART} }}}}"
        "{% endfor %}{% endif %}{% endfor %}"
    )
    server = serve(model, "--served-model-name=sees", "--chat-template", tmp_path / "template")
    assert words in prompt_text(server, result_of_a_call("Here:", PICTURE))


def linked(url):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


def test_no_url_is_fetched_and_no_path_is_read(server, files):
    for url in (f"{server.url}/icon.svg", f"file://{files[0]}", str(files[0])):
        answer = server.post(CHAT, {"messages": [linked(url)]})
        assert answer.status == 400
        assert "messages[0].content[0] must hold the picture itself" in answer.text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": [linked("data:image/png;base64,a*b")]}, "content[0] is not valid Base64"),
        ({"messages": [said("a", b"no picture")]}, "messages[0].content[1]: "),
        ({"messages": [said(PICTURE[:2000])], "stream": True}, "messages[0].content[0]: "),
        ({"messages": [said(*[png((3, 2))] * 101)]}, "101 pictures, but the limit is 100"),
        ({"messages": [said(*[OTHER] * 20)]}, "but the context holds 1024"),
        ({"messages": [said(PICTURE)], "model": "blind"}, "the model takes only text"),
    ],
)
def test_what_cannot_be_shown_is_refused(server, fields, words):
    answer = server.post(CHAT, fields)
    assert answer.status == 400
    assert words in answer.text


def test_run(pestle, model, blind, files, expected):
    pictures = ["--image", files[0], "--image", files[1], "-n", TOKENS]
    reply = pestle.json("run", model, QUESTION, *pictures)
    assert (reply["prompt_ids"], reply["ids"]) == (expected.prompt, expected.ids)
    raw = pestle.json("run", model, "<image> and <image>", "--raw", *pictures)
    assert raw["prompt_ids"].count(ROW_TOKEN) == expected.prompt.count(ROW_TOKEN)
    assert "once for each picture, but has 1 for 2" in pestle.error(
        "run", model, "<image>", "--raw", *pictures, status=2
    )
    assert "a.png cannot be shown: the model takes only text" in pestle.error("run", blind, "Hi", *pictures)
    assert "missing.png" in pestle.error("run", model, "Hi", "--image", "missing.png")
    assert "config.json: " in pestle.error("run", model, "Hi", "--image", model / "config.json")


def test_a_terminal_chat_shows_them_with_its_first_message(pestle, model, files, expected):
    with Terminal(pestle, "run", model, "--image", files[0], "--image", files[1], "-n", 0) as terminal:
        terminal.prompt()
        first = len(expected.prompt)
        assert f"prompt: {first} tokens" in terminal.say(QUESTION)
        second = int(terminal.say("a").split("prompt: ")[1].split()[0])
        assert first < second < first + 40


@pytest.mark.parametrize("file", ["chat_template.json", "processor_config.json"])
def test_a_processors_template_comes_before_one_that_knows_no_pictures(pestle, files, tmp_path, file):
    model = tiny_towers.idefics3(chat_template=CHATML)
    model.files[file] = model.files.get(file, {}) | {"chat_template": PARTS_ONLY}
    command = ["run", model.write(tmp_path), "Q", "-n", 1]
    assert bytes(pestle.json(*command)["prompt_ids"][-2:]) == b":Q"
    assert ROW_TOKEN in pestle.json(*command, "--image", files[0])["prompt_ids"]


@pytest.mark.release_only
def test_python(package, model, blind, files, expected):
    loaded = package.load(model)
    assert loaded.info.takes_pictures
    text = {"type": "text", "text": QUESTION}
    parts = [
        {"type": "image", "path": str(files[0])},
        {"type": "image", "image": Image.open(io.BytesIO(OTHER))},
    ]
    for message in (
        said(PICTURE, OTHER, QUESTION),
        {"role": "user", "content": QUESTION, "images": [files[0], OTHER]},
        {"role": "user", "content": [*parts, text]},
    ):
        assert loaded.chat([message], max_tokens=TOKENS).ids == expected.ids
    assert loaded.generate([expected.prompt], images=files, max_tokens=TOKENS)[0].ids == expected.ids
    assert ROW_TOKEN in loaded.generate("<image>", images=[OTHER], max_tokens=1).prompt_ids
    for call, words in (
        (lambda: loaded.generate([expected.prompt], images=[OTHER]), "but its pictures need"),
        (lambda: loaded.generate("<image>", images=["missing.png"]), "missing.png: No such file"),
        (lambda: package.load(blind).chat([said(PICTURE)]), "takes only text"),
        (lambda: package.load_tokenizer(model).chat_prompt([said(PICTURE)]), "only a loaded model"),
    ):
        with pytest.raises(package.InvalidArgumentError, match=words):
            call()


@pytest.mark.release_only
def test_c(pestle, build_folder, model, expected, monkeypatch):
    class Picture(ctypes.Structure):
        _fields_ = (("message", ctypes.c_size_t), ("bytes", ctypes.c_char_p), ("size", ctypes.c_size_t))

    monkeypatch.setenv("PESTLE_CACHE", str(pestle.cache))
    library = ctypes.CDLL(str(build_folder / "lib/libpestle.so"))
    library.pestle_last_error.restype = ctypes.c_char_p
    handle, replies = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.pestle_model_load(bytes(model), None, ctypes.byref(handle)) == 0

    def chat(index):
        message = (ctypes.c_char_p * 2)(b"user", QUESTION.encode())
        pictures = (Picture * 2)((0, PICTURE, len(PICTURE)), (index, OTHER, len(OTHER)))
        one, two = ctypes.c_size_t(1), ctypes.c_size_t(2)
        return library.pestle_chat_with_pictures(
            handle, message, one, pictures, two, None, ctypes.byref(replies)
        )

    assert chat(1) != 0 and b"pictures[1] is for message 1" in library.pestle_last_error()
    assert chat(0) == 0
    reply = (ctypes.c_void_p * 7)()
    assert (
        library.pestle_replies_get(replies, ctypes.c_size_t(0), reply, ctypes.c_size_t(ctypes.sizeof(reply)))
        == 0
    )
    assert ctypes.cast(reply[2], ctypes.POINTER(ctypes.c_int32))[: len(expected.ids)] == expected.ids
    library.pestle_replies_free(replies)
    library.pestle_model_free(handle)


SEND_FILE = """
const [kind, data] = arguments;
const transfer = new DataTransfer();
const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
transfer.items.add(new File([bytes], "a.png", {type: "image/png"}));
const options = {bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer};
const event = new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options);
document.querySelector("#prompt").dispatchEvent(event);
"""


@pytest.mark.release_only
def test_the_page_takes_chosen_pasted_and_dropped_pictures(server, files, expected):
    with chromium() as browser:
        page = Page(browser, server.url)
        page.wait_for_status("sees")
        assert page.find("#attach").is_displayed()
        page.configure(temperature=0, max_tokens=TOKENS)
        page.find("#chooser").send_keys(str(files[0]))
        for count, kind in enumerate(("drop", "paste"), 1):
            wait_until(lambda count=count: page.count("#attached img") == count)
            browser.execute_script(SEND_FILE, kind, as_base64(OTHER))
        wait_until(lambda: page.count("#attached img") == 3)
        page.find("#attached button").click()
        assert page.ask(QUESTION) == expected.text
        assert (page.count("#attached img"), page.count(".user img")) == (0, 2)
        history = [said(PICTURE, OTHER, QUESTION), said(expected.text, role="assistant"), said("And?")]
        assert page.ask("And?") == Reply(server, history, max_tokens=TOKENS, ignore_eos=False).text
        assert page.faults() == []
