"""The part of ggml's C interface that the llama.cpp peer calls, as of llama.cpp v0.9.0."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from bench.peers.interface import UnavailableError

TYPE_F32, TYPE_F16, TYPE_Q8_0 = 0, 1, 8
PRECISION_F32 = 10
STATUS_SUCCESS = 0


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# Each function's result type and argument types, by its name without "ggml_".
Signatures = dict[str, tuple[Any, list[Any]]]

BASE_FUNCTIONS: Signatures = {
    "version": (c_char_p, []),
    "init": (c_void_p, [InitParams]),
    "free": (None, [c_void_p]),
    "tensor_overhead": (c_size_t, []),
    "graph_overhead_custom": (c_size_t, [c_size_t, c_bool]),
    "new_tensor_4d": (c_void_p, [c_void_p, c_int, *[c_int64] * 4]),
    "view_4d": (c_void_p, [c_void_p, c_void_p, *[c_int64] * 4, *[c_size_t] * 4]),
    "permute": (c_void_p, [c_void_p, c_void_p, *[c_int] * 4]),
    "flash_attn_ext": (c_void_p, [*[c_void_p] * 5, *[c_float] * 3]),
    "flash_attn_ext_set_n_kv_max": (None, [c_void_p, c_int]),
    "prec_set_acc": (c_bool, [c_void_p, c_int]),
    "new_graph_custom": (c_void_p, [c_void_p, c_size_t, c_bool]),
    "build_forward_expand": (None, [c_void_p, c_void_p]),
    "backend_supports_op": (c_bool, [c_void_p, c_void_p]),
    "backend_alloc_ctx_tensors": (c_void_p, [c_void_p, c_void_p]),
    "backend_alloc_buffer": (c_void_p, [c_void_p, c_size_t]),
    "backend_buffer_get_base": (c_void_p, [c_void_p]),
    "backend_buffer_free": (None, [c_void_p]),
    "backend_tensor_alloc": (c_int, [c_void_p, c_void_p, c_void_p]),
    "backend_tensor_set": (None, [c_void_p, c_void_p, c_size_t, c_size_t]),
    "backend_tensor_get": (None, [c_void_p, c_void_p, c_size_t, c_size_t]),
    "backend_graph_compute": (c_int, [c_void_p, c_void_p]),
}
VULKAN_FUNCTIONS: Signatures = {
    "backend_vk_get_device_count": (c_int, []),
    "backend_vk_get_device_description": (None, [c_int, c_char_p, c_size_t]),
    "backend_vk_init": (c_void_p, [c_size_t]),
}


def load(folder: Path) -> SimpleNamespace:
    """The functions above, from the two libraries in `folder`."""
    functions = SimpleNamespace()
    try:
        # Opened from Python, the loader is also looked for in Python's own environment.
        ctypes.CDLL("libvulkan.so.1")
        for file_name, signatures in (
            ("libggml-base.so", BASE_FUNCTIONS),
            ("libggml-vulkan.so", VULKAN_FUNCTIONS),
        ):
            library = ctypes.CDLL(str(folder / file_name))
            for name, (result_type, argument_types) in signatures.items():
                function = getattr(library, f"ggml_{name}")
                function.restype, function.argtypes = result_type, argument_types
                setattr(functions, name, function)
    except (OSError, AttributeError) as error:
        raise UnavailableError(str(error)) from error
    return functions
