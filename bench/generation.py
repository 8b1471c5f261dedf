"""The two ways to feed a `Decoder` to ONNX Runtime, a step at a time."""

from typing import TYPE_CHECKING

import numpy as np
from foveal.onnxruntime import ortvalue_for

from bench.decoder_model import Decoder
from bench.peers.host import Array

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


class PlainRun:
    """`session.run`: each step's presents come back as arrays, and are the next one's pasts."""

    def __init__(self, decoder: Decoder, session: "InferenceSession", batch: int) -> None:
        self._decoder, self._session, self._total = decoder, session, 0
        # Only SparseAttention cannot grow its cache.
        slots = decoder.capacity if decoder.operator == "SparseAttention" else 0
        self.caches = dict.fromkeys(decoder.caches, decoder.empty_cache(batch, slots))

    def step(self, embeddings: Array) -> Array:
        self._total += embeddings.shape[1]
        lengths = self._decoder.lengths(len(embeddings), self._total)
        feeds = {"embeddings": embeddings, **lengths, **self.caches}
        hidden, *presents = self._session.run(None, feeds)
        self.caches = dict(zip(self.caches, presents, strict=True))
        return np.asarray(hidden)


class BoundRun:
    """IOBinding: each cache is bound once, as both past and present. Attention has no such form."""

    def __init__(self, decoder: Decoder, session: "InferenceSession", batch: int) -> None:
        self._decoder, self._session, self._total = decoder, session, 0
        self._binding = session.io_binding()
        self._binding.bind_output("hidden")
        empty = decoder.empty_cache(batch, decoder.capacity)
        self.caches = {past: ortvalue_for(session, past, empty) for past in decoder.caches}
        for past, present in decoder.caches.items():
            self._binding.bind_ortvalue_input(past, self.caches[past])
            self._binding.bind_ortvalue_output(present, self.caches[past])

    def step(self, embeddings: Array) -> Array:
        self._total += embeddings.shape[1]
        lengths = self._decoder.lengths(len(embeddings), self._total)
        for name, array in {"embeddings": embeddings, **lengths}.items():
            self._binding.bind_cpu_input(name, array)
        self._binding.bind_output("hidden")  # Afresh, as its shape changes.
        self._session.run_with_iobinding(self._binding)
        return np.array(self._binding.get_outputs()[0].numpy())


def random_steps(decoder: Decoder, batch: int, token_counts: list[int]) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.standard_normal((batch, n, decoder.width), np.float32) for n in token_counts]
