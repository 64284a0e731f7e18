from pathlib import Path

import pytest

from support.tiny_encoders import bert
from support.tiny_models import llama

QUICK = ("--seconds", 0.5, "--threads", 2)


@pytest.fixture
def own_cache(tmp_path):
    return {"PESTLE_CACHE": tmp_path / "cache"}


def logits_of(pestle, model, tmp_path, env):
    (tmp_path / "text").write_text("The tide is out. " * 20)
    run = pestle(
        "score", model, "--file", tmp_path / "text", "--logits", tmp_path / "logits", "--threads", 2, env=env
    )
    return (tmp_path / "logits").read_bytes(), run.stderr


@pytest.mark.parametrize("build", [llama, bert])
def test_only_what_was_faster_is_remembered(pestle, tmp_path, own_cache, build):
    result = pestle.json("tune", build().write(tmp_path / "model"), *QUICK, "--quant", "q8", env=own_cache)
    assert [step["tokens"] for step in result["steps"]][:3] == [1, 4, 16]
    kept = [step for step in result["steps"] if step["kept"]]
    assert all(step["speedup"] > 1 for step in kept)
    faster = sum(product["speedup"] > 1 for step in kept for product in step["products"])
    assert len(Path(result["file"]).read_text().splitlines()) == 2 + faster
    for product in (product for step in result["steps"] for product in step["products"]):
        assert product["trials"] <= max(7, product["variants"] // 5)
    assert result["file"] in [
        entry["file"] for entry in pestle.json("cache", "clear", env=own_cache)["entries"]
    ]
    assert not Path(result["file"]).exists()


def test_a_damaged_file_is_ignored_with_a_warning_and_then_replaced(pestle, model, tmp_path, own_cache):
    untuned, _ = logits_of(pestle, model, tmp_path, own_cache)
    file = Path(pestle.json("tune", model, *QUICK, env=own_cache)["file"])
    file.write_bytes(b"pestle tuning 1\n\xff 0")
    logits, messages = logits_of(pestle, model, tmp_path, own_cache)
    assert logits == untuned
    assert f"{file}: damaged" in messages
    run = pestle("tune", model, *QUICK, env=own_cache)
    assert "Steps of 1 token: " in run.stdout
    assert "tuning: " in run.stderr
    logits, messages = logits_of(pestle, model, tmp_path, own_cache)
    assert logits == untuned
    assert "damaged" not in messages


@pytest.mark.release_only
def test_searches_are_compared_and_nothing_is_kept(pestle, model, own_cache):
    products = pestle.json("tune", model, "--compare", "--batch-tokens", 16, env=own_cache)["products"]
    assert {product["rows"] for product in products} == {16}
    assert all(
        product["trials"] == product["variants"] // 5 and product["guided"] > 0 for product in products
    )
    assert not (own_cache["PESTLE_CACHE"] / "tuning").exists()


def test_what_cannot_be_tuned(pestle, model, tmp_path):
    assert "--seconds" in pestle.error("tune", model, "--seconds", 0, status=2)
    (tmp_path / "file").touch()
    assert "cannot create" in pestle.error("tune", model, env={"PESTLE_CACHE": tmp_path / "file"})


@pytest.mark.parametrize("left_out", ["fusion", "planning", "fusion,planning,tuning"])
def test_leaving_out_a_pass_changes_the_plan_and_no_bit(pestle, model, tmp_path, own_cache, left_out):
    without = own_cache | {"PESTLE_WITHOUT": left_out}
    assert logits_of(pestle, model, tmp_path, without)[0] == logits_of(pestle, model, tmp_path, own_cache)[0]
    plain, usual = pestle.json("explain", model, env=without), pestle.json("explain", model)
    assert (plain["ops_after"] > usual["ops_after"]) == ("fusion" in left_out)
    assert (plain["arena_bytes"] == plain["unplanned_bytes"]) == ("planning" in left_out)


def test_what_cannot_be_left_out(pestle, model):
    assert '"jit"' in pestle.error("explain", model, env={"PESTLE_WITHOUT": "jit"}, status=2)
    assert "unquantized" in pestle.error(
        "explain", model, "--quant", "q4", env={"PESTLE_WITHOUT": "fusion"}, status=2
    )
