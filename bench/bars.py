"""The targets, as speed-ups."""

from typing import NamedTuple


class Bars(NamedTuple):
    first: float
    tuned: float


# Over the fastest peer on a CPU, at equal threads.
CPU_BARS = {"prefill-1k": 1.1, "decode-32k": 5, "sparse-4k": 2}

# Over the faster of llama.cpp's matrix modes, set for an H100.
BARS = {
    "prefill-1k": Bars(2, 3),
    "prefill-8k": Bars(1.3, 1.7),
    "prefill-window": Bars(1.5, 2.2),
    "prefill-d64": Bars(1.5, 2.5),
    "prefill-d256": Bars(1.2, 2.5),
    "prefill-d512": Bars(1, 2),
    "decode-1k": Bars(1, 1.6),
    "decode-32k": Bars(1.25, 1.7),
    "decode-128k": Bars(1.25, 1.53),
    "decode-batch": Bars(1.25, 1.55),
    "decode-speech": Bars(1.2, 2),
    "decode-int8": Bars(3, 4.6),
    "block-prefill": Bars(1.8, 2.5),
    "topk-prefill": Bars(8, 13),
    "topk-decode": Bars(5, 9),
}

# Over ONNX Runtime's WebGPU provider, set for an H100: without subgroup matrices, and with them.
PORTABLE_BARS = {
    "prefill-1k": 3.5,
    "prefill-8k": 2.5,
    "prefill-d64": 2,
    "prefill-d256": 2,
    "prefill-d512": 2,
    "decode-1k": 2,
    "decode-32k": 7,
}
MATRIX_BARS = {"prefill-1k": 12, "prefill-8k": 10}
