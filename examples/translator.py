"""An encoder-decoder transformer with greedy decoding: `python -m examples.translator`."""

import math
from typing import Final, Generic, TypeVar

import torch
import torch.nn.functional as F

from typednn import Dim, Embedding, Float, Linear, Long, Module, Transformer, choose_device
from typednn.dims import B, D, S, T

Source = TypeVar("Source")
Target = TypeVar("Target")
Width = TypeVar("Width")
Heads = TypeVar("Heads")

PAD: Final = 0
START: Final = 1


def sinusoids(length: Dim[T], width: Dim[Width], device: D) -> Float[D, T, Width]:
    positions = torch.arange(length, device=device).unsqueeze(1)
    rates = torch.exp(torch.arange(width // 2, device=device) * (-2 * math.log(10000.0) / width))
    angles = positions * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class TokenEmbedding(Module[D], Generic[D, Source, Width]):
    def __init__(self, vocab: Dim[Source], width: Dim[Width], device: D) -> None:
        super().__init__(device)
        self.width = width
        self.table = Embedding(vocab, width, padding_idx=PAD, device=device)

    def forward(self, tokens: Long[D, B, T]) -> Float[D, B, T, Width]:
        return self.table(tokens) * math.sqrt(self.width) + sinusoids(tokens.size(1), self.width, self.device)


class Translator(Module[D], Generic[D, Source, Target, Width, Heads]):
    def __init__(
        self, source_vocab: Dim[Source], target_vocab: Dim[Target], width: Dim[Width], heads: Dim[Heads], device: D
    ) -> None:
        super().__init__(device)
        self.source_embedding = TokenEmbedding(source_vocab, width, device)
        self.target_embedding = TokenEmbedding(target_vocab, width, device)
        self.transformer = Transformer(width, heads, 4 * width, 2, device=device)
        self.generator = Linear(width, target_vocab, device=device)

    def forward(self, source: Long[D, B, S], target: Long[D, B, T]) -> Float[D, B, T, Target]:
        length = target.size(1)
        future = torch.triu(torch.ones(length, length, dtype=torch.bool, device=target.device), diagonal=1)
        padding = source == PAD
        decoded = self.transformer(
            self.source_embedding(source),
            self.target_embedding(target),
            tgt_mask=future,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return self.generator(decoded)

    @torch.no_grad()
    def translate(self, source: Long[D, B, S], length: int) -> Long[D, B, int]:
        padding = source == PAD
        memory = self.transformer.encoder(self.source_embedding(source), src_key_padding_mask=padding)
        target = torch.full((source.size(0), 1), START, dtype=torch.long, device=source.device)
        for _ in range(length):
            decoded = self.transformer.decoder(
                self.target_embedding(target), memory, memory_key_padding_mask=padding, tgt_is_causal=True
            )
            best = self.generator(decoded[:, -1]).argmax(dim=-1)
            target = torch.cat([target, best.unsqueeze(1)], dim=1)
        return target


def main(device: D) -> Float[D]:
    """Takes one training step on random sentence pairs, translates them, and returns the loss."""
    model = Translator(source_vocab=30, target_vocab=40, width=16, heads=2, device=device)
    optimizer = torch.optim.Adam(model.parameters())
    source, target = torch.randint(30, (3, 9)).to(device), torch.randint(40, (3, 6)).to(device)

    logits = model(source, target[:, :-1])
    loss = F.cross_entropy(logits.transpose(1, 2), target[:, 1:], ignore_index=PAD)
    loss.backward()
    optimizer.step()

    print(model.eval().translate(source, 2).cpu().numpy())
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
