"""Llama, with rotary positions, grouped queries and a key-value cache: `python -m examples.llama`.

Its sizes are named, so no class needs a type parameter but its device.
"""

from dataclasses import dataclass
from typing import Generic, TypeAlias
from typing import Literal as L

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from typednn import Dim, Embedding, Float, Linear, Long, Module, ModuleList, choose_device
from typednn.dims import B, Batch, D, S, T

Vocab: TypeAlias = L["vocab"]
Width: TypeAlias = L["width"]
Heads: TypeAlias = L["heads"]
KvHeads: TypeAlias = L["kv_heads"]
HeadDim: TypeAlias = L["head_dim"]


@dataclass(frozen=True)
class Config:
    vocab: Dim[Vocab]
    width: Dim[Width]
    hidden: Dim[L["hidden"]]
    heads: Dim[Heads]
    kv_heads: Dim[KvHeads]
    head_dim: Dim[HeadDim]
    layers: int
    max_length: int = 64
    rope_theta: float = 10_000.0


class Cache(Generic[D, B]):
    """The keys and values of the positions seen so far, in one block."""

    def __init__(self, config: Config, batch: Dim[B], device: D) -> None:
        self.keys = torch.zeros(batch, config.kv_heads, config.max_length, config.head_dim, device=device)
        self.values = torch.zeros_like(self.keys)

    def update(
        self, start: int, k: Float[D, B, KvHeads, T, HeadDim], v: Float[D, B, KvHeads, T, HeadDim]
    ) -> tuple[Float[D, B, KvHeads, int, HeadDim], Float[D, B, KvHeads, int, HeadDim]]:
        end = start + k.size(2)
        self.keys[:, :, start:end] = k
        self.values[:, :, start:end] = v
        return self.keys[:, :, :end], self.values[:, :, :end]


class RMSNorm(Module[D]):
    def __init__(self, width: Dim[Width], device: D, eps: float = 1e-5) -> None:
        super().__init__(device)
        self.weight = torch.nn.Parameter(torch.ones(width, device=device))
        self.eps = eps

    def forward(self, x: Float[D, *Batch, Width]) -> Float[D, *Batch, Width]:
        variance = x.float().pow(2).mean(dim=-1, keepdim=True)
        return self.weight * (x * torch.rsqrt(variance + self.eps)).type_as(x)


class Rotary(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        exponents = torch.arange(0, config.head_dim, 2, device=device).float() / config.head_dim
        self.register_buffer("inv_freq", 1.0 / config.rope_theta**exponents, persistent=False)

    def forward(self, positions: Long[D, T]) -> tuple[Float[D, T, HeadDim], Float[D, T, HeadDim]]:
        angles = torch.outer(positions.float(), self.inv_freq)
        angles = torch.cat((angles, angles), dim=-1)
        return angles.cos(), angles.sin()


def rotate(
    x: Float[D, B, S, T, HeadDim], cos: Float[D, T, HeadDim], sin: Float[D, T, HeadDim]
) -> Float[D, B, S, T, HeadDim]:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


class Attention(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.heads, self.kv_heads, self.head_dim = config.heads, config.kv_heads, config.head_dim
        self.q_proj = Linear(config.width, config.heads * config.head_dim, bias=False, device=device)
        self.k_proj = Linear(config.width, config.kv_heads * config.head_dim, bias=False, device=device)
        self.v_proj = Linear(config.width, config.kv_heads * config.head_dim, bias=False, device=device)
        self.o_proj = Linear(config.heads * config.head_dim, config.width, bias=False, device=device)

    def forward(
        self,
        x: Float[D, B, T, Width],
        rotary: tuple[Float[D, T, HeadDim], Float[D, T, HeadDim]],
        cache: Cache[D, B] | None = None,
        start: int = 0,
    ) -> Float[D, B, T, Width]:
        batch, length, _ = x.shape
        q = self.q_proj(x).view(batch, length, self.heads, self.head_dim).transpose(1, 2)
        k = self.k_proj(x).view(batch, length, self.kv_heads, self.head_dim).transpose(1, 2)
        v = self.v_proj(x).view(batch, length, self.kv_heads, self.head_dim).transpose(1, 2)
        q, k = rotate(q, *rotary), rotate(k, *rotary)
        if cache is not None:
            k, v = cache.update(start, k, v)
        k = k.repeat_interleave(self.heads // self.kv_heads, dim=1)
        v = v.repeat_interleave(self.heads // self.kv_heads, dim=1)

        scores = q @ k.transpose(-2, -1) * self.head_dim**-0.5
        mask = torch.full((length, k.size(2)), float("-inf"), device=x.device).triu(start + 1)
        weights = F.softmax((scores + mask).float(), dim=-1).type_as(q)
        return self.o_proj((weights @ v).transpose(1, 2).reshape(batch, length, -1))


class FeedForward(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.gate_proj = Linear(config.width, config.hidden, bias=False, device=device)
        self.up_proj = Linear(config.width, config.hidden, bias=False, device=device)
        self.down_proj = Linear(config.hidden, config.width, bias=False, device=device)

    def forward(self, x: Float[D, *Batch, Width]) -> Float[D, *Batch, Width]:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Block(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.input_layernorm = RMSNorm(config.width, device)
        self.self_attn = Attention(config, device)
        self.post_attention_layernorm = RMSNorm(config.width, device)
        self.mlp = FeedForward(config, device)

    def forward(
        self,
        x: Float[D, B, T, Width],
        rotary: tuple[Float[D, T, HeadDim], Float[D, T, HeadDim]],
        cache: Cache[D, B] | None = None,
        start: int = 0,
    ) -> Float[D, B, T, Width]:
        x = x + self.self_attn(self.input_layernorm(x), rotary, cache, start)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(Module[D]):
    def __init__(self, config: Config, device: D) -> None:
        super().__init__(device)
        self.config = config
        self.embed_tokens = Embedding(config.vocab, config.width, device=device)
        self.rotary = Rotary(config, device)
        self.layers = ModuleList([Block(config, device) for _ in range(config.layers)])
        self.norm = RMSNorm(config.width, device)
        self.lm_head = Linear(config.width, config.vocab, bias=False, device=device)

    def forward(
        self, tokens: Long[D, B, T], caches: list[Cache[D, B]] | None = None, start: int = 0
    ) -> Float[D, B, T, Vocab]:
        x = self.embed_tokens(tokens)
        rotary = self.rotary(torch.arange(start, start + tokens.shape[1], device=tokens.device))
        for index, layer in enumerate(self.layers):
            if caches is None:
                x = checkpoint(layer, x, rotary, use_reentrant=False)
            else:
                x = layer(x, rotary, caches[index], start)
        return self.lm_head(self.norm(x))

    @torch.no_grad()
    def generate(self, prompt: Long[D, B, T], count: int, top_k: int = 5) -> Long[D, B, int]:
        caches = [Cache(self.config, prompt.shape[0], self.device) for _ in self.layers]
        pieces, start = [prompt], 0
        for _ in range(count):
            logits = self(pieces[-1], caches, start)[:, -1]
            start += pieces[-1].shape[1]
            best, indices = logits.topk(top_k, dim=-1)
            choice = torch.multinomial(best.softmax(dim=-1), 1)
            pieces.append(indices.gather(-1, choice))
        return torch.cat(pieces, dim=1)


def main(device: D) -> Float[D]:
    """Takes one training step on random tokens, continues them, and returns the loss."""
    config = Config(vocab=50, width=20, hidden=28, heads=6, kv_heads=2, head_dim=4, layers=2)
    model = Llama(config, device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(config.vocab, (3, 8)).to(device)

    logits = model(tokens[:, :-1])
    loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()

    print(model.generate(tokens, 2).cpu().numpy())
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
