"""ONNX's operators against ONNX Runtime's CPU kernels, and against ONNX's own node tests."""

import inspect
import itertools
from pathlib import Path

import foveal
import numpy as np
import pytest
from onnx_support import entry_of, grouped_step, sparse_step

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


def run_onnx_runtime(operator, inputs, attributes, shares_cache):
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
        [declare(name, inputs["query"]) for name in OUTPUTS],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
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


def alone_and_unpadded(step, entry):
    """ONNX Runtime's SparseAttention is wrong for an entry shorter than total_sequence_length."""
    inputs, length = dict(step.inputs), step.lengths[entry]
    for name in inputs.keys() & {"query", "key", "value"}:
        inputs[name] = inputs[name][[entry], :length]
    for name in ("past_key", "past_value", "key_total_sequence_lengths"):
        inputs[name] = inputs[name][[entry]]
    return {**inputs, "total_sequence_length": np.array(length, np.int32)}


@pytest.mark.parametrize(("seed", "combination"), list(enumerate(SWEEP)))
def test_sparse_attention_agrees_with_onnx_runtime(device, seed, combination):
    # It also mistakes empty rows, and rows as long as dense ones; test_onnx.py has those.
    step = sparse_step(seed, *combination, (16, 32, 64, 128)[seed % 4], has_diagonal=True)
    results = step.run(device)
    step.assert_right(results)
    for entry in range(len(step.lengths)):
        inputs = alone_and_unpadded(step, entry)
        expected = run_onnx_runtime("SparseAttention", inputs, step.attributes, shares_cache=True)
        step.assert_close(entry, entry_of(results, entry), entry_of(expected, 0), TOLERANCES)


@pytest.mark.parametrize("past", ["roomy", "tight", "absent"])
@pytest.mark.parametrize(("seed", "combination"), list(enumerate(SWEEP)))
def test_group_query_attention_agrees_with_onnx_runtime(device, seed, combination, past):
    batch = 1 if "chunk" in combination else 3  # It takes a chunk only for one entry.
    step = grouped_step([seed, *past.encode()], *combination, past, batch)
    results = step.run(device)
    step.assert_right(results)
    expected = run_onnx_runtime(
        "GroupQueryAttention", step.inputs, step.attributes, past == "roomy"
    )
    assert [x.shape for x in results] == [x.shape for x in expected]
    for entry in range(batch):
        step.assert_close(entry, entry_of(results, entry), entry_of(expected, entry), TOLERANCES)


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


SCORE_MATRIX = "it asks for qk_matmul_output, the whole score matrix"
# None of this release's tests predates the erratum: none has both is_causal and nonpad_kv_seqlen.
EXCEPTIONS = {
    "test_attention_3d_with_past_and_present_qk_matmul": SCORE_MATRIX,
    "test_attention_3d_with_past_and_present_qk_matmul_bias": SCORE_MATRIX,
    "test_attention_3d_with_past_and_present_qk_matmul_softcap": SCORE_MATRIX,
    "test_attention_3d_with_past_and_present_qk_matmul_softmax": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul_bias": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask": SCORE_MATRIX,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal": SCORE_MATRIX,
    "test_attention_4d_with_qk_matmul": SCORE_MATRIX,
    "test_attention_4d_with_qk_matmul_bias": SCORE_MATRIX,
    "test_attention_4d_with_qk_matmul_softcap": SCORE_MATRIX,
    "test_attention_4d_with_qk_matmul_softmax": SCORE_MATRIX,
}


def node_tests():
    """Each as its name, its node, and its inputs and outputs."""
    import onnx
    from onnx.numpy_helper import to_array

    data = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    for folder in sorted(data.glob("test_attention_*")):
        nodes = onnx.load(folder / "model.onnx").graph.node
        if [node.op_type for node in nodes] == ["Attention"]:  # The others are its expansions.
            inputs, outputs = (
                [to_array(onnx.load_tensor(path)) for path in sorted(folder.glob(f"*/{kind}_*.pb"))]
                for kind in ("input", "output")
            )
            yield folder.name, nodes[0], inputs, outputs


def test_every_attention_node_test_passes_or_is_listed(device):
    from onnx.helper import get_attribute_value

    tests = list(node_tests())
    assert len(tests) == 64
    assert {name for name, node, *_ in tests if len(node.output) == 4} == EXCEPTIONS.keys()
    for name, node, inputs, outputs in tests:
        attributes = {given.name: get_attribute_value(given) for given in node.attribute}
        arguments = [inputs.pop(0) if given else None for given in node.input]
        if name in EXCEPTIONS:
            with pytest.raises(foveal.UnsupportedError, match="qk_matmul_output"):
                foveal.onnx.attention(*arguments, **attributes, qk_matmul_output=True)
            # Their other outputs still have to be right.
            attributes.pop("qk_matmul_output_mode", None)
        results = foveal.onnx.attention(*arguments, **attributes, device=device)
        wanted = [found for found, given in zip(results, node.output, strict=False) if given]
        for found, expected in zip(wanted, outputs, strict=False):
            # The tolerances of ONNX's own runner.
            np.testing.assert_allclose(found, expected, 1e-3, 1e-7, err_msg=name, strict=True)
