"""The execution provider, through ONNX Runtime's Python, against its CPU provider."""

import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import foveal
import ml_dtypes
import numpy as np
import pytest
from foveal.onnxruntime import ortvalue_for, register
from onnx_support import grouped_step, sparse_step
from support import ROOT
from test_onnx_oracles import asks_for_doubles, asks_for_scores, assert_as_onnx_requires, node_tests

pytestmark = pytest.mark.wide

sys.path.insert(0, str(ROOT))
from bench.decoder_model import OPERATORS, Decoder  # noqa: E402
from bench.generation import BoundRun, PlainRun, random_past, random_steps  # noqa: E402
from bench.peers import onnx_model  # noqa: E402
from bench.whole_models import worst_error  # noqa: E402
from bench.workload import LocalStrided  # noqa: E402

FOVEAL, CPU = "FovealExecutionProvider", "CPUExecutionProvider"
# One dtype and one head size on the GPUs, as lavapipe compiles slowly.
GROUPED = Decoder(
    "GroupQueryAttention",
    "float32",
    layers=3,
    width=48,
    mlp_width=64,
    q_heads=4,
    kv_heads=2,
    head_dim=32,
    capacity=96,
    blocks=LocalStrided(block_size=16, local_blocks=2, stride=3, layouts=2),
)
BATCH = 2
STEPS = random_steps(GROUPED, BATCH, [62, 1, 1, 1, 1])
TOLERANCE = 1e-5
OUTPUTS = ["output", "present_key", "present_value"]
INPUTS = {
    "GroupQueryAttention": [
        *onnx_model.GROUPED_INPUTS,
        *["cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink"],
    ],
    "SparseAttention": [*onnx_model.SPARSE_INPUTS, "cos_cache", "sin_cache"],
    "Attention": ["Q", "K", "V", "attn_mask", "past_key", "past_value", "nonpad_kv_seqlen"],
}


def open_session(model, device_name=None, profile_folder=None):
    """Without a name, ONNX Runtime alone."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if profile_folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_folder / "profile")
    return ort.InferenceSession(
        model, register(options, device=device_name) if device_name else options
    )


@pytest.fixture
def ort():
    import onnxruntime

    return onnxruntime


@pytest.fixture(scope="module")
def device_name(device):
    """An idle session keeps the device open, and with it the compiled kernels."""
    session = open_session(GROUPED.model(), device.info.name)
    yield device.info.name
    del session


def runs_by_provider(session, operator):
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return Counter(node["provider"] for node in nodes if node["op_name"] == operator)


def generate(run):
    return [run.step(embeddings) for embeddings in STEPS]


def reference_run(decoder):
    # ONNX Runtime's own SparseAttention works only under IOBinding.
    kind = PlainRun if decoder.operator == "Attention" else BoundRun
    return kind(decoder, open_session(decoder.model()), random_past(decoder, BATCH))


def node_model(operator, inputs, attributes, outputs=OUTPUTS, has_shapes=False, opset=24):
    names = [name if name in inputs else "" for name in INPUTS[operator]]
    domain = "" if operator == "Attention" else "com.microsoft"
    dtype = inputs[names[0]].dtype.name
    return onnx_model.model(
        [onnx_model.node(f"{domain}:{operator}", names, outputs, attributes)],
        [
            onnx_model.value_info(name, array.dtype.name, array.shape if has_shapes else None)
            for name, array in inputs.items()
        ],
        [onnx_model.value_info(name, dtype) for name in outputs if name],
        opset=opset,
    )


def normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def grouped_inputs(head_dim=32):
    rows = normal(query=(1, 3, 4 * head_dim), key=(1, 3, 2 * head_dim), value=(1, 3, 2 * head_dim))
    past = normal(past_key=(1, 2, 9, head_dim), past_value=(1, 2, 9, head_dim))
    return {**rows, **past, "seqlens_k": np.int32([7]), "total_sequence_length": np.int32([8])}


def assert_same_results(session, model, inputs):
    expected = open_session(model).run(None, inputs)
    for found, wanted in zip(session.run(None, inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=TOLERANCE, strict=True)


def as_array(cache):
    return cache if isinstance(cache, np.ndarray) else cache.numpy()


@pytest.mark.parametrize(
    ("operator", "kind"),
    [
        *((operator, PlainRun) for operator in OPERATORS),
        ("GroupQueryAttention", BoundRun),
        ("SparseAttention", BoundRun),
    ],
)
def test_a_decoder_runs_on_foveal_and_agrees(device_name, operator, kind, tmp_path):
    decoder = replace(GROUPED, operator=operator)
    session = open_session(decoder.model(), device_name, tmp_path)
    run, reference = kind(decoder, session, random_past(decoder, BATCH)), reference_run(decoder)
    assert worst_error(generate(run), generate(reference)) < TOLERANCE
    assert runs_by_provider(session, operator) == {FOVEAL: decoder.layers * len(STEPS)}
    for past, cache in run.caches.items():
        assert kind is PlainRun or (cache.device_name() == "cpu") == (device_name == "cpu")
        found, expected = as_array(cache), as_array(reference.caches[past])
        np.testing.assert_allclose(found, expected[:, :, : found.shape[2]], atol=10 * TOLERANCE)


@pytest.mark.parametrize("operator", ["GroupQueryAttention", "SparseAttention"])
def test_only_plain_run_copies_the_cache(ort, device_name, operator, capfd):
    decoder = replace(GROUPED, operator=operator)
    session = open_session(decoder.model(), device_name)

    def logged_copies(run):
        run.step(STEPS[0])
        ort.set_default_logger_severity(1)
        try:
            run.step(STEPS[1])
        finally:
            ort.set_default_logger_severity(2)
        return Counter(re.findall(r"copies .*((?:to|from) the \w+)", capfd.readouterr().err))

    transfers = 0 if device_name == "cpu" else len(decoder.caches)
    expected = {"to the device": transfers, "from the device": transfers, "to the present": 3}
    assert logged_copies(PlainRun(decoder, session, random_past(decoder, BATCH))) == Counter(
        expected
    )
    assert logged_copies(BoundRun(decoder, session, random_past(decoder, BATCH))) == Counter()


def test_a_binding_alone_keeps_its_caches_alive(device_name):
    run = BoundRun(GROUPED, open_session(GROUPED.model(), device_name), random_past(GROUPED, BATCH))
    run.caches.clear()
    # They would take the place of freed caches.
    bystanders = [np.zeros_like(random_past(GROUPED, BATCH, GROUPED.capacity)) for _ in range(20)]
    assert worst_error(generate(run), generate(reference_run(GROUPED))) < TOLERANCE
    assert not np.any(bystanders)


def test_sessions_share_a_cache_under_any_name_of_their_device(ort, device_name):
    first = open_session(GROUPED.model(), device_name)
    options = ort.SessionOptions()
    listed = [sequence for sequence in ort.get_ep_devices() if sequence.ep_name == FOVEAL]
    options.add_provider_for_devices(listed, {"device": device_name.partition(":")[0]})
    second = ort.InferenceSession(GROUPED.model(), options)

    run = BoundRun(GROUPED, first, random_past(GROUPED, BATCH))
    found = [run.step(STEPS[0])]
    feeds = {"embeddings": STEPS[1], **GROUPED.lengths(BATCH, STEPS[0].shape[1] + 1)}
    found += second.run(["hidden"], {**feeds, **run.caches})
    assert worst_error(found, generate(reference_run(GROUPED))[:2]) < TOLERANCE


def test_threads_share_a_session_and_open_their_own(device_name):
    model = GROUPED.model()
    shared = open_session(model, device_name)

    def work(number):
        session = shared if number < 4 else open_session(model, device_name)
        return generate(
            (BoundRun if number % 2 else PlainRun)(GROUPED, session, random_past(GROUPED, BATCH))
        )

    expected = generate(reference_run(GROUPED))
    with ThreadPoolExecutor(6) as pool:
        assert all(worst_error(found, expected) < TOLERANCE for found in pool.map(work, range(6)))


def test_caches_pass_between_the_two_providers(device_name, tmp_path):
    """From its second run on, ONNX Runtime packs the inner tensors into one allocation."""
    inputs, attributes = grouped_inputs(), {"num_heads": 4, "kv_num_heads": 2}

    def attend(past, outputs):
        names = ["query", "key", "value", *past, "seqlens_k", "total_sequence_length"]
        return onnx_model.node("com.microsoft:GroupQueryAttention", names, outputs, attributes)

    nodes = [
        onnx_model.node("Neg", ["past_key"], ["keys_0"]),
        attend(["keys_0", "past_value"], ["first", "keys_1", "values_1"]),
        attend(["values_1", "keys_1"], ["second", "keys_2", "values_2"]),
        onnx_model.node("Sub", ["keys_2", "values_2"], ["difference"]),
    ]
    model = onnx_model.model(
        nodes,
        [onnx_model.value_info(key, x.dtype.name, x.shape) for key, x in inputs.items()],
        [onnx_model.value_info(key, "float32") for key in ("first", "second", "difference")],
    )
    session = open_session(model, device_name, tmp_path)
    for _ in range(2):
        assert_same_results(session, model, inputs)
    assert runs_by_provider(session, "GroupQueryAttention") == {FOVEAL: 4}


@pytest.mark.parametrize("phase", ["prompt", "chunk", "decode"])
@pytest.mark.parametrize("past", ["roomy", "tight", "absent", "sparse"])
def test_every_input_and_attribute_reaches_foveal(phase, past):
    for seed in range(12):
        dtype, rotary = (
            (np.float32, np.float16)[seed % 2],
            (None, "halves", "interleaved")[seed % 3],
        )
        case = (seed, dtype, phase, seed >= 6, rotary)
        step = sparse_step(*case) if past == "sparse" else grouped_step(*case, past)
        operator = "SparseAttention" if past == "sparse" else "GroupQueryAttention"
        model = node_model(operator, step.inputs, step.attributes)
        given = {key: array.copy() for key, array in step.inputs.items()}
        results = open_session(model, "cpu").run(None, given)

        expected = step.run("cpu")
        for sequence, length in enumerate(step.lengths if past != "sparse" else []):
            expected[1][sequence, :, length:] = expected[2][sequence, :, length:] = 0
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)
        assert all(np.array_equal(given[key], array) for key, array in step.inputs.items())


ROWS = normal(Q=(2, 4, 3, 32), K=(2, 2, 7, 32), V=(2, 2, 7, 32))


@pytest.mark.parametrize(
    ("more_inputs", "attributes"),
    [
        ({"attn_mask": np.arange(21).reshape(3, 7) % 3 > 0}, {"scale": 0.3}),
        ({**normal(V=(2, 2, 7, 16)), "nonpad_kv_seqlen": np.int64([7, 4])}, {}),
    ],
)
def test_attention_with_four_axes_and_no_cache(device_name, more_inputs, attributes, tmp_path):
    inputs = {**ROWS, **more_inputs}
    model = node_model("Attention", inputs, attributes, ["Y"])
    session = open_session(model, device_name, tmp_path)
    assert_same_results(session, model, inputs)
    assert runs_by_provider(session, "Attention") == {FOVEAL: 1}


def test_the_node_tests_of_attention_pass(tmp_path):
    tests = [
        (name, node, arrays, outputs)
        for name, node, arrays, outputs in node_tests()
        # ONNX Runtime's run() takes no array of bfloat16.
        if not (asks_for_scores(node) or asks_for_doubles(node) or name.endswith("bf16"))
    ]
    assert len(tests) == 70
    for name, node, arrays, outputs in tests:
        roles = [
            role for role, given in zip(INPUTS["Attention"], node.input, strict=False) if given
        ]
        inputs = dict(zip(roles, arrays, strict=True))
        attributes = {x.name: x.f if x.type == x.FLOAT else x.i for x in node.attribute}
        model = node_model("Attention", inputs, attributes, node.output, has_shapes=True, opset=26)
        session = open_session(model, "cpu", tmp_path)
        for found, expected in zip(session.run(None, inputs), outputs, strict=True):
            assert_as_onnx_requires(found, expected, name)
        assert runs_by_provider(session, "Attention") == {FOVEAL: 1}


def test_bfloat16_which_the_cpu_provider_lacks(device_name):
    step = grouped_step(0, ml_dtypes.bfloat16, "decode", True, None)
    session = open_session(
        node_model("GroupQueryAttention", step.inputs, step.attributes), device_name
    )
    expected = step.run(device_name)[0]
    output = np.empty_like(expected)
    binding = session.io_binding()
    values = {name: ortvalue_for(session, name, array) for name, array in step.inputs.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    bfloat16 = onnx_model.ELEMENT_TYPES["bfloat16"]
    binding.bind_output("output", "cpu", 0, bfloat16, output.shape, output.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(output, expected)


def test_a_scale_of_zero_gives_attention_equal_weights():
    (y,) = open_session(node_model("Attention", ROWS, {"scale": 0.0}, ["Y"]), "cpu").run(None, ROWS)
    means = ROWS["V"].mean(axis=2, keepdims=True).repeat(2, axis=1)
    np.testing.assert_allclose(y, np.broadcast_to(means, y.shape), atol=TOLERANCE)


def test_a_mask_row_of_the_lowest_value_weighs_its_keys_evenly(device_name, tmp_path):
    mask = np.zeros((ROWS["Q"].shape[2], ROWS["K"].shape[2]), np.float32)
    mask[0] = mask[1, 2:] = np.finfo(np.float32).min
    inputs = {**ROWS, "attn_mask": mask}
    model = node_model("Attention", inputs, {}, ["Y"])
    session = open_session(model, device_name, tmp_path)
    means = ROWS["V"].mean(axis=2).repeat(2, axis=1)
    np.testing.assert_allclose(session.run(None, inputs)[0][:, :, 0], means, atol=TOLERANCE)
    assert runs_by_provider(session, "Attention") == {FOVEAL: 1}


HEADS = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize("has_shapes", [False, True])
def test_a_key_without_tokens_leaves_the_past_as_it_is(device_name, has_shapes, tmp_path):
    """Gemma 4's layers share a cache so. ONNX Runtime 1.32 gives this too, and 1.26 an error."""
    inputs = grouped_inputs()
    inputs |= {name: inputs[name][:, :0] for name in ("key", "value")}
    inputs["query"][:] = 0
    model = node_model("GroupQueryAttention", inputs, HEADS, has_shapes=has_shapes)
    session = open_session(model, device_name, tmp_path)
    output, *present = session.run(None, inputs)
    for token, keys in enumerate([6, 7, 8]):
        means = inputs["past_value"][0, :, :keys].mean(axis=1).repeat(2, axis=0)
        np.testing.assert_allclose(output[0, token], means.ravel(), atol=TOLERANCE)
    for found, name in zip(present, ("past_key", "past_value"), strict=True):
        np.testing.assert_array_equal(found[:, :, :8], inputs[name][:, :, :8])
    assert runs_by_provider(session, "GroupQueryAttention") == {FOVEAL: 1}


DECLINED = {
    "output 3": ("Attention", ROWS, {}, ["Y", "", "", "scores"]),
    "softmax_precision": ("Attention", ROWS, {"softmax_precision": 11}, ["Y"]),
    "1100": ("Attention", {**ROWS, **normal(V=(2, 2, 7, 1100))}, {}, ["Y"]),
    "1032": ("GroupQueryAttention", grouped_inputs(1032), HEADS, OUTPUTS),
    "softcap": ("GroupQueryAttention", grouped_inputs(), {**HEADS, "softcap": -1.0}, OUTPUTS),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_a_declined_node_runs_on_the_cpu_provider(device_name, reason, tmp_path, capfd):
    operator, inputs, attributes, outputs = DECLINED[reason]
    model = node_model(operator, inputs, attributes, outputs, has_shapes=True)
    session = open_session(model, device_name, tmp_path)
    (warning,) = re.findall(f"declines a node of {operator}: .*", capfd.readouterr().err)
    assert reason in warning
    assert_same_results(session, model, inputs)
    assert runs_by_provider(session, operator) == {CPU: 1}
    assert all(ortvalue_for(session, *item).device_name() == "cpu" for item in inputs.items())


def test_a_node_in_double_is_declined(tmp_path, capfd):
    inputs = {key: array.astype(np.float64) for key, array in ROWS.items()}
    session = open_session(node_model("Attention", inputs, {}, ["Y"]), "cpu", tmp_path)
    assert "the dtype of Q is not supported" in capfd.readouterr().err
    (y,) = session.run(None, inputs)
    np.testing.assert_allclose(y, foveal.onnx.attention(**ROWS, device="cpu")[0], atol=TOLERANCE)
    assert FOVEAL not in Path(session.end_profiling()).read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seqlens_k": np.int32([40])}, r"seqlens_k\[0\] is 40, outside the range"),
        ({"total_sequence_length": np.int32([2**31 - 1])}, "but past_key has 9 slots"),
        ({"total_sequence_length": np.int32([-1])}, "total_sequence_length is -1"),
        ({"total_sequence_length": np.int32([])}, "total_sequence_length must be one number"),
        (normal(query=(3, 128)), "query has 2 axes, but must have 3"),
        (normal(key=(1, 3, 60)), "GroupQueryAttention: key has"),
        (normal(past_value=(1, 3, 9, 32)), "GroupQueryAttention: past_value has"),
    ],
)
def test_a_bad_input_is_named_and_the_session_goes_on(device_name, changes, message):
    inputs = grouped_inputs()
    model = node_model("GroupQueryAttention", inputs, HEADS)
    session = open_session(model, device_name)
    with pytest.raises(Exception, match=f"INVALID_ARGUMENT.*{message}"):
        session.run(None, {**inputs, **changes})
    assert_same_results(session, model, inputs)


def test_a_bad_layout_is_an_error(device_name):
    step = sparse_step(0, np.float32, "decode", False, "halves", has_diagonal=True)
    session = open_session(node_model("SparseAttention", step.inputs, step.attributes), device_name)
    columns = np.full_like(step.inputs["block_col_indices"], 99)
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*SparseAttention: .*col"):
        session.run(None, {**step.inputs, "block_col_indices": columns})


def test_a_cache_stays_on_its_first_device():
    inputs = grouped_inputs()
    model = node_model("GroupQueryAttention", inputs, HEADS)
    vulkan, webgpu = (open_session(model, back_end) for back_end in ("vulkan", "webgpu"))
    inputs["past_key"] = ortvalue_for(vulkan, "past_key", inputs["past_key"])
    inputs["seqlens_k"] = np.int32([40])  # It fails after the move, and compiles nothing.
    with pytest.raises(Exception, match="seqlens_k"):
        vulkan.run(None, inputs)
    with pytest.raises(Exception, match="is on vulkan:0, but this session runs on webgpu:0"):
        webgpu.run(None, inputs)


def test_spinning_is_turned_off_only_on_the_cpu_and_by_default(ort):
    key = "session.intra_op.allow_spinning"
    assert register(device="cpu").get_session_config_entry(key) == "0"
    with pytest.raises(RuntimeError, match=key):
        register(device="vulkan").get_session_config_entry(key)
    options = ort.SessionOptions()
    options.add_session_config_entry(key, "1")
    assert register(options, device="cpu").get_session_config_entry(key) == "1"


def test_bad_arguments_of_the_two_functions():
    with pytest.raises(ValueError, match="there is no device 'cuda'"):
        register(device="cuda")
    with pytest.raises(foveal.NoDeviceError):
        register(device="vulkan:99")
    with pytest.raises(ValueError, match="options is 'vulkan'"):
        register("vulkan")
    with pytest.raises(ValueError, match="no input 'past'"):
        ortvalue_for(open_session(GROUPED.model(), "cpu"), "past", np.zeros(1))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"device": "cuda"}, "there is no device 'cuda'"),
        ({"cpu_threads": "-1"}, "cpu_threads is '-1'"),
        ({"devise": "cpu"}, "no option 'devise'"),
    ],
)
def test_bad_options_of_the_provider(ort, given, message):
    register(device="cpu")
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [x for x in ort.get_ep_devices() if x.ep_name == FOVEAL], given
    )
    with pytest.raises(Exception, match=message):
        ort.InferenceSession(GROUPED.model(), options, enable_fallback=False)


def test_the_library_exports_two_functions_and_needs_no_onnx_runtime():
    library = ROOT / "build" / "python" / "foveal" / "libfoveal_onnxruntime.so"
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", library]
    exported = subprocess.check_output(command, text=True).split()
    assert exported == ["CreateEpFactories", "ReleaseEpFactory"]
    assert "libonnxruntime" not in subprocess.check_output(["ldd", library], text=True)


def test_the_benchmark_reports_each_way_to_run(tmp_path):
    from bench import onnxruntime_plugin

    path = tmp_path / "report.json"
    sizes = ["--layers=1", "--prompt=8", "--steps=2"]
    assert onnxruntime_plugin.main(["--device=cpu", f"--json={path}", *sizes]) == 0
    rows = json.loads(path.read_text())["runs"]
    assert len(rows) == 4
    assert all(row["passed"] and row["prefill_ms"] > 0 and row["decode_ms"] > 0 for row in rows)


def test_a_host_in_cpp_gets_the_devices_memory(tmp_path):
    (tmp_path / "model.onnx").write_bytes(GROUPED.model())
    plugin = ROOT / "build" / "python" / "foveal" / "libfoveal_onnxruntime.so"
    command = [ROOT / "build" / "onnxruntime_host", plugin, "model.onnx", "vulkan", "past_key_0"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output == "the cache is in the memory of Foveal\n"
