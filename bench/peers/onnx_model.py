"""Writes a model of one node in ONNX's wire format, for machines without the onnx package.

The field numbers are those of onnx.proto.
"""

from collections.abc import Mapping

from bench.peers.host import Array

IR_VERSION = 10
OPSETS = {"": 21, "com.microsoft": 1}
ELEMENT_TYPES = {"float32": 1, "int32": 6, "float16": 10}
INT_ATTRIBUTE = 2

# The operators' inputs, in order.
SHARED_INPUTS = ["query", "key", "value", "past_key", "past_value"]
GROUPED_INPUTS = [*SHARED_INPUTS, "seqlens_k", "total_sequence_length"]
SPARSE_INPUTS = [
    *SHARED_INPUTS,
    "block_row_indices",
    "block_col_indices",
    "total_sequence_length",
    "key_total_sequence_lengths",
]


def attention_model(inputs: Mapping[str, Array], attributes: Mapping[str, int]) -> bytes:
    """For what `onnx_node` returns. The outputs are output, present_key and present_value."""
    is_sparse = "sparse_block_size" in attributes
    operator = "SparseAttention" if is_sparse else "GroupQueryAttention"
    ordered = {name: inputs[name] for name in (SPARSE_INPUTS if is_sparse else GROUPED_INPUTS)}
    outputs = dict.fromkeys(["output", "present_key", "present_value"], inputs["query"])
    return one_node_model(f"com.microsoft:{operator}", ordered, outputs, attributes)


def one_node_model(
    operator: str,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
    attributes: Mapping[str, int],
) -> bytes:
    """`operator` is "domain:name" or a name. Only the arrays' order and types are used."""
    domain, _, name = operator.rpartition(":")
    node = _message(
        *((1, tensor) for tensor in inputs),
        *((2, tensor) for tensor in outputs),
        (4, name),
        *((5, _message((1, key), (3, n), (20, INT_ATTRIBUTE))) for key, n in attributes.items()),
        (7, domain),
    )
    graph = _message(
        (1, node),
        (2, name),
        *((11, _value_info(*item)) for item in inputs.items()),
        *((12, _value_info(*item)) for item in outputs.items()),
    )
    opsets = ((8, _message((1, owner), (2, version))) for owner, version in OPSETS.items())
    return _message((1, IR_VERSION), (7, graph), *opsets)


def _value_info(name: str, array: Array) -> bytes:
    tensor_type = _message((1, ELEMENT_TYPES[array.dtype.name]))
    return _message((1, name), (2, _message((1, tensor_type))))


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            payload = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(payload)) + payload
    return encoded


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
