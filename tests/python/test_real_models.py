"""Pretrained models, which are downloaded, on Foveal and on transformers' own attention."""

import importlib.util
import re
import subprocess
import sys
import wave

import foveal
import numpy as np
import pytest
from support import ROOT

pytestmark = [pytest.mark.wide, pytest.mark.filterwarnings("error:K or V was copied")]
if importlib.util.find_spec("transformers"):
    import torch
    import transformers

PROMPTS = [
    "The three primary colours of light are",
    "Once upon",
    "In 1969, a person first walked on the",
]
NEW_TOKENS = 12


def load(auto, *names):
    for name in names:
        try:
            return auto.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
        except OSError as error:
            reason = str(error)
    pytest.skip(f"cannot download {' or '.join(names)}: {reason}")


def on_foveal(model, device):
    foveal.transformers.register(device)
    model.set_attn_implementation("foveal")
    assert model.config._attn_implementation == "foveal"
    return model


@pytest.fixture(scope="module")
def language():
    names = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
    model = load(transformers.AutoModelForCausalLM, *names)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.name_or_path, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert not inputs["attention_mask"].all()
    return model, inputs, model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)


def check_tokens(language, device, count):
    model, inputs, expected = language
    on_foveal(model, device)
    cache = foveal.transformers.Cache()
    tokens = model.generate(**inputs, past_key_values=cache, do_sample=False, max_new_tokens=count)
    assert torch.equal(tokens, expected[:, : inputs["input_ids"].shape[1] + count])


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_greedy_tokens_of_a_left_padded_batch(language, name):
    check_tokens(language, foveal.Device(name, validate=True), NEW_TOKENS)


def test_a_short_run_on_webgpu(language):
    check_tokens(language, "webgpu", 3)


@pytest.fixture(scope="module")
def speech():
    model = load(transformers.AutoModelForSpeechSeq2Seq, "openai/whisper-tiny")
    processor = transformers.AutoProcessor.from_pretrained(model.name_or_path)
    with wave.open(str(ROOT / "samples" / "speech.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32768
    inputs = processor(samples, sampling_rate=16000, return_tensors="pt")

    def transcribe(**options):
        tokens = model.generate(**inputs, language="en", max_new_tokens=30, **options)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return model, transcribe, transcribe()


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_whispers_transcript(speech, name):
    model, transcribe, expected = speech
    assert "by the people, for the people" in expected.lower()
    on_foveal(model, name)
    cache = transformers.EncoderDecoderCache(
        foveal.transformers.Cache(), foveal.transformers.Cache()
    )
    assert transcribe(past_key_values=cache) == expected
    assert cache.cross_attention_cache.layers[0].keys.shape == (1, 6, 1500, 64)


def test_the_generate_example_answers(language):
    command = [sys.executable, ROOT / "examples" / "generate.py", "What is the capital of France?"]
    ran = subprocess.run([*command, "--max-new-tokens", "10"], capture_output=True, text=True)
    assert re.search(r"\d+ tokens in .* with attention on", ran.stderr), ran.stderr
    # GPT-2 was not taught to answer.
    assert re.search("Paris" if "Instruct" in language[0].name_or_path else r"\w", ran.stdout)
