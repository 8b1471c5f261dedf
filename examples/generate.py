"""Streams a chat model's answer, with its attention and its cache on Foveal's device."""

import argparse
import sys
import time

import foveal.transformers
import torch
import transformers

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev generate", description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", help=f"a name or a folder; by default {', else '.join(MODELS)}")
    parser.add_argument("--device", help="such as cpu, vulkan or webgpu; by default the best")
    parser.add_argument("--max-new-tokens", type=int, default=128)
    arguments = parser.parse_args()
    if not arguments.prompt:
        parser.error("the prompt is empty")
    return arguments


def load_first(names: tuple[str, ...]) -> transformers.PreTrainedModel:
    for name in names:
        try:
            return transformers.AutoModelForCausalLM.from_pretrained(
                name, attn_implementation="foveal", dtype=torch.float32
            )
        except OSError as error:
            print(f"Cannot load {name}: {error}", file=sys.stderr)
    sys.exit(1)


def generate(arguments: argparse.Namespace) -> None:
    device = foveal.Device(arguments.device)
    foveal.transformers.register(device)
    model = load_first((arguments.model,) if arguments.model else MODELS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.name_or_path)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": arguments.prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(arguments.prompt, return_tensors="pt")

    start = time.perf_counter()
    tokens = model.generate(
        **inputs,
        past_key_values=foveal.transformers.Cache(),
        max_new_tokens=arguments.max_new_tokens,
        do_sample=False,
        streamer=transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
    )
    count, seconds = tokens.shape[1] - inputs["input_ids"].shape[1], time.perf_counter() - start
    print(
        f"{count} tokens in {seconds:.1f} s, with attention on {device.info.name}", file=sys.stderr
    )


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    try:
        generate(parse_arguments())
    except (ValueError, foveal.Error) as error:
        sys.exit(f"generate: {error}")
