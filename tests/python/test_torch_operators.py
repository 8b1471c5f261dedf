"""What PyTorch sees of Foveal's calls: its tracers, its compiler and autograd."""

import subprocess
import sys
from functools import partial

import foveal
import numpy as np
import pytest

pytestmark = [
    pytest.mark.wide,
    pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated"),
]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


TABLES = np.cos(np.arange(64 * 16).reshape(64, 16)), np.sin(np.arange(64 * 16).reshape(64, 16))
ROTARY = foveal.Rotary(*TABLES)
LAYOUT = foveal.BlockLayout.local_strided(64, 16, local_blocks=2)
HEADS = {"num_heads": 2, "kv_num_heads": 2}


def hidden(rows):
    return rows.transpose(1, 2).flatten(2)


def attention_with_options(q, k, v):
    options = {"causal": True, "window": 4, "scale": 0.3, "kv_lengths": [5, 3], "blocks": LAYOUT}
    return foveal.attention(q, k, v, sinks=q[0, :, 0, 0], return_lse=True, **options)


def attention_under_a_summarized_mask(q, k, v):
    mask = (q[:, :1] @ k[:, :1].mT) > 0
    return foveal.attention(q, k, v, mask=mask, mask_summary=foveal.summarize_mask(mask))


def packed_attention(q, k, v):
    q, k, v = (rows[0].transpose(0, 1) for rows in (q, k, v))
    return foveal.attention(q, k, v, q_starts=[0, 2, 6], kv_starts=[0, 3, 6], window=(1, 1))


def attention_into_a_view(q, k, v):
    out = q.new_zeros(2, q.shape[2], 2, 32)
    foveal.attention(q, k, v, out=out.transpose(1, 2))
    return out


def append_to_int8(q, k, v):
    codes, scales = k.new_zeros(2, 2, 2, 16, 32).char(), k.new_zeros(2, 2, 2, 16, 1).half()
    keys, values = foveal.Int8(codes[0], scales[0]), foveal.Int8(codes[1], scales[1])
    foveal.append(k, v, keys, values, rotary=ROTARY)
    return foveal.attention(q, keys, values, kv_lengths=[5, 5])


def copy_quantized_rows(q, k, v):
    blocks, numbers = k.new_zeros(2, 2, 16, 18).byte(), k.new_zeros(2, 2, 16, 32).byte()
    caches = foveal.Quantized(blocks, "q4_0"), foveal.Quantized(numbers, "float8_e4m3fn", 0.5)
    foveal.append(k, v, *caches)
    foveal.copy_rows(*caches, [[0, 0, 1, 1]], rows=3)
    return foveal.attention(q, *caches, kv_lengths=[5, 5])


def sparse_attention(q, k, v):
    caches = k.new_zeros(2, 2, 16, 32), k.new_zeros(2, 2, 16, 32)
    layout, total = (LAYOUT.row_offsets, LAYOUT.columns), q.shape[2]
    inputs = hidden(q), hidden(k), hidden(v), *caches, *layout, total, [total, total]
    return foveal.onnx.sparse_attention(*inputs, sparse_block_size=16, **HEADS)


def group_query_attention(q, k, v):
    total = 2 * q.shape[2]
    inputs = hidden(q), hidden(k), hidden(v), v, k, [total - 1, total - 1], total
    return foveal.onnx.group_query_attention(*inputs, **HEADS)


def group_query_attention_in_place(q, k, v):
    inputs = hidden(q)[:, :1], hidden(k)[:, :1], hidden(v)[:, :1], v.clone(), k.clone(), [2, 3], 4
    return foveal.onnx.group_query_attention(*inputs, **HEADS)


# By the function that each is for.
CALLS = {
    "attention": lambda q, k, v: foveal.attention(q, k, v),
    "attention/options": attention_with_options,
    "attention/out": attention_into_a_view,
    "attention/bf16": lambda q, k, v: foveal.attention(q.bfloat16(), k.bfloat16(), v.bfloat16()),
    "attention/packed": packed_attention,
    "summarize_mask": attention_under_a_summarized_mask,
    "merge": lambda q, k, v: foveal.merge([q, k], [v[..., 0], v[..., 1]]),
    "append": append_to_int8,
    "copy_rows": copy_quantized_rows,
    "norm_rotary": lambda q, k, v: foveal.norm_rotary(
        q, norm=foveal.RmsNorm(k[0, 0, 0]), rotary=ROTARY
    ),
    "pool": lambda q, k, v: foveal.pool(q[:, 0], 2),
    "score": lambda q, k, v: foveal.score(q, k[:, 0]),
    "top_k": lambda q, k, v: foveal.top_k(q[0, 0], 3),
    "select": lambda q, k, v: foveal.select(q, k[:, 0], budget=2),
    "onnx.attention": lambda q, k, v: foveal.onnx.attention(
        hidden(q), hidden(k), hidden(v), q_num_heads=2, kv_num_heads=2
    ),
    "onnx.attention/past": lambda q, k, v: foveal.onnx.attention(q, k, v, None, v, k),
    "onnx.multi_head_attention": lambda q, k, v: foveal.onnx.multi_head_attention(
        hidden(q), hidden(k), hidden(v), past_key=v, past_value=k, num_heads=2, unidirectional=1
    ),
    "onnx.sparse_attention": sparse_attention,
    "onnx.group_query_attention": group_query_attention,
    "onnx.group_query_attention/in place": group_query_attention_in_place,
}


def inputs(torch, seed, tokens=6, requires_grad=False):
    generator = torch.Generator().manual_seed(seed)
    options = {"generator": generator, "requires_grad": requires_grad}
    return tuple(torch.randn(2, 2, tokens, 32, **options) for _ in "qkv")


def module_of(torch, function):
    class Module(torch.nn.Module):
        def forward(self, q, k, v):
            return function(q, k, v)

    return Module()


def make_fx(torch, function, example, **options):
    from torch.fx.experimental import proxy_tensor

    return proxy_tensor.make_fx(function, **options)(*example)


def compiled(torch, function, example, **options):
    torch.compiler.reset()
    function = torch.compile(function, **{"fullgraph": True, "backend": "aot_eager", **options})
    function(*example)
    return function


def exported(torch, function, example, **options):
    return torch.export.export(module_of(torch, function), example, **options).module()


TRACERS = {
    "make_fx": make_fx,
    "jit": lambda torch, function, example: torch.jit.trace(function, example, check_trace=False),
    "export": exported,
}
RECORDERS = {**TRACERS, "compile": compiled}


def assert_equal(torch, found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_every_function_has_a_call_here():
    names = [*foveal.__all__, *(f"onnx.{name}" for name in foveal.onnx.__all__)]
    others = {"capture", "devices", "onnx", "__version__"}
    functions = {name for name in names if name.islower()} - others
    assert functions == {name.split("/")[0] for name in CALLS}


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("name", CALLS)
def test_a_graph_gives_the_result_for_new_inputs(torch, name, recorder):
    graph = RECORDERS[recorder](torch, CALLS[name], inputs(torch, 0))
    assert_equal(torch, graph(*inputs(torch, 1)), CALLS[name](*inputs(torch, 1)))


@pytest.mark.parametrize("name", ["attention/out", "pool", "onnx.group_query_attention"])
def test_one_graph_serves_other_lengths(torch, name):
    shapes = [{2: torch.export.Dim.DYNAMIC}] * 3
    program = exported(torch, CALLS[name], inputs(torch, 0), dynamic_shapes=shapes)
    function = compiled(torch, CALLS[name], inputs(torch, 0), dynamic=True)
    longer = inputs(torch, 1, tokens=11)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_equal(torch, [program(*longer), function(*longer)], [CALLS[name](*longer)] * 2)


def test_inductor_keeps_a_write_to_an_input_before_its_read(torch):
    def step(q, k, cache):
        foveal.append(k, None, cache, None)
        return foveal.attention(q, cache, cache)

    function = compiled(torch, step, inputs(torch, 0), backend="inductor")
    q, k, cache = inputs(torch, 1)
    assert_equal(torch, [function(q, k, cache), cache], [foveal.attention(q, k, k), k])


@pytest.mark.parametrize("recorder", ["make_fx", "jit", "compile"])
def test_a_graph_writes_and_reads_tensors_on_a_device(torch, device, recorder):
    caches = [foveal.Tensor.empty((2, 2, 6, 32), np.float32, device) for _ in "kv"]

    def step(q, k, v):
        foveal.append(k, v, *caches)
        return foveal.attention(q, *caches, device=device)

    graph = RECORDERS[recorder](torch, step, inputs(torch, 0))
    expected = foveal.attention(*inputs(torch, 1), device=device)
    assert_equal(torch, graph(*inputs(torch, 1)), expected)


def through_a_cache(q, k, v):
    cache = foveal.KVCache(2, 2, 8, 32)
    cache.append(k, v)
    return cache.attend(q)


def through_a_layer(q, k, v):
    return foveal.QwenSparseLayer(2, 2, 8, 32, index_head_dim=32).step(q, k, v, q, k[:, 0])


def into_an_array(q, k, v):
    foveal.attention(q, k, v, out=np.empty((2, 2, 6, 32), np.float32))
    return q


STATEFUL = {
    "KVCache": through_a_cache,
    "QwenSparseLayer": through_a_layer,
    "Tensor": lambda q, k, v: foveal.attention(q, foveal.Tensor(k), foveal.Tensor(v)),
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("function", [*STATEFUL.values(), into_an_array])
def test_a_tracer_is_refused_what_it_cannot_record(torch, function, tracer):
    with pytest.raises(foveal.UnsupportedError, match="cannot be traced"):
        TRACERS[tracer](torch, function, inputs(torch, 0))


@pytest.mark.parametrize("name", STATEFUL)
def test_the_compiler_breaks_its_graph_at_state(torch, name):
    function = compiled(torch, STATEFUL[name], inputs(torch, 0), fullgraph=False, backend="eager")
    assert_equal(torch, function(*inputs(torch, 1)), STATEFUL[name](*inputs(torch, 1)))
    with pytest.raises(torch._dynamo.exc.Unsupported):
        compiled(torch, STATEFUL[name], inputs(torch, 0))


LOAD = """
import sys, foveal
assert "torch" not in sys.modules
import torch
q, k, v = torch.randn(3, 2, 2, 6, 32)
found = torch.export.load(sys.argv[1]).module()(q, k, v)
assert torch.equal(found, foveal.attention(q, k, v))
"""


def test_foveal_waits_for_torchs_import_and_then_a_saved_program_loads(torch, tmp_path):
    program = torch.export.export(module_of(torch, CALLS["attention"]), inputs(torch, 0))
    torch.export.save(program, tmp_path / "program.pt2")
    subprocess.run([sys.executable, "-c", LOAD, tmp_path / "program.pt2"], check=True, timeout=300)


def first(results):
    return results[0] if isinstance(results, tuple) else results


@pytest.mark.parametrize("name", sorted({*CALLS, *STATEFUL} - {"top_k", "select"}))
def test_a_backward_pass_raises(torch, name):
    q, k, v = inputs(torch, 0)
    weight = torch.ones((), requires_grad=True)
    given = (q, k * weight, v) if name in (*STATEFUL, "append") else (q * weight, k, v)
    loss = weight + first({**CALLS, **STATEFUL}[name](*given)).sum()
    with pytest.raises(NotImplementedError, match="no backward"):
        torch.autograd.grad(loss, weight)


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("name", ["attention", "attention/out"])
def test_a_backward_pass_through_a_graph_raises(torch, name, recorder):
    graph = RECORDERS[recorder](torch, CALLS[name], inputs(torch, 0, requires_grad=True))
    q, k, v = inputs(torch, 1, requires_grad=True)
    loss = q.sum() + graph(q, k, v).sum()
    with pytest.raises((NotImplementedError, RuntimeError), match="no backward"):
        loss.backward()


def test_gradients_that_need_no_attention_are_right(torch):
    q, k, v = inputs(torch, 0)
    weight = torch.ones((), requires_grad=True)
    out = foveal.attention(q, k, v)
    (weight * out).sum().backward()
    torch.testing.assert_close(weight.grad, out.sum())
    with torch.no_grad():
        assert not foveal.attention(q * weight, k.requires_grad_(), v).requires_grad


def test_other_derivatives_and_vmap_are_refused(torch):
    q, k, v = inputs(torch, 0)
    attend = partial(foveal.attention, k=k, v=v)
    with pytest.raises(NotImplementedError, match="no backward"):
        torch.func.grad(lambda q: attend(q).sum())(q)
    forward_ad = torch.autograd.forward_ad
    with pytest.raises(NotImplementedError, match="no backward"), forward_ad.dual_level():
        attend(forward_ad.make_dual(q, k))
    with pytest.raises(foveal.UnsupportedError, match="vmap"):
        torch.vmap(attend)(q[None])


def attend_over_a_cache(x, target):
    cache = foveal.KVCache(2, 2, 8, 32)
    cache.append(x, x)
    cache.attend(x, out=target)


WRITERS = {
    "attention": lambda x, target: foveal.attention(x, x, x, out=target),
    "append": lambda x, target: foveal.append(x, None, target, None),
    "norm_rotary": lambda x, target: foveal.norm_rotary(x, rotary=ROTARY, out=target),
    "pool": lambda x, target: foveal.pool(x[:, 0], 1, out=target[:, 0]),
    "KVCache": attend_over_a_cache,
    "QwenSparseLayer": lambda x, target: foveal.QwenSparseLayer(
        2, 2, 8, 32, index_head_dim=32
    ).step(x, x, x, x, x[:, 0], out=target),
    "onnx": lambda x, target: foveal.onnx.group_query_attention(
        hidden(x), hidden(x), hidden(x), target, x.clone(), [5, 5], 6, **HEADS
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_autograd_notices_a_write(torch, name):
    x, saved, _ = inputs(torch, 0)
    weight = torch.ones_like(x, requires_grad=True)
    loss = (weight * saved).sum()
    WRITERS[name](x, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="leaf that requires grad"):
        WRITERS[name](x, weight)
    assert (weight == 1).all()


def test_a_subclass_is_read_only_if_it_means_its_memory(torch):
    from torch.nn.attention.bias import causal_lower_right, causal_upper_left

    class Plain(torch.Tensor):
        pass

    class Doubled(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return super().__torch_function__(function, types, args, kwargs or {})

    q, k, v = inputs(torch, 0)
    for bias in (causal_upper_left(6, 6), causal_lower_right(6, 6)):
        with pytest.raises(ValueError, match=r"mask .*CausalBias.*causal=True"):
            foveal.attention(q, k, v, mask=bias)
    with pytest.raises(ValueError, match=r"mask .*CausalBias"):
        make_fx(torch, lambda q: foveal.attention(q, k, v, mask=bias), [q])
    for odd in (k.as_subclass(Doubled), k.to_sparse(), torch.nested.as_nested_tensor(list(k))):
        with pytest.raises(ValueError, match="k cannot be read"):
            foveal.attention(q, odd, v)
    found = foveal.attention(q, k.as_subclass(Plain), torch.nn.Parameter(v, requires_grad=False))
    assert_equal(torch, found, foveal.attention(q, k, v))
