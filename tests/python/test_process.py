"""Ctrl-C, exit and fork. The work here never ends by itself, so a script that ends has stopped it."""

from pathlib import Path

import pytest

from formats.mock_hub import MockHub

pytestmark = pytest.mark.release_only

ROOT = Path(__file__).resolve().parents[2]
ENDLESS_CALLS = {
    "generate": ("ENDLESS", "model.generate('\\n')"),
    "batch": ("ENDLESS", "model.generate(['\\n'] * 3)"),
    "prompt": ("ENDLESS", "next(model.generate('a ' * 400_000, stream=True))"),
    "score": ("ENDLESS", "model.score('a ' * 400_000)"),
    "embed": ("EMBEDDER", "model.embed(['the sea ' * 150] * 50_000)"),
}


def output_of(process):
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (0, "")
    return stdout


@pytest.mark.parametrize("name", ENDLESS_CALLS)
def test_ctrl_c_stops_the_work_while_other_threads_run(start_script, name):
    folder, call = ENDLESS_CALLS[name]
    script = f"""
        model = pestle.load({folder}, threads=1)
        def interrupt():
            main = threading.main_thread().ident
            while not sys._current_frames()[main].f_code.co_name in ("result_of", "_receive"):
                time.sleep(0.01)
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(model.score("la").tokens if model.info.kind == "decoder" else len(model.embed(["a", "b"])))
    """
    assert output_of(start_script(script)) == "2\n"


def test_ctrl_c_stops_a_download_and_the_next_load_resumes_it(start_script, folders, tmp_path):
    hub = MockHub()
    try:
        files = {path.name: path.read_bytes() for path in folders["decoder"].iterdir()}
        hub.publish("owner/model", files)
        script = """
            def interrupt(progress):
                if progress.task == "model.safetensors" and progress.done_bytes == 1000:
                    os.kill(os.getpid(), signal.SIGINT)
            try:
                pestle.load("owner/model", progress=interrupt)
            except KeyboardInterrupt:
                print("interrupted")
            reports = []
            print(pestle.load("owner/model", progress=reports.append).info.family)
            print([each.done_bytes for each in reports if each.task == "model.safetensors"][-1])
        """
        commit = hub.refs["owner/model", "main"]
        hub.fault(
            "GET", f"/content/owner/model/resolve/{commit}/model.safe", 1, cut_after=1000, hold=hub.release
        )
        env = {"HF_HOME": tmp_path, "HF_HUB_CACHE": None, "HF_ENDPOINT": hub.url, "no_proxy": "*"}
        size = len(files["model.safetensors"])
        assert output_of(start_script(script, env)) == f"interrupted\nllama\n{size}\n"
        assert hub.downloads("model.safetensors")[-1].headers["range"] == "bytes=1000-"
    finally:
        hub.close()


def test_python_exits_cleanly_with_work_going_on(start_script):
    script = """
        import atexit
        model = pestle.load(ENDLESS, threads=2)
        atexit.register(lambda: print(model.generate("\\n", max_tokens=2).text))
        def tokenize():
            while True:
                model.tokenizer.encode("the tide " * 1000)
        def load():
            while True:
                pestle.load(DECODER)
        stream = model.generate("\\n", stream=True)
        for work in (tokenize, load, lambda: model.generate("\\n"), lambda: list(stream)):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
    """
    assert output_of(start_script(script)) == "la\n"


FORK = """
        def in_child(work):
            if (child := os.fork()) == 0:
                try:
                    print(work())
                except pestle.Error as error:
                    print(error)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_uses_the_parents_models(start_script):
    script = """
        model, embedder = pestle.load(ENDLESS, threads=2), pestle.load(EMBEDDER, threads=2)
        def use_both():
            return embedder.embed("tide").tolist(), model.generate("\\n", max_tokens=2).text
        for _ in range(5):
            expected = use_both()
            in_child(lambda: use_both() == expected)
    """
    assert output_of(start_script(FORK + script)) == "True\n" * 5


def test_a_prefix_cache_is_written_by_a_forked_child_and_at_exit(start_script, tmp_path):
    script = f"""
        model = pestle.load(ENDLESS, threads=1, prefix_cache={str(tmp_path)!r}, prefix_cache_size=2**30)
        def write(letter):
            return len(model.generate(letter * 270, max_tokens=1).prompt_ids) // 64
        write("b")
        in_child(lambda: write("c"))
        print(write("d"))
    """
    assert output_of(start_script(FORK + script)) == "4\n4\n"
    assert len(list(tmp_path.glob("*/*.kv"))) == 12


def test_a_child_forked_during_a_reply_gets_errors_and_can_load_again(start_script):
    script = """
        model = pestle.load(ENDLESS, threads=2)
        stream = model.generate("\\n", stream=True)
        next(stream)
        in_child(lambda: list(stream))
        in_child(lambda: model.generate("\\n"))
        in_child(lambda: pestle.load(ENDLESS, threads=2).generate("\\n", max_tokens=2).text)
        print(next(stream))
    """
    streaming, generating, *rest = output_of(start_script(FORK + script)).splitlines()
    assert "before a fork" in streaming
    assert "load it again in the child" in generating
    assert rest == ["la", "a"]


def test_the_example(start_script, pestle, folders):
    script = f"""
        import runpy
        sys.argv[1:] = [ENDLESS, "Hello"]
        runpy.run_path({str(ROOT / "examples/chat.py")!r})
        assert "torch" not in sys.modules
    """
    assert output_of(start_script(script)) == pestle("run", folders["endless"], "Hello", "-n", 64).stdout
