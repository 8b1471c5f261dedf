"""Qwen's sparse attention, with its caches. docs/reference/top-k.md is the manual."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _device, _host, _native, _scalars
from ._append import RmsNorm, Rotary, native_norm, native_rotary
from ._cache_arguments import per_sequence, truncated_lengths
from ._call import Call, calling
from ._dispatch import eager_only
from ._formats import format_of
from ._stateful import State, Stateful, all_or_nothing
from ._tensor import Tensor

_NAME = "Qwen sparse attention"


class QwenSparseLayer(Stateful):
    """One layer's KV cache and indexer keys, on a device, and the step that uses them.

    The norms' weights are the whole factor, which is 1 + weight in transformers. They and the
    rotary tables are copied to the device once. `dtype` is that of K and V, and may be quantised.
    `index_dtype` is that of the indexer's raw keys, which are all kept for roll-backs.

    A call that raises leaves the lengths and their keys as they were.
    """

    @eager_only(reads_self=False)
    def __init__(
        self,
        batch: int,
        kv_heads: int,
        capacity: int,
        head_dim: int,
        *,
        index_head_dim: int = 128,
        budget: int = 2048,
        block_size: int = 4,
        fill_budget: bool = False,
        q_norm: RmsNorm | None = None,
        k_norm: RmsNorm | None = None,
        index_q_norm: RmsNorm | None = None,
        index_k_norm: RmsNorm | None = None,
        rotary: Rotary | None = None,
        scale: float | None = None,
        dtype: npt.DTypeLike = "float16",
        index_dtype: npt.DTypeLike = "float32",
        device: _device.Device | str | None = None,
    ) -> None:
        sizes = {
            "batch": batch,
            "kv_heads": kv_heads,
            "capacity": capacity,
            "head_dim": head_dim,
            "index_head_dim": index_head_dim,
            "budget": budget,
            "block_size": block_size,
        }
        norms = {
            "q_norm": q_norm,
            "k_norm": k_norm,
            "index_q_norm": index_q_norm,
            "index_k_norm": index_k_norm,
        }
        with calling(_NAME, device, (*norms.values(), rotary)) as call:
            self._options = _native.QwenSparseOptions()
            for name, size in sizes.items():
                setattr(self._options, name, _scalars.integer(name, size, 1))
            self._options.fill_budget = _scalars.flag("fill_budget", fill_budget)
            self._options.dtype = format_of(dtype).dtype
            self._options.index_dtype = format_of(index_dtype, "index_dtype").dtype
            self._scale = 0 if scale is None else _scalars.nonzero_float32("scale", scale)
            self._device = call.device
            self._native = _native.QwenSparseLayer(call.device._native, self._options)
            self._norms = {
                name: _resident(call, name, x, RmsNorm, "weight") for name, x in norms.items()
            }
            self._rotary = _resident(call, "rotary", rotary, Rotary, "cos", "sin")
            if rotary is not None and rotary.positions is not None:
                raise ValueError("rotary has positions, but those go to each step")
        self._memory = State(constants=[*self._norms.values(), self._rotary])

    @property
    def device(self) -> _device.Device:
        return self._device

    @property
    def capacity(self) -> int:
        return self._options.capacity

    @property
    @eager_only()
    def lengths(self) -> npt.NDArray[np.int32]:
        """A copy of the number of keys that each sequence has."""
        with self._memory.looking():
            return np.array(self._native.lengths(), np.int32)

    def __repr__(self) -> str:
        options = self._options
        sizes = [options.batch, options.kv_heads, options.capacity, options.head_dim]
        return f"<foveal.QwenSparseLayer {sizes} on {self.device.info.name}>"

    @all_or_nothing(writes=["self", "out"])
    def step(
        self,
        q: Any,
        k: Any,
        v: Any,
        index_q: Any,
        index_k: Any,
        *,
        gate: Any = None,
        positions: Any = None,
        new_lengths: Any = None,
        return_indices: bool = False,
        out: Any = None,
    ) -> Any:
        """Adds S tokens, as their projections give them, and returns their attention [B, H, S, D].

        q and the gate are [B, H, S, D], k and v [B, Hkv, S, D], index_q [B, IH, S, ID] and index_k
        [B, S, ID]. `new_lengths` [B] gives the real tokens of each sequence. With
        `return_indices` the result is a pair, with the selection second.

        `positions` is as in `Rotary`, and [3, B, S] for images. Either all steps since the layer
        was last empty have them, or none has.
        """
        inputs = {"q": q, "k": k, "v": v, "index_q": index_q, "index_k": index_k, "gate": gate}
        with calling(_NAME, self.device) as call:
            step = self._describe(call, inputs, positions)
            queries = call.rows("q", q)
            if out is None:
                out, step.out = call.new_output(q, queries.shape, queries.dtype)
            else:
                step.out = call.given_output("out", out)
            result = out
            if _scalars.flag("return_indices", return_indices):
                length = self._options.budget + self._options.block_size - 1
                shape = (queries.shape[0], 1, queries.shape[2], length)
                indices, step.indices = call.new_output(q, shape, np.int32)
                result = out, indices
            counts = [] if new_lengths is None else per_sequence("new_lengths", new_lengths)
            if new_lengths is not None and not counts:
                raise ValueError("new_lengths is empty")
            self._memory.change(self._native.step, step, counts, undo=self._roll_back())
            return result

    @eager_only()
    def record(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        index_q: Tensor,
        index_k: Tensor,
        *,
        gate: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> Callable[[], Tensor]:
        """Prepares `step` on these tensors once, and returns a function that replays it.

        Each call adds the tokens that the tensors hold by then, and returns the same output tensor.
        """
        inputs = {"q": q, "k": k, "v": v, "index_q": index_q, "index_k": index_k, "gate": gate}
        with calling(_NAME, self.device) as call, self._memory.looking():
            for name, tensor in {**inputs, "positions": positions}.items():
                is_left_out = tensor is None and name in ("gate", "positions")
                if not isinstance(tensor, Tensor) and not is_left_out:
                    raise ValueError(f"{name} must be a foveal.Tensor to be replayed")
            step = self._describe(call, inputs, positions)
            out = Tensor.empty(q.shape, q.dtype, self.device)
            step.out = call.view(out)
            recording = self._native.record(self.device._native, step)

        def replay() -> Tensor:
            return self._replay(recording, out, (q, k, v, index_q, index_k, gate), positions)

        return replay

    @all_or_nothing(writes=["self", "out"])
    def _replay(
        self, recording: _native.Recording, out: Tensor, _inputs: object, positions: Tensor | None
    ) -> Tensor:
        with calling(_NAME, self.device):
            self._memory.change(
                self._native.advance, out.shape[2], positions is not None, undo=self._roll_back()
            )
            self._memory.use(recording.run)
        return out

    @all_or_nothing()
    def truncate(self, lengths: Any) -> None:
        """Rolls back to shorter lengths: one for each sequence, or one for all."""
        with calling(_NAME, self.device):
            kept = truncated_lengths(lengths, self._options.batch)
            self._memory.change(self._native.truncate, kept)
            if not any(kept):
                self._memory.history = None

    def _describe(
        self, call: Call, inputs: Mapping[str, object], positions: object
    ) -> _native.QwenSparse:
        step = _native.QwenSparse()
        for name, tensor in inputs.items():
            setattr(step, name, call.optional(name, tensor))
        for name, norm in self._norms.items():
            setattr(step, name, native_norm(call, norm, name))
        if positions is not None and self._rotary is None:
            raise ValueError("positions is given, but the layer has no rotary")
        rotary = self._rotary and replace(self._rotary, positions=positions)
        step.rotary, step.scale = native_rotary(call, rotary), self._scale
        return step


@eager_only()  # So that autograd follows the value onto the device.
def _on_device(call: Call, name: str, value: object) -> Tensor:
    tensor = call.read(name, value, _host.as_floats)
    return tensor if isinstance(tensor, Tensor) else Tensor(tensor, call.device)


def _resident(call: Call, name: str, given: Any, kind: type, *members: str) -> Any:
    """A norm or a rotary with its tensors on the device."""
    if given is None:
        return None
    if not isinstance(given, kind):
        raise ValueError(
            f"{name} is a {type(given).__name__}, but must be a foveal.{kind.__name__}"
        )
    copies = {x: _on_device(call, f"{name}.{x}", getattr(given, x)) for x in members}
    return replace(given, **copies)  # type: ignore[type-var]
