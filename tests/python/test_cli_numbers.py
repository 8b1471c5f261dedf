"""Numbers as people type them, in every option that takes one."""

import json
import random
import re

import numpy as np
import pytest
from support import assert_attention, foveal_command, random_qkv

NO_NUMBERS = ["", " ", "abc", "nan", "inf", "0x10", "1_000", "1'000", "1 000", "4k", "1e999", "−1"]  # noqa: RUF001
BAD = {
    "INT": [*NO_NUMBERS, "1,024", "1.024", "16,0", "1e1", "true", "-1000000000", str(2**64 + 16)],
    "FLOAT": [*NO_NUMBERS, "0,125", "1,000.5", "1.2.3", "1/8", "1e39", "1e-60", "-", "0.5f"],
}


def numeric_options(command):
    text = foveal_command(command, "--help").stdout
    return re.findall(r"(--[\w-]+) U?(INT|FLOAT)", text)


def refusal(command, flag, text):
    others = ["-o", "out.npy"] if command == "run" else []
    if flag in ("--local-blocks", "--stride", "--layouts"):
        others += ["--block-size", 16]
    refused = foveal_command(command, "--device", "none", *others, flag, text)
    assert refused.returncode == 2
    return refused.stderr


@pytest.mark.parametrize("command", ["devices", "run", "plan", "check", "bench", "tune"])
def test_every_option_refuses_what_is_no_plain_number(command):
    options = numeric_options(command)
    assert len(options) >= 3
    shared = set() if command == "devices" else set(numeric_options("devices"))
    for flag, kind in set(options) - shared:
        is_list = command == "tune" and flag in ("--head-dim", "--group")
        for text in set(BAD[kind]) - ({"16,0"} if is_list else set()):
            assert refusal(command, flag, text).startswith(f'{flag}: "{text}" ')


def test_whole_numbers_are_decimal():
    generator = random.Random(1)
    for _ in range(20):
        batch = generator.randint(1, 300)
        typed = generator.choice(["{:04}", "+{}", " {} ", "{}\r", "+0{}"]).format(batch)
        shape = ("--q-heads", 1, "--kv-heads", 1, "--kv-length", 1, "--batch", typed)
        plan = foveal_command("plan", "--profile", "nvidia", "--json", *shape)
        assert json.loads(plan.stdout)["steps"][0]["workgroups"] == batch


@pytest.mark.parametrize("scale", ["0.125", ".125", "+1.25E-1", "125e-3", " 00.1250\r"])
def test_run_reads_its_numbers_as_they_are_meant(tmp_path, scale):
    q, k, v = random_qkv(head_dim=16)
    for name, array in zip("qkv", (q, k, v), strict=True):
        np.save(tmp_path / name, array)
    inputs = ("--q", "q.npy", "--k", "k.npy", "--v", "v.npy", "--device", "cpu", "-o", "out.npy")
    numbers = ("--scale", scale, "--window", "010", "--query-offset", "020")
    assert foveal_command("run", *inputs, "--causal", *numbers, cwd=tmp_path).returncode == 0
    options = {"scale": 0.125, "window": 10, "query_offset": 20}
    assert_attention(np.load(tmp_path / "out.npy"), q, k, v, causal=True, **options)


def test_a_share_is_decimal():
    def cases(share):
        arguments = ("--device", "cpu", "--filter", "option/", "--json", "--share", share)
        results = json.loads(foveal_command("check", *arguments).stdout)["results"]
        return [(result["case"], result["kernel"]) for result in results]

    assert cases("01/010") == cases("1/10") != cases("1/8")


@pytest.mark.parametrize(
    ("command", "flag", "text"),
    [
        *(("check", "--share", text) for text in ["", "2", "1/", "/2", "1/2/3", "-1/2", "1,0/20"]),
        ("check", "--seed", "-1"),
        ("devices", "--cpu-threads", str(2**32 + 1)),
        ("plan", "--block-size", "020"),
        ("run", "--block-size", "0"),
        ("tune", "--head-dim", "64,,128"),
        ("tune", "--head-dim", "64;128"),
        ("tune", "--group", ","),
    ],
)
def test_a_refusal_names_the_option_and_the_value(command, flag, text):
    message = refusal(command, flag, text)
    assert message.startswith(f"{flag}: ")
    assert f'"{text}"' in message
