"""A decoder with seeded weights, as an ONNX model from embeddings to its last hidden state."""

from dataclasses import dataclass, field

import numpy as np

from bench.peers import onnx_model
from bench.peers.host import Array
from bench.workload import LocalStrided

OPERATORS = ["GroupQueryAttention", "SparseAttention", "Attention"]


@dataclass(frozen=True)
class Decoder:
    """`dtype` is that of the attention nodes and their caches. The rest is float32."""

    operator: str
    dtype: str
    layers: int
    width: int
    mlp_width: int
    q_heads: int
    kv_heads: int
    head_dim: int
    capacity: int
    blocks: LocalStrided  # For SparseAttention.

    @property
    def caches(self) -> dict[str, str]:
        """The name of each past, with that of its present."""
        names = [f"{side}_{layer}" for layer in range(self.layers) for side in ("key", "value")]
        return {f"past_{name}": f"present_{name}" for name in names}

    def lengths(self, batch: int, total: int) -> dict[str, Array]:
        """The inputs that say that there are `total` tokens after a step."""
        if self.operator == "Attention":
            return {}
        last = total if self.operator == "SparseAttention" else total - 1
        return {"lengths": np.full(batch, last, np.int32), "total": np.array(total, np.int32)}

    def model(self) -> bytes:
        graph = _Graph(self)
        hidden = "embeddings"
        for layer in range(self.layers):
            hidden = graph.add("Add", hidden, graph.attention(graph.norm(hidden), layer))
            hidden = graph.add("Add", hidden, graph.mlp(graph.norm(hidden)))
        graph.nodes.append(onnx_model.node("Identity", [hidden], ["hidden"]))

        declare = onnx_model.value_info
        cache_shape: list[int | str] = ["batch", self.kv_heads, "slots", self.head_dim]
        inputs = [declare("embeddings", "float32", ["batch", "tokens", self.width])]
        inputs += [declare(name, "int32") for name in self.lengths(1, 1)]
        inputs += [declare(name, self.dtype, cache_shape) for name in self.caches]
        outputs = [declare("hidden", "float32")]
        outputs += [declare(name, self.dtype) for name in self.caches.values()]
        return onnx_model.model(graph.nodes, inputs, outputs, graph.constants, opset=23)


@dataclass
class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    decoder: Decoder
    nodes: list[bytes] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)

    def add(self, operator: str, *inputs: str, **attributes: int) -> str:
        result = f"value_{len(self.nodes)}"
        self.nodes.append(onnx_model.node(operator, inputs, [result], attributes))
        return result

    def constant(self, name: str, array: Array) -> str:
        self.constants[name] = array
        return name

    def cast(self, rows: str, dtype: str) -> str:
        return self.add("Cast", rows, to=onnx_model.ELEMENT_TYPES[dtype])

    def project(self, rows: str, width: int, new_width: int) -> str:
        seed = len(self.nodes)
        weight = np.random.default_rng(seed).standard_normal((width, new_width), np.float32)
        return self.add("MatMul", rows, self.constant(f"weight_{seed}", weight * width**-0.5))

    def norm(self, hidden: str) -> str:
        ones = self.constant("ones", np.ones(self.decoder.width, np.float32))
        return self.add("RMSNormalization", hidden, ones)

    def mlp(self, hidden: str) -> str:
        width, inner = self.decoder.width, self.decoder.mlp_width
        gate, up = (self.project(hidden, width, inner) for _ in range(2))
        gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.project(gated, inner, width)

    def attention(self, hidden: str, layer: int) -> str:
        d = self.decoder
        rows = [
            self.cast(self.project(hidden, d.width, heads * d.head_dim), d.dtype)
            for heads in (d.q_heads, d.kv_heads, d.kv_heads)
        ]
        past = [f"past_key_{layer}", f"past_value_{layer}"]
        attributes = {"num_heads": d.q_heads, "kv_num_heads": d.kv_heads, "do_rotary": 1}
        operator = f"com.microsoft:{d.operator}"
        if d.operator == "GroupQueryAttention":
            inputs = [*rows, *past, "lengths", "total", *self.rotary_tables()]
        elif d.operator == "SparseAttention":
            layout = map(self.constant, ["rows", "columns"], d.blocks.compressed_rows(d.capacity))
            inputs = [*rows, *past, *layout, "total", "lengths", *self.rotary_tables()]
            attributes["sparse_block_size"] = d.blocks.block_size
        else:
            operator, inputs = d.operator, [*rows, "", *past]
            attributes = {"q_num_heads": d.q_heads, "kv_num_heads": d.kv_heads, "is_causal": 1}
        outputs = [f"attention_{layer}", *(d.caches[name] for name in past)]
        self.nodes.append(onnx_model.node(operator, inputs, outputs, attributes))
        return self.project(self.cast(outputs[0], "float32"), d.q_heads * d.head_dim, d.width)

    def rotary_tables(self) -> list[str]:
        d = self.decoder
        angles = np.outer(range(d.capacity), 1e4 ** -(np.arange(0, d.head_dim, 2) / d.head_dim))
        tables = {"cos": np.cos(angles), "sin": np.sin(angles)}
        return [self.constant(name, table.astype(d.dtype)) for name, table in tables.items()]
