"""Write the bundled sample: one layer's attention inputs and output from a real language model.

Run it as `python samples/capture.py`. It needs torch, transformers and safetensors.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AttentionInterface, AttentionMaskInterface, AutoModel, AutoTokenizer
from transformers.masking_utils import eager_mask
from transformers.models.llama.modeling_llama import eager_attention_forward

MODEL = "HuggingFaceTB/SmolLM2-135M"
MODEL_LICENCE = "Apache-2.0"
LAYER = 15
# About 1 MB, and no multiple of a tile size, so that kernels meet a partial tile.
TOKEN_COUNT = 317

TEXT_CREDIT = "Abraham Lincoln, the Gettysburg Address (1863), public domain"
TEXT = """\
Four score and seven years ago our fathers brought forth on this continent, a new nation, \
conceived in Liberty, and dedicated to the proposition that all men are created equal.

Now we are engaged in a great civil war, testing whether that nation, or any nation so conceived \
and so dedicated, can long endure. We are met on a great battle-field of that war. We have come \
to dedicate a portion of that field, as a final resting place for those who here gave their lives \
that that nation might live. It is altogether fitting and proper that we should do this.

But, in a larger sense, we can not dedicate -- we can not consecrate -- we can not hallow -- this \
ground. The brave men, living and dead, who struggled here, have consecrated it, far above our \
poor power to add or detract. The world will little note, nor long remember what we say here, but \
it can never forget what they did here. It is for us the living, rather, to be dedicated here to \
the unfinished work which they who fought here have thus far so nobly advanced. It is rather for \
us to be here dedicated to the great task remaining before us -- that from these honored dead we \
take increased devotion to that cause for which they gave the last full measure of devotion -- \
that we here highly resolve that these dead shall not have died in vain -- that this nation, \
under God, shall have a new birth of freedom -- and that government of the people, by the people, \
for the people, shall not perish from the earth.
"""


def capture_layer() -> dict[str, torch.Tensor]:
    """Run the model in float32; return the layer's tensors as float16 [1, heads, tokens, 64]."""
    captured: dict[str, torch.Tensor] = {}

    def recording_attention(
        module: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        output, weights = eager_attention_forward(module, q, k, v, *args, **kwargs)
        if module.layer_idx == LAYER:
            captured.update(q=q, k=k, v=v, expected=output.transpose(1, 2))
        return output, weights

    AttentionInterface.register("recording", recording_attention)
    # A function with no mask registered under its name is given none, and would not be causal.
    AttentionMaskInterface.register("recording", eager_mask)

    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids
    if tokens.shape[1] < TOKEN_COUNT:
        raise ValueError(f"the text has {tokens.shape[1]} tokens, fewer than {TOKEN_COUNT}")
    model = AutoModel.from_pretrained(MODEL, dtype=torch.float32, attn_implementation="recording")
    with torch.no_grad():
        model(tokens[:, :TOKEN_COUNT])
    return {name: tensor.half().contiguous() for name, tensor in captured.items()}


def worst_row_error(tensors: dict[str, torch.Tensor]) -> float:
    """The largest relative L2 error of a row of `expected`, against float64 on the stored data."""
    q, k, v, expected = (tensors[name].double() for name in ("q", "k", "v", "expected"))
    exact = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=True, enable_gqa=True
    )
    return float(((expected - exact).norm(dim=-1) / exact.norm(dim=-1)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_output = Path(__file__).with_name("smollm2_layer.safetensors")
    parser.add_argument("--output", type=Path, default=default_output)
    output = parser.parse_args().output

    tensors = capture_layer()
    metadata = {
        "model": MODEL,
        "layer": str(LAYER),
        "licence": MODEL_LICENCE,
        "text": TEXT_CREDIT,
        "causal": "true",
    }
    save_file(tensors, output, metadata)
    print(f"wrote {output}; worst row error against float64: {worst_row_error(tensors):.2e}")


if __name__ == "__main__":
    main()
