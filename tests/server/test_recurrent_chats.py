"""A chat with a model that has recurrent layers never reads again what it has read, but for one page."""

import functools
import os
import random
import re

import pytest

from server.replies import CHAT, COMPLETIONS, post
from support.tiny_hybrids import granite_mamba, lfm2, lfm3, qwen3_5
from support.tiny_models import CHATML, llama

PAGE = 64
TURNS = 20
# What a reply has before its last "?" stands for thinking.
DROPS_THINKING = CHATML.replace("message['content']", "message['content'].split('?')[-1]")
LONG = {"max_position_embeddings": 16384}
MODELS = {
    # A state of 3 MiB is too large to keep after every page, so only well-placed checkpoints pass.
    "qwen3.5": functools.partial(qwen3_5, linear_key_head_dim=256, linear_value_head_dim=256, **LONG),
    "granite-mamba": functools.partial(granite_mamba, **LONG),
    "lfm2": functools.partial(lfm2, **LONG),
    "lfm3": functools.partial(lfm3, **LONG),
}

pytestmark = pytest.mark.release_only


class Chat:
    def __init__(self, server):
        self.server, self.random, self.known = server, random.Random(1), [[]]
        self.system = self.message("system", 500, 600)

    def message(self, role, least=1, most=150):
        return {
            "role": role,
            "content": "".join(self.random.choices("bcdfg", k=self.random.randint(least, most))),
        }

    def ask(self, messages):
        """The reply. Its letters never merge, so its text has the same tokens when it comes back."""
        body = {
            "messages": list(messages),
            "max_tokens": self.random.randint(1, 200),
            "seed": len(self.known),
        }
        body |= {"temperature": 1, "logit_bias": {ord(letter): 100 for letter in "bcd?"}}
        answer = post(self.server, CHAT, body | {"return_token_ids": True})
        prompt, choice = answer["prompt_token_ids"], answer["choices"][0]
        shared = max(len(os.path.commonprefix([prompt, earlier])) for earlier in self.known)
        assert answer["usage"]["prompt_tokens_details"]["cached_tokens"] >= shared - PAGE
        self.known.append(prompt + choice["token_ids"])
        self.last = body, choice["message"]
        return choice["message"]


@pytest.mark.parametrize("template", [CHATML, DROPS_THINKING], ids=["plain", "drops-thinking"])
@pytest.mark.parametrize("name", MODELS)
def test_each_turn_computes_its_new_tokens_and_at_most_a_page(serve, tmp_path, name, template):
    chat = Chat(serve(MODELS[name](chat_template=template).write(tmp_path), "--threads", 1))
    messages = [chat.system]
    for turn in range(TURNS):
        if turn % 3 == 1:
            chat.ask([*messages, chat.message("user")])  # Which is then edited.
        messages.append(chat.message("user"))
        if turn % 3 == 2:
            chat.ask(messages)  # Which is then regenerated.
        messages.append(chat.ask(messages))
    body, reply = chat.last
    chat.ask([chat.system, chat.message("user")])
    assert post(chat.server, CHAT, body | {"cache_prompt": False})["choices"][0]["message"] == reply


def test_states_count_towards_kv_memory(pestle, serve, tmp_path):
    model = MODELS["qwen3.5"]().write(tmp_path)
    info = pestle.json("inspect", model)
    assert 3 << 20 <= info["state_bytes"] < 4 << 20
    assert "a sequence, in the recurrent layers" in pestle("inspect", model).stdout
    assert "recurrent layers" in pestle.error("run", model, "a", "--raw", "--kv-memory", info["state_bytes"])

    budget = 4 * info["state_bytes"]
    server = serve(model, "--threads", 1, "--kv-memory", budget)
    prompts = [[first, *range(100)] for first in range(24)]
    body = {"max_tokens": 4, "temperature": 0, "ignore_eos": True}
    before = server.resident_megabytes()
    together = post(server, COMPLETIONS, body | {"prompt": prompts})["choices"]
    assert server.resident_megabytes() - before < 2 * budget / 2**20
    alone = post(server, COMPLETIONS, body | {"prompt": prompts[-1]})["choices"]
    assert alone[0]["text"] == together[-1]["text"]


def test_the_least_kv_memory_lets_a_recurrent_draft_guess(pestle, tmp_path):
    model, draft = llama().write(tmp_path / "model"), MODELS["qwen3.5"]().write(tmp_path / "draft")
    run = ("run", model, "a", "--raw", "--max-tokens", 8, "--ignore-eos", "--draft", draft, "--kv-memory")
    least = re.search(r"takes (\d+)", pestle.error(*run, 1))[1]
    reply = pestle.json(*run, least, env={"PESTLE_WITHOUT": "pacing"})
    assert reply["timings"]["drafted_tokens"] > 0
