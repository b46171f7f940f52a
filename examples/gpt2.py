"""GPT-2 with hand-written attention and a key-value cache: `python -m examples.gpt2`.

The names are those of the Hugging Face model, which stores the four matrices of each block transposed.
"""

import math
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import torch
import torch.nn.functional as F

from typednn import Dim, Div, Embedding, Float, LayerNorm, Linear, Long, Module, ModuleList, choose_device
from typednn.dims import B, D, T

Seen = TypeVar("Seen")
Vocab = TypeVar("Vocab")
Width = TypeVar("Width")
Heads = TypeVar("Heads")

# The keys and values of every position seen so far, in one block.
Past: TypeAlias = tuple[Float[D, B, Heads, Seen, Div[Width, Heads]], Float[D, B, Heads, Seen, Div[Width, Heads]]]


@dataclass(frozen=True)
class Config(Generic[Vocab, Width, Heads]):
    vocab_size: Dim[Vocab]
    n_embd: Dim[Width]
    n_head: Dim[Heads]
    n_layer: int
    n_positions: int


SMALL = Config(vocab_size=50257, n_embd=768, n_head=12, n_layer=12, n_positions=1024)


class Attention(Module[D], Generic[D, Width, Heads]):
    def __init__(self, config: Config[Vocab, Width, Heads], device: D) -> None:
        super().__init__(device)
        self.n_head = config.n_head
        self.c_attn = Linear(config.n_embd, 3 * config.n_embd, device=device)
        self.c_proj = Linear(config.n_embd, config.n_embd, device=device)

    def forward(
        self, x: Float[D, B, T, Width], past: Past[D, B, Heads, Seen, Width] | None = None
    ) -> tuple[Float[D, B, T, Width], Past[D, B, Heads, int, Width]]:
        batch, length, width = x.shape
        head_width = width // self.n_head
        q, k, v = self.c_attn(x).split(width, dim=2)
        q = q.view(batch, length, self.n_head, head_width).transpose(1, 2)
        k = k.view(batch, length, self.n_head, head_width).transpose(1, 2)
        v = v.view(batch, length, self.n_head, head_width).transpose(1, 2)
        if past is not None:
            k = torch.cat([past[0], k], dim=2)
            v = torch.cat([past[1], v], dim=2)

        scores = q @ k.transpose(-2, -1) / math.sqrt(head_width)
        seen = k.size(2)
        visible = torch.ones(length, seen, dtype=torch.bool, device=x.device).tril(seen - length)
        weights = F.softmax(scores.masked_fill(~visible, float("-inf")), dim=-1)
        y = (weights @ v).transpose(1, 2).contiguous().view(batch, length, width)
        return self.c_proj(y), (k, v)


class Mlp(Module[D], Generic[D, Width]):
    def __init__(self, width: Dim[Width], device: D) -> None:
        super().__init__(device)
        self.c_fc = Linear(width, 4 * width, device=device)
        self.c_proj = Linear(4 * width, width, device=device)

    def forward(self, x: Float[D, B, T, Width]) -> Float[D, B, T, Width]:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(Module[D], Generic[D, Width, Heads]):
    def __init__(self, config: Config[Vocab, Width, Heads], device: D) -> None:
        super().__init__(device)
        self.ln_1 = LayerNorm(config.n_embd, device=device)
        self.attn = Attention(config, device)
        self.ln_2 = LayerNorm(config.n_embd, device=device)
        self.mlp = Mlp(config.n_embd, device)

    def forward(
        self, x: Float[D, B, T, Width], past: Past[D, B, Heads, Seen, Width] | None = None
    ) -> tuple[Float[D, B, T, Width], Past[D, B, Heads, int, Width]]:
        attended, present = self.attn(self.ln_1(x), past)
        x = x + attended
        return x + self.mlp(self.ln_2(x)), present


class GPT2(Module[D], Generic[D, Vocab, Width, Heads]):
    def __init__(self, config: Config[Vocab, Width, Heads], device: D) -> None:
        super().__init__(device)
        self.wte = Embedding(config.vocab_size, config.n_embd, device=device)
        self.wpe = Embedding(config.n_positions, config.n_embd, device=device)
        self.h = ModuleList(Block(config, device) for _ in range(config.n_layer))
        self.ln_f = LayerNorm(config.n_embd, device=device)
        self.lm_head = Linear(config.n_embd, config.vocab_size, bias=False, device=device)
        self.lm_head.weight = self.wte.weight
        torch.nn.init.normal_(self.wte.weight, std=0.02)
        torch.nn.init.normal_(self.wpe.weight, std=0.01)

    def forward(
        self, tokens: Long[D, B, T], cache: list[Past[D, B, Heads, int, Width]] | None = None
    ) -> tuple[Float[D, B, T, Vocab], list[Past[D, B, Heads, int, Width]]]:
        """The logits of each next token, and the cache to pass with the tokens that follow."""
        start = cache[0][0].size(2) if cache else 0
        positions = start + torch.arange(tokens.size(1), device=tokens.device)
        x = self.wte(tokens) + self.wpe(positions)
        presents = []
        for index, block in enumerate(self.h):
            x, present = block(x, cache[index] if cache else None)
            presents.append(present)
        return self.lm_head(self.ln_f(x)), presents

    @torch.no_grad()
    def generate(self, tokens: Long[D, B, T], count: int) -> Long[D, B, int]:
        """The prompt, followed by `count` tokens that are each the most likely."""
        logits, cache = self(tokens)
        for _ in range(count):
            token = logits[:, -1].argmax(dim=-1, keepdim=True)
            tokens = torch.cat([tokens, token], dim=1)
            logits, cache = self(token, cache)
        return tokens


def main(device: D) -> Float[D]:
    """Takes one training step on random tokens, continues them, and returns the loss."""
    config = Config(vocab_size=50, n_embd=24, n_head=4, n_layer=2, n_positions=16)
    model = GPT2(config, device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(config.vocab_size, (3, 8)).to(device)

    logits, _ = model(tokens[:, :-1])
    loss = F.cross_entropy(logits.view(-1, config.vocab_size), tokens[:, 1:].reshape(-1))
    loss.backward()
    optimizer.step()

    print(model.generate(tokens, 2).cpu().numpy())
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
