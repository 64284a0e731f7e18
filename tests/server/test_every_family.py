"""Batching, prefix reuse and drafts leave the replies of every family as they are alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from models.cases import ONE_OF_EACH, TEXT, TINY_CASES
from server.replies import COMPLETIONS, post

PROMPTS = [TEXT[:length] for length in (5, 170, 180)]
OPTIONS = {"max_tokens": 40, "temperature": 0, "ignore_eos": True, "return_token_ids": True}


@pytest.mark.parametrize("quant", [pytest.param("none", marks=pytest.mark.release_only), "q8"])
@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.usefixtures("unpaced")
def test_a_batch_with_drafts_and_shared_prefixes(pestle, serve, tmp_path, name, quant):
    model = TINY_CASES[name].build().write(tmp_path)
    flags = ["--raw", "--ignore-eos", "--temperature", 0, "-n", 40, "--quant", quant]
    alone = [pestle.json("run", model, prompt, *flags)["ids"] for prompt in PROMPTS]
    server = serve(model, "--quant", quant, "--draft", "self")
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        for _ in range(2):
            replies = pool.map(
                lambda prompt: post(server, COMPLETIONS, OPTIONS | {"prompt": prompt}), PROMPTS
            )
            assert [reply["choices"][0]["token_ids"] for reply in replies] == alone
    for counter in ("cached_tokens", "drafted_tokens"):
        assert server.metric(f"pestle_{counter}_total") > 0, counter
