"""Against PyTorch, with its own tensors and files."""

import subprocess
import sys

import foveal
import numpy as np
import pytest
from support import ROOT, foveal_command

pytestmark = pytest.mark.wide


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def assert_rows_close(torch, found, q, k, v, **options):
    attend = torch.nn.functional.scaled_dot_product_attention
    q, k, v = (x.detach().double() for x in (q, k, v))
    expected = attend(q, k, v, enable_gqa=True, **options)
    # With the identity for V, the result is the weights.
    weights = attend(
        q, k, torch.eye(k.shape[2]).double().expand(*k.shape[:3], -1), enable_gqa=True, **options
    )
    norm = torch.maximum(expected.norm(dim=3), max(v.shape[3], 32) ** 0.5 * weights.norm(dim=3))
    tolerance = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}[found.dtype]
    assert (
        (found.double() - expected).norm(dim=3) <= tolerance * (2 if q.shape[3] < 32 else 1) * norm
    ).all()


@pytest.mark.parametrize("seed", range(90))
def test_random_cases_agree_with_pytorch(torch, device, seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    dtype = [torch.float16, torch.bfloat16, torch.float32][seed % 3]
    batch, kv_heads, group = (int(n) for n in random.integers(1, [3, 4, 8]))
    q_length = int(random.integers(1, random.choice([4, 150])))
    kv_length = int(random.integers(1, 500))
    head_dim = int(random.choice([64, 64, 128, 128, 80, 256, random.integers(1, 577)]))
    value_dim = head_dim if random.random() < 0.8 else int(random.integers(1, 200))

    def rows(heads, length, channels):
        return torch.randn(batch, length, heads, channels).to(dtype).transpose(1, 2)

    q, k, v = (
        rows(kv_heads * group, q_length, head_dim),
        rows(kv_heads, kv_length, head_dim),
        rows(kv_heads, kv_length, value_dim),
    )
    keep = torch.rand(batch, 1, q_length, kv_length) < 0.6
    keep[..., 0] = True
    bias = torch.randn(kv_heads * group, q_length, kv_length).to(dtype)
    ours, theirs = [
        ({}, {}),
        ({"causal": True, "query_offset": 0}, {"is_causal": True}),
        ({"mask": keep}, {"attn_mask": keep}),
        ({"mask": bias, "scale": 0.05}, {"attn_mask": bias.double(), "scale": 0.05}),
    ][random.integers(4)]
    out = foveal.attention(q.requires_grad_(), k, v, **ours, device=device)
    assert out.dtype == dtype
    assert_rows_close(torch, out, q, k, v, **theirs)


def test_torch_out_lengths_and_merge(torch, device):
    q, k, v = torch.randn(3, 1, 2, 9, 64).bfloat16()
    out = torch.empty(1, 9, 2, 64, dtype=torch.bfloat16).transpose(1, 2)
    same, lse = foveal.attention(
        q, k, v, kv_lengths=torch.tensor([4]), out=out, return_lse=True, device=device
    )
    assert same is out
    merged, _ = foveal.merge([out], [lse], device=device)
    assert_rows_close(torch, merged, q, k[:, :, :4], v[:, :, :4])


def test_the_command_line_reads_and_writes_pytorchs_files(torch, tmp_path):
    from safetensors.torch import load_file, save_file

    q, k, v = (torch.randn(1, 9, 2, 64).bfloat16() for _ in range(3))
    save_file({"q": q, "k": k, "v": v}, tmp_path / "in.safetensors", metadata={"format": "pt"})
    result = foveal_command(
        "run", "in.safetensors", "--layout", "bshd", "-o", "out.safetensors", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    out = load_file(tmp_path / "out.safetensors")["out"]
    assert_rows_close(torch, *(x.transpose(1, 2) for x in (out, q, k, v)))


def test_two_processes_shard_a_cache():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    rendezvous = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    example = [ROOT / "examples" / "sharded_cache.py", "--keys", "20001", "--device", "vulkan"]
    command = [*launcher, *rendezvous, "--local-addr", "127.0.0.1", *example]
    output = subprocess.check_output(command, text=True, timeout=300)
    assert float(output.removeprefix("2 shards differ from one whole cache by ")) < 2e-5
