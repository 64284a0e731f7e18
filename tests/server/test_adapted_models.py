"""`serve --lora`."""

from server.serving import SHORT
from support.tiny_adapters import lora
from support.tiny_models import llama


def test_the_adapter_is_the_first_models_alone(pestle, serve, chat_model, tmp_path):
    adapter = lora(llama(), "_proj").write(tmp_path)
    names = ["--served-model-name", "tuned", "--served-model-name", "plain"]
    server = serve(chat_model, chat_model, *names, "--lora", adapter)
    texts = {}
    for name, flags in {"tuned": ["--lora", adapter], "plain": []}.items():
        texts[name] = server.post("/v1/completions", SHORT | {"model": name}).json()["choices"][0]["text"]
        alone = pestle.json("run", chat_model, SHORT["prompt"], "--raw", "-n", SHORT["max_tokens"], *flags)
        assert texts[name] == alone["text"]
    assert texts["tuned"] != texts["plain"]
