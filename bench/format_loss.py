"""What each format of the cache costs a language model: `python -m bench.format_loss`.

The text is Python's language reference, as it comes with the interpreter.
"""

import argparse
from pydoc_data.topics import topics

import foveal.transformers
import torch
import transformers

FORMATS = ["float16", "int8", "q8_0", "float8_e4m3fn", "q5_1", "q5_0", "q4_1", "q4_0", "q8_0,q4_0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--passages", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=1024, help="of each passage")
    parser.add_argument("--device")
    parser.add_argument("formats", nargs="*", default=FORMATS, help="such as q8_0, or K's,V's")
    given = parser.parse_args()

    foveal.transformers.register(given.device)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        given.model, dtype=torch.float32, attn_implementation="foveal"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    text = tokenizer("\n".join(sorted(set(topics.values()))), return_tensors="pt", verbose=False)
    passages = text.input_ids[0].unfold(0, given.tokens, given.tokens)
    passages = passages[:: max(len(passages) // given.passages, 1)][: given.passages]

    def log_probabilities(passage: torch.Tensor, formats: str) -> torch.Tensor:
        names = formats.split(",")
        cache = foveal.transformers.Cache(dtype=(names[0], names[-1]))
        return model(passage[None], past_key_values=cache).logits[0, :-1].log_softmax(1)

    losses = {name: torch.zeros(2) for name in ["float32", *given.formats]}
    with torch.inference_mode():
        for passage in passages:
            exact = log_probabilities(passage, "float32")
            for name in losses:
                found = exact if name == "float32" else log_probabilities(passage, name)
                surprise = torch.nn.functional.nll_loss(found, passage[1:])
                divergence = (exact.exp() * (exact - found)).sum(1).mean()
                losses[name] = losses[name] + torch.stack([surprise, divergence]) / len(passages)
    print(f"{'format':<16}{'perplexity':>12}{'KL divergence':>16}")
    for name, (surprise, divergence) in losses.items():
        print(f"{name:<16}{surprise.exp():>12.3f}{divergence:>16.5f}")


if __name__ == "__main__":
    main()
