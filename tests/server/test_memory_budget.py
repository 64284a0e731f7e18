"""The models of one server share one budget for keys and values."""

import re

import pytest

from support.tiny_models import llama

PAGE_BYTES = 64 * 512
UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
THREE_NAMES = [word for name in "abc" for word in ("--served-model-name", name)]


@pytest.fixture(scope="module")
def roomy_model(tmp_path_factory):
    """Its context is so long that memory is what limits its pages."""
    return llama(max_position_embeddings=1 << 24).write(tmp_path_factory.mktemp("roomy"))


def planned_bytes(server):
    return server.metric("pestle_kv_pages") * PAGE_BYTES


def stated_bytes(server):
    amount, unit = re.search(r"the KV cache may grow to (\S+) (\w+) in all", server.log()).groups()
    return float(amount) * UNITS[unit]


def test_three_models_plan_on_as_much_memory_as_one(serve, roomy_model):
    one = serve(roomy_model, "--threads", 1)
    three = serve(*[roomy_model] * 3, *THREE_NAMES, "--threads", 1)
    # The free memory changes from moment to moment.
    assert 0.6 < planned_bytes(three) / planned_bytes(one) < 1.6
    for server in (one, three):
        assert stated_bytes(server) == pytest.approx(planned_bytes(server), rel=0.06)


def test_a_budget_that_only_its_parts_would_fit_is_not_used(serve, pestle, roomy_model):
    warning = pestle("run", roomy_model, "x", "-n", 1, "--kv-memory", "4000T").stderr
    amount, unit = re.search(r"more than the (\S+) (\w+) that", warning).groups()
    room = int(float(amount) * UNITS[unit])
    server = serve(*[roomy_model] * 3, *THREE_NAMES, "--kv-memory", 2 * room, "--threads", 1)
    assert planned_bytes(server) < room
    assert "--kv-memory is not used" in server.log()
