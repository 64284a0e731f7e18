"""Whole chat templates, compared with Jinja2. PESTLE_EXTRA_TEMPLATES names a folder of more *.jinja files."""

import json
import os
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from text import reference
from text.conversations import ASK, CONVERSATIONS, SYSTEM, say

OWN = sorted((Path(__file__).parent / "templates").glob("*.jinja"))
EXTRA_FOLDER = os.environ.get("PESTLE_EXTRA_TEMPLATES")
EXTRA = sorted(Path(EXTRA_FOLDER).glob("*.jinja")) if EXTRA_FOLDER else []
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize("template", OWN + EXTRA, ids=lambda path: path.stem)
def test_conversations(chat, template):
    source = template.read_text(encoding="utf-8")
    rendered = [chat.compare(source, request) for request in CONVERSATIONS.values()]
    if template in OWN:
        assert rendered.count(None) <= len(rendered) // 4


@pytest.mark.parametrize("template", OWN, ids=lambda path: path.stem)
def test_thousands_of_messages(chat, template):
    turn = [say("assistant", "Ebb and flów. " * 100), ASK]
    assert (
        len(chat.compare(template.read_text(encoding="utf-8"), {"messages": [SYSTEM, ASK, *turn * 1000]}))
        > 10**6
    )


@pytest.mark.real_model
def test_smollm2(pestle, tmp_path):
    try:
        config_file = hf_hub_download(SMOLLM2, "tokenizer_config.json", local_files_only=True)
    except LocalEntryNotFoundError:
        config_file = hf_hub_download(SMOLLM2, "tokenizer_config.json")
    source = json.loads(Path(config_file).read_text(encoding="utf-8"))["chat_template"]
    for name in ("plain", "system", "turns", "awkward_text", "no_generation_prompt", "tool_result"):
        (tmp_path / "request.json").write_text(json.dumps(CONVERSATIONS[name]))
        rendered = pestle("tokenize", SMOLLM2, "--chat", tmp_path / "request.json").stdout
        assert rendered == reference.render(source, CONVERSATIONS[name], {})
