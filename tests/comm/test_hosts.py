"""Two hosts, as network namespaces with names of their own, and only TCP between them."""

import os
import subprocess
import time
from dataclasses import dataclass

import numpy as np
import pytest

from comm.launching import mpirun
from models.cases import TEXT

pytestmark = pytest.mark.release_only

ADDRESSES = ["10.77.0.1", "10.77.0.2"]


def ip(words):
    return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout


@dataclass
class Hosts:
    names: list[str]
    agent: str

    def launcher(self, ranks):
        slots = f"{ADDRESSES[0]}:{ranks // 2},{ADDRESSES[1]}:{ranks - ranks // 2}"
        transport = ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca", "plm_rsh_agent", self.agent]
        return ["ip", "netns", "exec", self.names[0], *mpirun(ranks, "--host", slots, *transport)]

    def received_bytes(self):
        return int(ip(f"netns exec {self.names[0]} cat /sys/class/net/wire/statistics/rx_bytes"))


@pytest.fixture
def hosts(tmp_path):
    names = [f"pestle-{os.getpid()}-{index}" for index in range(2)]
    if subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode != 0:
        pytest.skip("making network namespaces takes root")
    try:
        ip(f"netns add {names[1]}")
        ip(f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        # It stands in for ssh: the host comes first, and then a command for its shell.
        agent = tmp_path / "agent"
        agent.write_text(
            f'#!/bin/sh\nshift\nexec ip netns exec {names[1]} unshare --uts sh -c "hostname second; $*"\n'
        )
        agent.chmod(0o755)
        yield Hosts(names, str(agent))
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.mark.parametrize(("case", "ranks"), [("gpt2-odd-sizes", 2), ("gemma3-text", 3), ("qwen3-moe", 4)])
def test_results_are_those_of_one_host(score, score_split, tiny_case, hosts, case, ranks):
    model, apart = tiny_case(case), {"prefix": hosts.launcher(ranks)}
    whole = score(model, text=TEXT[:300])
    score_split(model, ranks, "pipeline", **apart).assert_same_bits(whole)
    split = score_split(model, ranks, "tensor", **apart)
    np.testing.assert_allclose(split.log_probabilities, whole.log_probabilities, 0, 1e-3)
    split.assert_same_bits(score_split(model, ranks, "tensor"))
    assert hosts.received_bytes() > split.logits.nbytes / 2


@pytest.mark.alone
def test_a_cut_cable_ends_the_job(serve, tiny_case, hosts):
    server = serve(tiny_case("llama"), "--parallel", "pipeline", prefix=hosts.launcher(2))
    start = time.monotonic()
    ip(f"-n {hosts.names[1]} link set wire down")
    server.wait_for_log("rank 1 on second has not answered")
    assert time.monotonic() - start < 10
    # The launcher itself goes on waiting for its other half.
    ip(f"-n {hosts.names[1]} link set wire up")
    assert server.wait_for_exit() != 0
