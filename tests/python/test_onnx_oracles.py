"""ONNX's operators against ONNX Runtime's CPU kernels, and against ONNX's own node tests."""

import functools
import importlib
import inspect
import itertools

import foveal
import numpy as np
import pytest
from onnx_support import grouped_step, sequence_of, sparse_step

pytestmark = pytest.mark.wide

SWEEP = list(
    itertools.product(
        [np.float32, np.float16],
        ["prompt", "chunk", "decode"],
        [False, True],
        [None, "halves", "interleaved"],
    )
)
OUTPUTS = ["output", "present_key", "present_value"]
# Both sides round, and ONNX Runtime rounds between its steps too.
TOLERANCES = 2


def schema_of(operator):
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    return next(schema for schema in get_all_operator_schema() if schema.name == operator)


def run_onnx_runtime(operator, inputs, attributes, shares_cache, device_name=None):
    """With a device's name, through Foveal's provider, which then has to take the node."""
    import onnxruntime
    from onnx import helper

    names = [given.name if given.name in inputs else "" for given in schema_of(operator).inputs]
    node = helper.make_node(operator, names, OUTPUTS, domain="com.microsoft", **attributes)

    def declare(name, like):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(like.dtype), None
        )

    graph = helper.make_graph(
        [node],
        operator,
        [declare(name, array) for name, array in inputs.items()],
        [declare("output", inputs["query"])]
        + [declare(name, inputs.get("past_key", inputs["query"])) for name in OUTPUTS[1:]],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    if device_name:
        foveal.onnxruntime.register(options, device=device_name)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in inputs.items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for name in OUTPUTS:
        if shares_cache and name != "output":
            binding.bind_ortvalue_output(name, values[name.replace("present", "past")])
        else:
            binding.bind_output(name)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def alone_and_unpadded(step, sequence):
    """ONNX Runtime's SparseAttention is wrong for a sequence shorter than total_sequence_length."""
    inputs, length = dict(step.inputs), step.lengths[sequence]
    for name in inputs.keys() & {"query", "key", "value"}:
        inputs[name] = inputs[name][[sequence], :length]
    for name in ("past_key", "past_value", "key_total_sequence_lengths"):
        inputs[name] = inputs[name][[sequence]]
    return {**inputs, "total_sequence_length": np.array(length, np.int32)}


@pytest.mark.parametrize(("seed", "combination"), list(enumerate(SWEEP)))
def test_sparse_attention_agrees_with_onnx_runtime(device, seed, combination):
    # It also mistakes empty rows, and rows as long as dense ones; test_onnx.py has those.
    step = sparse_step(seed, *combination, (16, 32, 64, 128)[seed % 4], has_diagonal=True)
    results = step.run(device)
    step.assert_right(results)
    for sequence in range(len(step.lengths)):
        inputs = alone_and_unpadded(step, sequence)
        expected = run_onnx_runtime("SparseAttention", inputs, step.attributes, shares_cache=True)
        step.assert_close(
            sequence, sequence_of(results, sequence), sequence_of(expected, 0), TOLERANCES
        )


@pytest.mark.parametrize("past", ["roomy", "tight", "absent"])
@pytest.mark.parametrize(("seed", "combination"), list(enumerate(SWEEP)))
def test_group_query_attention_agrees_with_onnx_runtime(device, seed, combination, past):
    batch = 1 if "chunk" in combination else 3  # It takes a chunk only for one sequence.
    step = grouped_step([seed, *past.encode()], *combination, past, batch)
    results = step.run(device)
    step.assert_right(results)
    expected = run_onnx_runtime(
        "GroupQueryAttention", step.inputs, step.attributes, past == "roomy"
    )
    assert [x.shape for x in results] == [x.shape for x in expected]
    for sequence in range(batch):
        step.assert_close(
            sequence, sequence_of(results, sequence), sequence_of(expected, sequence), TOLERANCES
        )


@pytest.mark.parametrize(
    ("operator", "function"),
    [
        ("SparseAttention", foveal.onnx.sparse_attention),
        ("GroupQueryAttention", foveal.onnx.group_query_attention),
    ],
)
def test_inputs_are_in_the_order_of_the_schema(operator, function):
    parameters = inspect.signature(function).parameters.values()
    positional = [given.name for given in parameters if given.kind == given.POSITIONAL_OR_KEYWORD]
    assert positional == [given.name for given in schema_of(operator).inputs]


@functools.cache
def node_tests():
    """Each as its name, its node, and its inputs and outputs."""
    from onnx.backend.test.case import node

    importlib.import_module(f"{node.__name__}.attention")  # That makes them.
    return [
        (case.name, case.model.graph.node[0], *map(tuple, case.data_sets[0]))
        for case in node._NodeTestCases
        # The others are their expansions.
        if [each.op_type for each in case.model.graph.node] == ["Attention"]
    ]


def asks_for_scores(node):
    """For qk_matmul_output, the whole score matrix."""
    return len(node.output) == 4


def asks_for_doubles(node):
    return any(given.name == "softmax_precision" and given.i == 11 for given in node.attribute)


def assert_as_onnx_requires(found, expected, name):
    """By the tolerances of ONNX's own runner."""
    assert found.dtype == expected.dtype
    relative = 2**-6 if found.dtype.name == "bfloat16" else 1e-3
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(found, expected, relative, 1e-7, err_msg=name, strict=True)


def evaluated_in_f32(name, node, arrays):
    """ONNX's reference, without the f16 arithmetic that takes up nearly all of its tolerance."""
    from onnx.backend.test.case.node import _NodeTestCases
    from onnx.reference import ReferenceEvaluator

    (model,) = (case.model for case in _NodeTestCases if case.name == name)
    widened = [array.astype(np.float32) if array.dtype == np.float16 else array for array in arrays]
    feeds = dict(zip(filter(None, node.input), widened, strict=True))
    return ReferenceEvaluator(model).run(None, feeds)[0]


def test_every_attention_node_test_passes_or_is_listed(device):
    from onnx.helper import get_attribute_value

    with_f32_weights = foveal.Device(device.info.name, without=[foveal.Feature.SUBGROUPS])
    assert len(node_tests()) == 93
    for name, node, arrays, outputs in node_tests():
        inputs = list(arrays)
        attributes = {given.name: get_attribute_value(given) for given in node.attribute}
        arguments = [inputs.pop(0) if given else None for given in node.input]
        if asks_for_scores(node):
            with pytest.raises(foveal.UnsupportedError, match="qk_matmul_output"):
                foveal.onnx.attention(*arguments, **attributes, qk_matmul_output=True)
            # Their other outputs still have to be right.
            attributes.pop("qk_matmul_output_mode", None)
        if asks_for_doubles(node):
            with pytest.raises(foveal.UnsupportedError, match="softmax_precision"):
                foveal.onnx.attention(*arguments, **attributes)
            del attributes["softmax_precision"]
        results = foveal.onnx.attention(*arguments, **attributes, device=device)
        if results[0].dtype == np.float16:
            exact = evaluated_in_f32(name, node, arrays)
            np.testing.assert_allclose(results[0], exact, 1e-3, 1e-7, err_msg=name)
            # Matrix units round the weights, which can take a result away from the stored f16 one.
            results = foveal.onnx.attention(*arguments, **attributes, device=with_f32_weights)
        wanted = [found for found, given in zip(results, node.output, strict=False) if given]
        for found, expected in zip(wanted, outputs, strict=False):
            assert_as_onnx_requires(found, expected, name)
