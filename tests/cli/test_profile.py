import json
from html.parser import HTMLParser

import pytest

from support.tiny_encoders import bert
from support.tiny_experts import qwen3_moe
from support.tiny_families import mistral
from support.tiny_models import llama

QUICK = ["-r", 1, "--batch-tokens", 40]
SIZES = {
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
}


def total(phase, name, field):
    return sum(each[field] for each in phase["operations"] if name in each["name"])


def test_work_is_counted_from_the_shapes(pestle, tmp_path):
    folder = mistral(**SIZES, num_hidden_layers=2, sliding_window=10).write(tmp_path)
    prompt, decode = pestle.json("profile", folder, *QUICK, "-p", 30)["phases"]
    assert [(each["tokens"], each["depth"]) for each in (prompt, decode)] == [(30, 0), (1, 30)]
    outputs = (6 + 2 + 2) * 16
    assert total(prompt, "q_proj", "flops") == 2 * (2 * 30 * 48 * outputs)
    assert total(decode, "q_proj", "bytes") == 2 * 4 * (48 * outputs + 48 + outputs)
    # The last layer's feed-forward network runs only for the sampled token.
    assert total(prompt, "gate_proj", "flops") == (30 + 1) * 2 * 48 * 2 * 80
    assert total(prompt, "attention", "flops") == 2 * 4 * 6 * 16 * sum(min(n, 10) for n in range(1, 31))
    assert total(decode, "attention", "bytes") == 2 * 4 * (outputs + 6 * 16 + 10 * 2 * 2 * 16)

    for phase in prompt, decode:
        assert total(phase, "", "seconds") == pytest.approx(phase["seconds"])
        for each in phase["operations"]:
            memory = each["bytes"] / phase["limit_gb_s"]
            arithmetic = each["flops"] / phase["limit_gflops"] + each["integer_ops"] / phase["limit_gops"]
            assert each["bound"] == ("memory" if memory >= arithmetic else "arithmetic")
            assert each["percent_of_roofline"] == pytest.approx(
                max(memory, arithmetic) / each["seconds"] / 1e7
            )


def test_only_the_chosen_experts_count(pestle, tmp_path):
    model = qwen3_moe(num_hidden_layers=1)
    config = model.config
    _, decode = pestle.json("profile", model.write(tmp_path), *QUICK, "--quant", "q8")["phases"]
    weights = config["num_experts_per_tok"] * 3 * config["hidden_size"] * config["moe_intermediate_size"]
    assert (total(decode, "experts", "integer_ops"), total(decode, "experts", "flops")) == (2 * weights, 0)


def test_an_encoder_has_one_step_of_short_texts(pestle, tmp_path):
    model = bert()
    (texts,) = pestle.json("profile", model.write(tmp_path), *QUICK)["phases"]
    attention = sum(each["flops"] for each in texts["operations"] if each["name"] == "attention")
    assert attention == model.config["num_hidden_layers"] * 4 * model.config["hidden_size"] * (32**2 + 8**2)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_table_the_trace_and_the_page_agree(pestle, tmp_path):
    folder = llama().write(tmp_path / "<script>'&\"")
    trace, html = tmp_path / "trace.json", tmp_path / "page.html"
    table = pestle("profile", folder, *QUICK, "--trace", trace, "--html", html).stdout
    kernels = pestle.json("explain", folder)["ops_after"]

    slices = [each for each in json.loads(trace.read_text())["traceEvents"] if each["ph"] == "X"]
    assert len(slices) == 2 * (1 + kernels)
    for whole, *parts in slices[: 1 + kernels], slices[1 + kernels :]:
        now = whole["ts"]
        for part in parts:
            assert part["ts"] == pytest.approx(now)
            assert part["name"] in table
            now += part["dur"]
        assert now == pytest.approx(whole["ts"] + whole["dur"])

    page = Tags(html.read_text())
    assert "script" not in page.tags
    assert str(folder) in page.text
    assert (page.tags.count("svg"), page.tags.count("rect")) == (3, kernels)
    assert page.tags.count("tr") == table.count(" memory  ") + table.count(" arithmetic  ") + 2


def test_what_cannot_be_profiled(pestle, model, tmp_path):
    assert "--batch-tokens" in pestle.error("profile", model, "-p", 513, status=2)
    assert "context holds 20" in pestle.error("profile", model, "-p", 20, "--context", 20)
    assert "nowhere" in pestle.error("profile", model, "--html", tmp_path / "nowhere" / "page.html")
    assert "nothing" in pestle.error("profile", tmp_path / "nothing", "--html", tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
