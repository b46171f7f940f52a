"""Continues a text with a pretrained GPT-2: `python -m examples.generate [PROMPT] [--tokens N]`."""

import argparse
import re
from typing import TypeAlias

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from examples.gpt2 import GPT2, Config
from typednn import Meta, choose_device, load_copy
from typednn.dims import D, L

DistilGPT2: TypeAlias = GPT2[D, L[50257], L[768], L[12]]

REPOSITORY = "distilbert/distilgpt2"
CONFIG = Config(vocab_size=50257, n_embd=768, n_head=12, n_layer=6, n_positions=1024)


def rename(key: str) -> str | None:
    """Drops the stored causal masks, which our attention makes for itself, and the prefix of the other keys."""
    if re.search(r"\.attn\.(masked_)?bias$", key):
        return None
    return key.removeprefix("transformer.")


def convert(name: str, stored: torch.Tensor) -> torch.Tensor:
    """Turns the matrices from `(in, out)` to `(out, in)`. It goes by name: `attn.c_proj` is square and fits both."""
    return stored.T if name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight")) else stored


def pretrained_gpt2(device: D) -> DistilGPT2[D]:
    path = hf_hub_download(REPOSITORY, "model.safetensors")
    return load_copy(GPT2(CONFIG, Meta()), path, device, rename=rename, convert=convert).eval()


def pretrained_tokenizer() -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))


def complete(model: DistilGPT2[D], tokenizer: Tokenizer, prompt: str, count: int) -> str:
    """The prompt, followed by `count` tokens that are each the most likely."""
    ids = tokenizer.encode(prompt).ids
    if not ids:
        raise ValueError("the prompt is empty")
    if count < 0:
        raise ValueError(f"the number of tokens to add must be 0 or more, got {count}")
    if len(ids) + count > CONFIG.n_positions:
        raise ValueError(f"the model takes {CONFIG.n_positions} tokens, got {len(ids)} in the prompt and {count} more")
    tokens = torch.tensor([ids], dtype=torch.int64, device=model.device)
    return tokenizer.decode(model.generate(tokens, count)[0].tolist())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Neural networks are")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add (default: %(default)s)")
    options = parser.parse_args(arguments)

    model, tokenizer = pretrained_gpt2(choose_device()), pretrained_tokenizer()
    try:
        print(complete(model, tokenizer, options.prompt, options.tokens))
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
