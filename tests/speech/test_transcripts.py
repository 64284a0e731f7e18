"""What is written for a recording: transformers' tokens, and nothing where nobody speaks."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from speech.cases import REAL_CASES, RECORDING, SENTENCE, TINY_CASES, checksum
from speech.sounds import RATE, hiss, spoken, syllables, write_sound
from support.raw_safetensors import Tensor
from support.tiny_whisper import CONFIG, IDS, whisper

pytestmark = pytest.mark.release_only


def assert_matches_reference(model, name, case):
    recorded, samples = json.loads(RECORDING.read_text())[name], case.sound()
    assert checksum(samples) == recorded["sound"], "the sound has changed; run scripts/record_transcripts.sh"
    found = model.transcribe(samples, sample_rate=RATE, fallback=False, **case.options)
    # The reference goes on into the last sliver and past it, and keeps segments that have no text.
    latest, end_id = found.seconds - 0.2, recorded["end_id"]
    wanted = [each for each in recorded["segments"] if each["start"] < latest and min(each["ids"]) < end_id]
    assert wanted
    for segment, reference in zip(
        [each for each in found.segments if each.start < latest], wanted, strict=True
    ):
        has_next_start = min(reference["ids"][-2:]) > end_id
        assert segment.ids == (reference["ids"][:-1] if has_next_start else reference["ids"])
        times = (reference["start"], min(reference["end"], found.seconds))
        assert (segment.start, segment.end) == pytest.approx(times, abs=0.0099)
        assert segment.mean_logprob == pytest.approx(reference["mean_logprob"], abs=3e-4)
    return found


@pytest.mark.parametrize("name", TINY_CASES)
def test_random_models_match_the_reference(package, tmp_path, name):
    assert_matches_reference(package.load(TINY_CASES[name].model().write(tmp_path)), name, TINY_CASES[name])


@pytest.mark.real_model
@pytest.mark.parametrize("name", REAL_CASES)
def test_real_models_match_the_reference(package, name):
    found = assert_matches_reference(package.load(REAL_CASES[name].model), name, REAL_CASES[name])
    assert found.language == ("de" if name == "base-translating" else "en")


@pytest.mark.real_model
def test_a_real_model_hears_lossy_files_and_invents_nothing(package, tmp_path):
    model = package.load("openai/whisper-tiny", quant="q8")
    late = np.concatenate([hiss(57, 0.002), spoken(SENTENCE), hiss(70, 0.002)])
    found = model.transcribe(write_sound(tmp_path / "late.mp3", late))
    assert found.text.endswith("because the moon pulls on the sea.")
    assert len(found.segments) == 1 and 56 < found.segments[0].start <= 57
    knocks = hiss(10, 0.5) * (np.arange(10 * RATE) % RATE < RATE // 4)
    assert model.transcribe(knocks, sample_rate=RATE).text == ""


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(5 * RATE),
        hiss(5),
        hiss(5) * np.hanning(5 * RATE),
        np.pad(hiss(3), 2 * RATE),
        0.5 * np.sin(np.arange(5 * RATE) * 0.2),
        np.ones(1),
    ],
    ids=["silence", "hiss", "fading", "sudden", "tone", "one-sample"],
)
def test_steady_sound_has_no_text(package, listener, samples):
    found = package.load(listener).transcribe(samples, sample_rate=RATE)
    assert (found.text, found.language, found.done_seconds) == ("", None, len(samples) / RATE)


def test_faint_speech_and_speech_in_noise_are_kept(package, listener):
    model = package.load(listener)
    for samples in (syllables(2) / 300, syllables(2) + hiss(2, 0.1)):
        assert model.transcribe(samples, sample_rate=RATE).text


def model_with_logits(logits):
    """Whatever it hears and has written."""
    model, width = whisper(max_target_positions=200), CONFIG["d_model"]
    head = np.zeros((CONFIG["vocab_size"], width))
    head[:, 0] = -30
    head[list(logits), 0] = list(logits.values())
    model.tensors |= {
        "model.decoder.layer_norm.weight": Tensor.of(np.zeros(width)),
        "model.decoder.layer_norm.bias": Tensor.of(np.eye(width)[0]),
        "proj_out.weight": Tensor.of(head),
    }
    return model


def test_a_loop_is_decoded_again_by_the_seed(package, tmp_path):
    model = package.load(model_with_logits({ord("z"): 1, IDS["endoftext"]: 0}).write(tmp_path))

    def segment(**options):
        (only,) = model.transcribe(syllables(2), sample_rate=RATE, **options).segments
        return only

    assert segment(fallback=False).text == "z" * 196
    assert segment().temperature > 0 and len(segment().text) < 50
    assert segment(seed=5) == segment(seed=5)
    assert len({segment(seed=seed).text for seed in range(6)}) > 1


def test_text_that_overflows_the_context_takes_more_windows(package, listener):
    model = package.load(listener)
    cut, whole = (model.transcribe(syllables(1.7), sample_rate=RATE, fallback=each) for each in (False, True))
    assert len(cut.segments[0].ids) == CONFIG["max_target_positions"] - 4
    assert whole == model.transcribe(syllables(1.7), sample_rate=RATE, timestamps=True)


def test_unsure_text_is_dropped_if_the_model_hears_no_speech(package, tmp_path):
    letters = dict.fromkeys(range(ord("a"), ord("z") + 1), 0)
    for no_speech, has_text in [(0, True), (6, False)]:
        model = package.load(
            model_with_logits(letters | {IDS["nospeech"]: no_speech}).write(tmp_path / str(no_speech))
        )
        assert bool(model.transcribe(syllables(2), sample_rate=RATE).text) == has_text


def test_a_fine_tuned_model_keeps_its_language(package, tmp_path):
    model = whisper()
    settings = model.files["generation_config.json"]
    # Older checkpoints leave these to the tokenizer.
    for key in ("lang_to_id", "task_to_id", "no_timestamps_token_id", "prev_sot_token_id"):
        del settings[key]
    settings |= {"language": "german", "task": "translate"}
    told = TINY_CASES["told"]
    case = type(told)(None, told.sound, {"prompt": told.options["prompt"]})
    assert assert_matches_reference(package.load(model.write(tmp_path)), "told", case).language == "de"


def test_a_prompt_stays_text(package, listener):
    model = package.load(listener)
    heard = [
        model.transcribe(syllables(2), sample_rate=RATE, prompt=each) for each in ("<|0.00|>", "<|0.02|>")
    ]
    assert heard[0] != heard[1]
    # As tokens, three of these would fit.
    with pytest.warns(package.PestleWarning, match="only the last 23 tokens"):
        model.transcribe(syllables(2), sample_rate=RATE, prompt="<|0.00|><|de|>" * 3)


@pytest.mark.usefixtures("unpaced")
@pytest.mark.parametrize("quant", ["none", "q8"])
def test_the_same_bits_alone_and_in_a_batch(package, listener, quant):
    sounds = [syllables(seconds, seed=seed) for seed, seconds in enumerate([7, 1, 5, 2, 7, 3])]
    alone = package.load(listener, quant=quant, threads=1, draft="none")
    wanted = [alone.transcribe(each, sample_rate=RATE) for each in sounds]
    assert len({each.text for each in wanted}) == len(sounds)
    for options in ({"batch_tokens": 7}, {"kv_memory": 600_000, "draft": "ngram"}):
        model = package.load(listener, quant=quant, threads=2, **options)
        with ThreadPoolExecutor(len(sounds)) as pool:
            assert (
                list(pool.map(lambda each, on=model: on.transcribe(each, sample_rate=RATE), sounds)) == wanted
            )
