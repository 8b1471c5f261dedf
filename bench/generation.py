"""The two ways to feed a `Decoder` to ONNX Runtime, a step at a time."""

from typing import TYPE_CHECKING

import numpy as np
from foveal.onnxruntime import ortvalue_for

from bench.decoder_model import Decoder
from bench.peers.host import Array

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


def _with_room(decoder: Decoder, past: Array) -> Array:
    return np.pad(past, [(0, 0), (0, 0), (0, decoder.capacity - past.shape[2]), (0, 0)])


class PlainRun:
    """`session.run`: each step's presents come back as arrays, and are the next one's pasts."""

    def __init__(self, decoder: Decoder, session: "InferenceSession", past: Array) -> None:
        self._decoder, self._session, self._total = decoder, session, past.shape[2]
        # Only SparseAttention cannot grow its cache.
        cache = _with_room(decoder, past) if decoder.operator == "SparseAttention" else past
        self.caches = dict.fromkeys(decoder.caches, cache)

    def step(self, embeddings: Array) -> Array:
        self._total += embeddings.shape[1]
        lengths = self._decoder.lengths(len(embeddings), self._total)
        feeds = {"embeddings": embeddings, **lengths, **self.caches}
        hidden, *presents = self._session.run(None, feeds)
        self.caches = dict(zip(self.caches, presents, strict=True))
        return np.asarray(hidden)


class BoundRun:
    """IOBinding: each cache is bound once, as both past and present. Attention has no such form."""

    def __init__(self, decoder: Decoder, session: "InferenceSession", past: Array) -> None:
        self._decoder, self._session, self._total = decoder, session, past.shape[2]
        self._binding = session.io_binding()
        self._binding.bind_output("hidden")
        cache = _with_room(decoder, past)
        self.caches = {name: ortvalue_for(session, name, cache) for name in decoder.caches}
        for name, present in decoder.caches.items():
            self._binding.bind_ortvalue_input(name, self.caches[name])
            self._binding.bind_ortvalue_output(present, self.caches[name])

    def step(self, embeddings: Array) -> Array:
        self._total += embeddings.shape[1]
        lengths = self._decoder.lengths(len(embeddings), self._total)
        for name, array in {"embeddings": embeddings, **lengths}.items():
            self._binding.bind_cpu_input(name, array)
        self._binding.bind_output("hidden")  # Afresh, as its shape changes.
        self._session.run_with_iobinding(self._binding)
        return np.array(self._binding.get_outputs()[0].numpy())


def random_past(decoder: Decoder, batch: int, depth: int = 0) -> Array:
    """What every cache holds before the first step."""
    shape = (batch, decoder.kv_heads, depth, decoder.head_dim)
    return np.random.default_rng(1).standard_normal(shape, np.float32).astype(decoder.dtype)


def random_steps(decoder: Decoder, batch: int, token_counts: list[int]) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.standard_normal((batch, n, decoder.width), np.float32) for n in token_counts]
