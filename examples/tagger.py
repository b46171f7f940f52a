"""A bidirectional LSTM that tags each word of padded sentences: `python -m examples.tagger`."""

from typing import Final, Generic, TypeVar

import torch

from typednn import LSTM, Dim, Dropout, Embedding, Float, Linear, Long, Module, choose_device
from typednn.dims import B, D, T

Vocab = TypeVar("Vocab")
Width = TypeVar("Width")
Hidden = TypeVar("Hidden")
Tags = TypeVar("Tags")

LAYERS: Final = 2
NO_TAG: Final = -100


class Tagger(Module[D], Generic[D, Vocab, Width, Hidden, Tags]):
    def __init__(self, vocab: Dim[Vocab], width: Dim[Width], hidden: Dim[Hidden], tags: Dim[Tags], device: D) -> None:
        super().__init__(device)
        self.hidden = hidden
        self.embedding = Embedding(vocab, width, device=device)
        self.lstm = LSTM(width, hidden, num_layers=LAYERS, bidirectional=True, device=device)
        self.dropout = Dropout(0.1)
        self.out = Linear(2 * hidden, tags, device=device)

    def forward(self, words: Long[D, B, T]) -> Float[D, B, T, Tags]:
        x = self.embedding(words).transpose(0, 1)
        h = torch.zeros(2 * LAYERS, words.size(0), self.hidden, device=words.device)
        c = torch.zeros(2 * LAYERS, words.size(0), self.hidden, device=words.device)
        x, _ = self.lstm(x, (h, c))
        return self.out(self.dropout(x.transpose(0, 1)))


def main(device: D) -> Float[D]:
    """Takes one training step on random sentences, and returns the loss."""
    model = Tagger(vocab=40, width=12, hidden=8, tags=5, device=device)
    optimizer = torch.optim.Adam(model.parameters())
    criterion = torch.nn.CrossEntropyLoss(ignore_index=NO_TAG)
    words, tags = torch.randint(40, (3, 7)).to(device), torch.randint(5, (3, 7)).to(device)
    lengths = torch.tensor([7, 4, 6], device=device)
    real = torch.arange(words.size(1), device=device) < lengths.unsqueeze(1)

    scores = model(words)
    loss = criterion(scores.permute(0, 2, 1), tags.masked_fill(~real, NO_TAG))
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()

    accuracy = (scores.argmax(dim=-1) == tags)[real].float().mean()
    print(f"accuracy {accuracy.item():.2f}")
    return loss.detach()


if __name__ == "__main__":
    print(f"loss {main(choose_device()):.3f}")
