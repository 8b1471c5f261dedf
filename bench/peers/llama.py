"""llama.cpp's Vulkan attention: a ggml graph of many `flash_attn_ext` nodes."""

import ctypes
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.check import RowIndex
from bench.inputs import Inputs
from bench.peers import ggml
from bench.peers.interface import Attention, UnavailableError, matching_device
from bench.peers.llama_layout import attention_mask, encode_cache
from bench.timing import Method, Replay
from bench.workload import Workload

Pointer = int
CACHE_TYPES = {"float16": ggml.TYPE_F16, "int8": ggml.TYPE_Q8_0}


class LlamaPeer:
    def __init__(self, folder: Path, foveal_device: dict[str, Any], allow_coopmat2: bool) -> None:
        # ggml reads its switches once, when it first lists the devices.
        os.environ["GGML_VK_DISABLE_FOVEAL"] = "1"  # The folder may be that of `./dev llama`.
        if allow_coopmat2:
            os.environ.pop("GGML_VK_DISABLE_COOPMAT2", None)
        else:
            os.environ["GGML_VK_DISABLE_COOPMAT2"] = "1"
        if foveal_device["is_software"]:
            # It takes a software device only when given its number.
            os.environ.setdefault("GGML_VK_VISIBLE_DEVICES", "0")

        self.api = ggml.load(folder)
        names = [self._device_name(i) for i in range(self.api.backend_vk_get_device_count())]
        if not names:
            raise UnavailableError("llama.cpp found no Vulkan GPU")
        device = matching_device(names, foveal_device["description"])
        self.backend: Pointer = self.api.backend_vk_init(device)
        self.description = f"ggml {self.api.version().decode()} on {names[device]}"

    def _device_name(self, device: int) -> str:
        name = ctypes.create_string_buffer(256)
        self.api.backend_vk_get_device_description(device, name, len(name))
        return name.value.decode()

    @contextmanager
    def load(self, workload: Workload, inputs: Inputs, method: Method) -> Iterator[Attention]:
        with ExitStack() as cleanup:
            yield LlamaAttention(self, workload, inputs, method, cleanup)


class LlamaAttention:
    def __init__(
        self,
        peer: LlamaPeer,
        workload: Workload,
        inputs: Inputs,
        method: Method,
        cleanup: ExitStack,
    ) -> None:
        self._api, self._backend = peer.api, peer.backend
        self._workload, self._cleanup = workload, cleanup

        q = inputs.q.pool.astype(np.float32).take(inputs.q.rows, axis=0)
        k, stored_k = encode_cache(workload, inputs.k)
        v, stored_v = encode_cache(workload, inputs.v)
        mask = attention_mask(workload)
        self.inputs = Inputs(inputs.q, stored_k, stored_v)
        cache_bytes = k.nbytes + (0 if workload.values_in_keys else v.nbytes)
        self.cache_count = method.cache_count(workload, cache_bytes)

        # A tensor and a view each for q and for every K and V, and the mask.
        self._input_count = 2 * (1 + 2 * self.cache_count) + 1
        context = self._new_context(self._input_count)
        uploads: list[tuple[Pointer, NDArray[Any]]] = []

        def declare(data: NDArray[Any], element_type: int, shape: Sequence[int]) -> Pointer:
            tensor: Pointer = self._api.new_tensor_4d(context, element_type, *reversed(shape))
            uploads.append((tensor, data))
            return tensor

        def by_head(tensor: Pointer) -> Pointer:
            """llama.cpp stores its rows token by token, and views them head by head."""
            return Pointer(self._api.permute(context, tensor, 0, 2, 1, 3))

        def declare_cache() -> tuple[Pointer, Pointer]:
            cache_type, rows = CACHE_TYPES[workload.dtype], k.shape[:3]
            keys = declare(k, cache_type, (*rows, workload.head_dim))
            value_shape = (*rows, workload.value_channels)
            if workload.values_in_keys:
                values = self._api.view_4d(context, keys, *value_shape[::-1], *k.strides[2::-1], 0)
            else:
                values = declare(v, cache_type, value_shape)
            return by_head(keys), by_head(values)

        self._q = by_head(declare(q, ggml.TYPE_F32, q.shape))
        self._mask = declare(mask, ggml.TYPE_F16, mask.shape)
        self._caches = [declare_cache() for _ in range(self.cache_count)]
        self._own_buffer(self._api.backend_alloc_ctx_tensors(context, self._backend))
        for tensor, data in uploads:
            self._api.backend_tensor_set(tensor, data.ctypes.data, 0, data.nbytes)

        self._output_shape = inputs.q.rows.shape
        self._output_buffer = self._own_buffer(
            self._api.backend_alloc_buffer(self._backend, q.nbytes)
        )

    def record(self, call_count: int) -> Replay:
        graph_size = call_count + self._input_count
        context = self._new_context(call_count, self._api.graph_overhead_custom(graph_size, False))
        graph = self._api.new_graph_custom(context, graph_size, False)
        for call in range(call_count):
            self._output = self._new_call(context, *self._caches[call % self.cache_count])
            self._api.build_forward_expand(graph, self._output)

        def replay() -> float:
            start = time.perf_counter()
            _require_success(self._api.backend_graph_compute(self._backend, graph))
            return time.perf_counter() - start

        return replay

    def read_row(self, row: RowIndex) -> NDArray[Any]:
        values = np.empty(self._workload.value_channels, np.float32)
        offset_bytes = int(np.ravel_multi_index(row, self._output_shape)) * values.nbytes
        self._api.backend_tensor_get(self._output, values.ctypes.data, offset_bytes, values.nbytes)
        return values

    def _new_call(self, context: Pointer, k: Pointer, v: Pointer) -> Pointer:
        no_alibi = no_softcap = 0.0
        output: Pointer = self._api.flash_attn_ext(
            context, self._q, k, v, self._mask, self._workload.scale, no_alibi, no_softcap
        )
        self._api.prec_set_acc(output, ggml.PRECISION_F32)
        # Foveal gets the same promise. 0 is none.
        self._api.flash_attn_ext_set_n_kv_max(output, 4 * self._workload.picked_blocks)
        if not self._api.backend_supports_op(self._backend, output):
            raise UnavailableError("llama.cpp has no kernel for this shape on this device")
        # ggml overlaps independent nodes. These all write the same memory, so it puts a barrier
        # between each two, as it would between the layers of a model.
        address = self._api.backend_buffer_get_base(self._output_buffer)
        _require_success(self._api.backend_tensor_alloc(self._output_buffer, output, address))
        return output

    def _new_context(self, tensor_count: int, graph_bytes: int = 0) -> Pointer:
        size_bytes = tensor_count * self._api.tensor_overhead() + graph_bytes
        context: Pointer = self._api.init(ggml.InitParams(mem_size=size_bytes, no_alloc=True))
        self._cleanup.callback(self._api.free, context)
        return context

    def _own_buffer(self, buffer: Pointer | None) -> Pointer:
        if buffer is None:
            raise UnavailableError("llama.cpp could not allocate the tensors")
        self._cleanup.callback(self._api.backend_buffer_free, buffer)
        return buffer


def _require_success(status: int) -> None:
    if status != ggml.STATUS_SUCCESS:
        raise RuntimeError(f"ggml returned status {status}")
