import json

import pytest

from support.tiny_models import tokenizer_files
from text import reference

SPECIAL_TOKENS = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>"}


class Chat:
    """Renders requests with the program and with the reference."""

    def __init__(self, pestle, folder):
        self.pestle = pestle
        self.folder = folder

    def run(self, source, request, status=0):
        template, body = self.folder / "override.jinja", self.folder / "request.json"
        template.write_bytes(source.encode())
        body.write_text(json.dumps(request))
        return self.pestle(
            "tokenize", self.folder, "--chat", body, "--chat-template", template, status=status
        )

    def expected(self, source, request):
        """What the reference renders; None if it raises."""
        try:
            return reference.render(source, request, SPECIAL_TOKENS)
        except Exception:  # a template can raise whatever Python does
            return None

    def compare(self, source, request):
        """Checks that both render the same text, or that both fail, and returns the text or None."""
        expected = self.expected(source, request)
        if expected is None:
            assert "override.jinja: line " in self.run(source, request, status=1).stderr
            return None
        actual = self.run(source, request).stdout
        if actual != expected:  # the date may have changed in between
            assert actual == self.expected(source, request)
        return actual


@pytest.fixture(scope="session")
def chat(pestle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_files()["tokenizer.json"]))
    (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS))
    return Chat(pestle, folder)
