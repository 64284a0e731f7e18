import re

import pytest

from models.cases import GEMMA4_SMALL, ONE_OF_EACH, TINY_CASES
from support.tiny_encoders import bert
from support.tiny_gemma4 import gemma4_text
from support.tiny_models import llama


def test_the_counts_are_those_of_the_model(pestle, tmp_path):
    layers = 3
    folder = llama(num_hidden_layers=layers).write(tmp_path)
    report = pestle.json("explain", folder)
    assert report["rules"]["gate-into-linear"] == layers
    assert report["rules"]["residual-into-linear"] == 2 * layers
    assert report["arena_bytes"] == pestle.json("inspect", folder)["arena_bytes"]

    text = pestle("explain", folder).stdout
    written, _, fused, _ = (
        [int(count) for count in re.findall(r"^ +(\d+)  ", part, re.MULTILINE)] for part in text.split("\n\n")
    )
    assert (sum(written), sum(fused)) == (report["ops_before"], report["ops_after"])
    assert report["ops_after"] < report["ops_before"] / 2
    assert re.search(
        rf"^ +{layers}  tokens x \d+ +linear self_attn.q_proj\+k_proj\+v_proj$", text, re.MULTILINE
    )


def test_the_full_listing_places_no_two_live_values_together(pestle, model):
    text = pestle("explain", model, "--full").stdout
    assert "for i0 < rows:" in text
    assert "= token_ids() : tokens x 1" in text
    places = [
        tuple(map(int, row)) for row in re.findall(r"^ +(\d+) +(\d+) +(\d+) +(\d+)  ", text, re.MULTILINE)
    ]
    report = pestle.json("explain", model)
    assert len(places) == report["ops_after"]
    assert sum(size for *_, size in places) == report["unplanned_bytes"]
    most = 0
    for now in range(len(places)):
        live = sorted((offset, size) for first, last, offset, size in places if first <= now <= last)
        ends = [0, *(offset + size for offset, size in live)]
        assert all(end <= offset for end, (offset, _) in zip(ends, live, strict=False))
        most = max(most, sum(size for _, size in live))
    assert most == report["live_bytes"]


def test_layers_that_share_a_cache_add_nothing_to_it_and_run_only_for_outputs(pestle, tiny_case, tmp_path):
    model = tiny_case("gemma4-text")
    unshared = gemma4_text(**GEMMA4_SMALL | {"num_hidden_layers": 4, "num_kv_shared_layers": 0}).write(
        tmp_path
    )
    shared, own = (pestle.json("inspect", each)["kv_bytes_per_token"] for each in (model, unshared))
    assert shared <= 0.7 * own
    fused = pestle("explain", model).stdout.split("\n\n")[2]
    assert sum(map(int, re.findall(r"(\d+)  outputs x \d+ +attend_again", fused))) == 2


@pytest.mark.parametrize("family", [*ONE_OF_EACH, "bert"])
def test_the_arena_is_within_a_tenth_of_the_largest_live_set(pestle, tmp_path, family):
    folder = (bert() if family == "bert" else TINY_CASES[family].build()).write(tmp_path)
    report = pestle.json("explain", folder, "--quant", "q8")
    assert report["live_bytes"] <= report["arena_bytes"] <= 1.1 * report["live_bytes"]
