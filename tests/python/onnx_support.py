"""Random steps of a decoder in the form of Microsoft's two operators, and their float64 results."""

from dataclasses import dataclass

import foveal
import numpy as np
from support import TOLERANCES, listed_keys, reference, rotary_tables, rotated

HEADS, KV_HEADS, HEAD_DIM, CAPACITY = 4, 2, 32, 160


def split_heads(hidden):
    return hidden.reshape(*hidden.shape[:2], -1, HEAD_DIM).swapaxes(1, 2)


@dataclass
class Step:
    """`inputs` has those that are given, by ONNX's names, all as arrays."""

    inputs: dict
    attributes: dict
    lengths: np.ndarray
    block_mask: np.ndarray = None

    @property
    def tokens(self):
        return self.inputs["query"].shape[1]

    @property
    def is_prompt(self):
        return self.inputs["total_sequence_length"] == self.tokens

    def run(self, device, convert=np.copy):
        is_sparse = self.block_mask is not None
        operator = foveal.onnx.sparse_attention if is_sparse else foveal.onnx.group_query_attention
        inputs = {name: convert(array) for name, array in self.inputs.items()}
        return [np.asarray(x) for x in operator(**inputs, **self.attributes, device=device)]

    def new_rows(self, sequence):
        names = [name for name in ("query", "key", "value") if name in self.inputs]
        rows = split_heads(np.concatenate([self.inputs[name] for name in names], axis=2))
        count = min(self.tokens, self.lengths[sequence])
        q, k, v = np.split(
            rows[sequence : sequence + 1, :, :count], [HEADS, HEADS + KV_HEADS], axis=1
        )
        if not self.attributes.get("do_rotary"):
            return q, k, v
        positions = np.arange(count) + self.lengths[sequence] - count
        if (ids := self.inputs.get("position_ids")) is not None:
            positions = ids[0, 0] + positions if self.is_prompt else ids[sequence]
        cos, sin = (self.inputs[name].astype(np.float64) for name in ("cos_cache", "sin_cache"))
        rotary = foveal.Rotary(cos, sin, self.attributes["rotary_interleaved"])
        return rotated(q, rotary, positions), rotated(k, rotary, positions), v

    def expected(self, sequence):
        """A sequence's output, the norms that measure its errors, and its keys and values."""
        q, k, v = self.new_rows(sequence)
        length, count = self.lengths[sequence], q.shape[2]
        if length > count:
            k, v = (
                np.concatenate([self.inputs[name][[sequence], :, : length - count], new], axis=2)
                for name, new in (("past_key", k.astype(np.float64)), ("past_value", v))
            )
        mask = self.inputs.get("attention_bias")
        if mask is not None:
            mask = mask[sequence % len(mask), :, :count, :length]
        if self.block_mask is not None:
            size = self.attributes["sparse_block_size"]
            mask = listed_keys(self.block_mask, size, HEADS, range(length - count, length), length)
        window = self.attributes.get("local_window_size", -1)
        zero_sinks = np.zeros(HEADS) if self.attributes.get("smooth_softmax") else None
        out, _, norm = reference(
            q,
            k,
            v,
            scale=self.attributes.get("scale"),
            softcap=self.attributes.get("softcap"),
            causal=True,
            window=window if window > 0 else None,
            mask=mask,
            sinks=self.inputs.get("head_sink", zero_sinks),
        )
        return out[0], norm[0], k[0].astype(np.float64), v[0].astype(np.float64)

    def assert_close(self, sequence, found, expected, tolerances=1):
        """Each is the sequence's output [heads, tokens, head_dim], then its two caches."""
        _, norm, *_ = self.expected(sequence)
        tolerance = tolerances * TOLERANCES[self.inputs["query"].dtype]
        found, expected = ([x.astype(np.float64) for x in side] for side in (found, expected))
        count, length = norm.shape[1], self.lengths[sequence]
        errors = np.linalg.norm(found[0][:, :count] - expected[0][:, :count], axis=2)
        assert np.all(errors <= tolerance * norm)
        for cache, wanted in zip(found[1:], expected[1:], strict=True):
            errors = np.linalg.norm(cache[:, :length] - wanted[:, :length], axis=2)
            assert np.all(errors <= tolerance * np.linalg.norm(wanted[:, :length], axis=2))

    def assert_right(self, results):
        for sequence, length in enumerate(self.lengths):
            out, _, k, v = self.expected(sequence)
            found = sequence_of(results, sequence)
            self.assert_close(sequence, found, (out, k, v))
            assert not found[0][:, out.shape[1] :].any()
            for name, cache in zip(("past_key", "past_value"), found[1:], strict=True):
                past = self.inputs.get(name)
                is_in_place = past is not None and past.shape[2] == cache.shape[1]
                beyond = past[sequence, :, length:] if is_in_place else 0
                assert np.all(cache[:, length:] == beyond)


def sequence_of(results, sequence):
    return split_heads(results[0])[sequence], results[1][sequence], results[2][sequence]


def random_step(generator, dtype, phase, is_packed, rotary, batch):
    tokens = {"prompt": generator.integers(40, 140), "chunk": generator.integers(2, 40)}.get(
        phase, 1
    )
    total = tokens if phase == "prompt" else generator.integers(tokens + 30, CAPACITY + 1)
    lengths = generator.integers(1 if phase == "prompt" else tokens + 1, total + 1, batch)
    lengths[-1] = total

    def normal(*shape):
        return generator.standard_normal(shape).astype(dtype)

    inputs = {"query": normal(batch, tokens, (HEADS + 2 * KV_HEADS * is_packed) * HEAD_DIM)}
    for name in () if is_packed else ("key", "value"):
        inputs[name] = normal(batch, tokens, KV_HEADS * HEAD_DIM)
    for name in ("past_key", "past_value"):
        inputs[name] = normal(batch, KV_HEADS, CAPACITY, HEAD_DIM)
    inputs["total_sequence_length"] = np.array(total, np.int32)
    attributes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS}
    if generator.integers(2):
        attributes["scale"] = 0.1
    if rotary:
        tables = rotary_tables(256, generator.choice([8, 16]))
        inputs["cos_cache"], inputs["sin_cache"] = (table.astype(dtype) for table in tables)
        attributes.update(do_rotary=1, rotary_interleaved=int(rotary == "interleaved"))
    return Step(inputs, attributes, lengths)


def sparse_step(seed, dtype, phase, is_packed, rotary, block_size=16, has_diagonal=False):
    generator = np.random.default_rng(seed)
    step = random_step(generator, dtype, phase, is_packed, rotary, batch=3)
    rows = -(-CAPACITY // block_size)
    mask = generator.random((generator.choice([2, 4]), rows, rows)) < 0.5
    step.block_mask = np.tril(mask) | np.eye(rows, dtype=bool) if has_diagonal else mask
    layout = foveal.BlockLayout.from_mask(step.block_mask, block_size)
    step.attributes["sparse_block_size"] = block_size
    step.inputs.update(
        block_row_indices=layout.row_offsets,
        block_col_indices=layout.columns,
        key_total_sequence_lengths=step.lengths.astype(np.int32),
    )
    return step


def grouped_step(seed, dtype, phase, is_packed, rotary, past="roomy", batch=3):
    generator = np.random.default_rng(seed)
    step = random_step(generator, dtype, phase, is_packed, rotary, batch)
    inputs, total = step.inputs, step.lengths[-1]
    inputs["seqlens_k"] = (step.lengths - 1).astype(np.int32)
    for name in ("past_key", "past_value") if past != "roomy" else ():
        inputs[name] = inputs[name][:, :, : total - step.tokens].copy()
        if past == "absent" and step.is_prompt:
            del inputs[name]
    bias_shape = (generator.choice([1, batch]), generator.choice([1, HEADS]), step.tokens, total)
    optional_inputs = {
        "attention_bias": generator.standard_normal(bias_shape).astype(dtype),
        "head_sink": generator.standard_normal(HEADS).astype(dtype),
        "position_ids": generator.integers(0, 100, (batch, step.tokens)),
    }
    optional_attributes = {"softcap": 2.0, "local_window_size": 21, "smooth_softmax": 1}
    for chosen, options in ((inputs, optional_inputs), (step.attributes, optional_attributes)):
        chosen.update({name: x for name, x in options.items() if generator.integers(3) == 0})
    return step
