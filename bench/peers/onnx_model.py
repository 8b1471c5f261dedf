"""Writes models in ONNX's wire format, for machines without the onnx package.

The field numbers are those of onnx.proto.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence

from bench.peers.host import Array

IR_VERSION = 10
ELEMENT_TYPES = {
    "float32": 1,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "bfloat16": 16,
}
FLOAT_ATTRIBUTE, INT_ATTRIBUTE = 1, 2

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
    """Only the arrays' order and types are used."""
    return model(
        [node(operator, inputs, outputs, attributes)],
        [value_info(name, array.dtype.name) for name, array in inputs.items()],
        [value_info(name, array.dtype.name) for name, array in outputs.items()],
    )


def model(
    nodes: Iterable[bytes],
    inputs: Iterable[bytes],
    outputs: Iterable[bytes],
    initializers: Mapping[str, Array] | None = None,
    opset: int = 21,
) -> bytes:
    """From what `node` and `value_info` return."""
    graph = _message(
        *((1, given) for given in nodes),
        (2, "graph"),
        *((5, _tensor(*item)) for item in (initializers or {}).items()),
        *((11, given) for given in inputs),
        *((12, given) for given in outputs),
    )
    versions = {"": opset, "com.microsoft": 1}
    opsets = ((8, _message((1, owner), (2, version))) for owner, version in versions.items())
    return _message((1, IR_VERSION), (7, graph), *opsets)


def node(
    operator: str,
    inputs: Iterable[str],
    outputs: Iterable[str],
    attributes: Mapping[str, float] | None = None,
) -> bytes:
    """`operator` is "domain:name" or a name. A tensor that is left out is named ""."""
    domain, _, name = operator.rpartition(":")
    return _message(
        *((1, tensor) for tensor in inputs),
        *((2, tensor) for tensor in outputs),
        (4, name),
        *((5, _attribute(*item)) for item in (attributes or {}).items()),
        (7, domain),
    )


def value_info(name: str, dtype: str, shape: Sequence[int | str] | None = None) -> bytes:
    """A size that varies is given as a name."""
    tensor_type = _message((1, ELEMENT_TYPES[dtype]))
    if shape is not None:
        sizes = (_message((1 if isinstance(size, int) else 2, size)) for size in shape)
        tensor_type += _message((2, _message(*((1, size) for size in sizes))))
    return _message((1, name), (2, _message((1, tensor_type))))


def _attribute(name: str, value: float) -> bytes:
    if isinstance(value, float):
        return _message((1, name), (2, value), (20, FLOAT_ATTRIBUTE))
    return _message((1, name), (3, value), (20, INT_ATTRIBUTE))


def _tensor(name: str, array: Array) -> bytes:
    sizes = ((1, size) for size in array.shape)
    return _message(*sizes, (2, ELEMENT_TYPES[array.dtype.name]), (8, name), (9, array.tobytes()))


def _message(*fields: tuple[int, float | str | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value % 2**64)]
        elif isinstance(value, float):
            parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
        else:
            payload = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(payload)), payload]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
