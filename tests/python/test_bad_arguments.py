"""Each case is a call as a user would type it, the exception, and what its message must say."""

import copy
import pickle

import numpy as np
import pytest

pytestmark = pytest.mark.release_only

WRONG_TYPES = [
    ("pestle.load(None)", "model must be a str or a path, not NoneType"),
    ("pestle.load(folder, quant=8)", "quant must be a str"),
    ("pestle.load(folder, threads=1.5)", "threads must be an int"),
    ("pestle.load(folder, qaunt='q8')", "no option 'qaunt'"),
    ("pestle.load(folder, progress='yes')", "progress must be"),
    ("pestle.Model('gpt2')", "pestle.load"),
    ("pestle.Tokenizer('gpt2')", "pestle.load_tokenizer"),
    ("pickle.dumps(decoder)", "pickle"),
    ("decoder.generate(None)", "prompt must be a str or a list"),
    ("decoder.generate(b'tide')", "not bytes"),
    ("decoder.generate({'a', 'b'})", "not set"),
    ("decoder.generate(['a', 7])", r"prompt\[1\] must be a str or a list of token ids"),
    ("decoder.generate(np.zeros((2, 3)))", r"prompt\[0\]\[0\] must be an int, not float64"),
    ("decoder.generate(np.array(5))", "0-d"),
    ("decoder.generate('a', max_tokens='8')", "max_tokens must be an int"),
    ("decoder.generate('a', max_tokens=True)", "not bool"),
    ("decoder.generate('a', max_new_tokens=8)", "no option 'max_new_tokens'; it has max_tokens"),
    ("decoder.generate('a', temperature='hot')", "temperature must be a number"),
    ("decoder.generate('a', stream=1)", "stream must be True or False"),
    ("decoder.generate('a', stop=[None])", r"stop\[0\] must be a str"),
    ("decoder.generate('a', logit_bias={'a': 1})", "a key of logit_bias"),
    ("decoder.generate('a', json_schema={'const': object()})", "json_schema must hold only what JSON can"),
    ("decoder.chat('Hello')", "messages must be a list of dicts"),
    ("decoder.chat(hello[0])", "not dict"),
    ("decoder.chat(['Hello'])", r"messages\[0\] must be a dict"),
    ("decoder.chat(hello, tools=[{'name': 'f'}])", r"tools\[0\]\['function'\]"),
    ("decoder.tokenizer.encode(['a'])", "text must be a str"),
    ("decoder.tokenizer.decode([[1]])", r"ids\[0\] must be an int"),
    ("embedder.embed(None)", "texts must be a list of str"),
    ("embedder.embed([['a']])", r"texts\[0\] must be a str"),
    ("reranker.rerank(['a'], ['b'])", "query must be a str"),
    ("reranker.rerank('a', 'b')", "documents must be a list of str"),
]
WRONG_VALUES = [
    ("pestle.load(folder, quant='q3')", "q3"),
    ("pestle.load('/no/such/model', quant='q3')", "q3"),
    ("pestle.load(folder, threads=0)", "threads must be from 1"),
    ("pestle.load(folder, threads=10**6)", "threads must be from 1"),
    ("pestle.load(f'{folder}\\0')", "NUL"),
    ("pestle.load('\\ud800')", "no file name"),
    ("decoder.generate('a\\ud800')", "prompt has a lone surrogate at index 1"),
    ("decoder.generate([[-1]])", "from 0"),
    ("decoder.generate([[10**5]])", "vocabulary"),
    ("decoder.generate(['a'], stream=True)", "only one prompt"),
    ("decoder.generate('a', max_tokens=-1)", "max_tokens"),
    ("decoder.generate('a', max_tokens=2**40)", "max_tokens"),
    ("decoder.generate('a', seed=2**64)", "seed"),
    ("decoder.generate('a', temperature=float('nan'))", "temperature"),
    ("decoder.generate('a', temperature=1e300)", "temperature"),
    ("decoder.generate('a', temperature=10**400)", "temperature"),
    ("decoder.generate('a', top_p=2, stream=True)", "top-p"),
    ("decoder.generate('a', stop='')", "stop string"),
    ("list(decoder.generate('a', stop='', stream=True))", "stop string"),
    ("decoder.generate('a', json_schema='{')", "JSON schema"),
    ("decoder.generate('a' * 2000)", "2000 tokens"),
    ("decoder.generate('a' * 2000, stream=True)", "1024"),
    ("decoder.chat([])", "at least one"),
    ("decoder.chat([{'content': 'a'}])", "role"),
    ("decoder.chat([{'role': 'user', 'content': 7}])", "content"),
    ("decoder.chat([{'role': 'user', 'content': '\\udc80'}])", "surrogate"),
    ("decoder.chat(hello, chat_template_kwargs=circular)", "Circular"),
    ("decoder.chat(hello, tool_choice='required')", "no tools"),
    ("decoder.embed(['a'])", "cannot embed texts; it can generate text"),
    ("embedder.generate('a')", "cannot generate text; it can embed texts"),
    ("embedder.tokenizer.chat_prompt(hello)", "no chat template; use generate"),
    ("embedder.chat(hello)", "cannot generate"),
    ("embedder.rerank('a', ['b'])", "cannot rerank"),
    ("embedder.embed(['a', '\\udfff'])", r"texts\[1\] has a lone surrogate"),
    ("embedder.embed('a', dimensions=65)", "65"),
    ("reranker.embed('a')", "it can rerank documents"),
]


@pytest.fixture(scope="module")
def names(package, folders):
    circular = {}
    circular["self"] = circular
    return {kind: package.load(folders[kind]) for kind in ("decoder", "embedder", "reranker")} | {
        "pestle": package,
        "np": np,
        "pickle": pickle,
        "folder": folders["decoder"],
        "hello": [{"role": "user", "content": "Hello"}],
        "circular": circular,
    }


@pytest.mark.parametrize(("call", "message"), WRONG_TYPES)
def test_a_wrong_type(names, call, message):
    with pytest.raises(TypeError, match=message):
        eval(call, names)


@pytest.mark.parametrize(("call", "message"), WRONG_VALUES)
def test_a_wrong_value(names, package, call, message):
    with pytest.raises(ValueError, match=message) as raised:
        eval(call, names)
    assert isinstance(raised.value, package.InvalidArgumentError)


def test_a_failure_names_a_file_that_is_not_utf_8(package, tmp_path):
    with pytest.raises(package.Error, match="caf\ufffd") as raised:
        package.load(tmp_path / "caf\udce9")
    assert type(copy.copy(raised.value)) is package.Error


@pytest.mark.filterwarnings("ignore:nanobind")
def test_an_extension_object_that_was_never_initialised(package):
    hollow = package._core.Model.__new__(package._core.Model)
    with pytest.raises(TypeError):
        package.Model(hollow)
