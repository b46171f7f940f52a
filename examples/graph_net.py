"""A graph classifier whose halves are on two devices: `python -m examples.graph_net`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import torch
import torch.nn.functional as F

from typednn import (
    Cpu,
    Cuda,
    Dim,
    Float,
    LayerNorm,
    Linear,
    Long,
    Module,
    ModuleList,
    Pinned,
    ReLU,
    Sequential,
    to_device,
)
from typednn.dims import D2, C, D, E, G, H, K, L, N


@dataclass
class Graphs(Generic[D, N, E, G, C]):
    """`G` graphs as one, with `N` nodes and `E` edges in all."""

    x: Float[D, N, C]
    edges: Long[D, L[2], E]
    graph_of_node: Long[D, N]
    labels: Long[D, G]


def random_graph(nodes: Dim[N], edges: Dim[E], features: Dim[C], classes: int) -> Graphs[Cpu, N, E, L[1], C]:
    return Graphs(
        x=torch.randn(nodes, features),
        edges=torch.randint(nodes, (2, edges)),
        graph_of_node=torch.zeros(nodes, dtype=torch.long),
        labels=torch.randint(classes, (1,)),
    )


def collate(graphs: Sequence[Graphs[Cpu, Any, Any, L[1], C]]) -> Graphs[Cpu, int, int, int, C]:
    sizes = torch.tensor([graph.x.size(0) for graph in graphs])
    offsets = sizes.cumsum(dim=0) - sizes
    return Graphs(
        x=torch.cat([graph.x for graph in graphs], dim=0),
        edges=torch.cat([graph.edges + offset for graph, offset in zip(graphs, offsets, strict=True)], dim=1),
        graph_of_node=torch.arange(len(graphs)).repeat_interleave(sizes),
        labels=torch.cat([graph.labels for graph in graphs]),
    )


def scatter_mean(values: Float[D, E, C], index: Long[D, E], count: Dim[N]) -> Float[D, N, C]:
    total = torch.zeros(count, values.size(1), device=values.device).index_add_(0, index, values)
    seen = torch.zeros(count, device=values.device).index_add_(0, index, torch.ones(len(index), device=index.device))
    return total / seen.clamp(min=1).unsqueeze(-1)


class MessagePassing(Module[D], Generic[D, H]):
    def __init__(self, width: Dim[H], hidden: Dim[K], device: D) -> None:
        super().__init__(device)
        self.message = Sequential(
            Linear(2 * width, hidden, device=device), ReLU(), Linear(hidden, width, device=device)
        )
        self.gate = torch.nn.Parameter(torch.zeros(width, device=device))
        self.update = Linear(2 * width, width, device=device)
        self.norm = LayerNorm(width, device=device)

    def forward(self, x: Float[D, N, H], edges: Long[D, L[2], E]) -> Float[D, N, H]:
        source, target = edges
        messages = self.message(torch.cat([x[source], x[target]], dim=-1))
        messages = messages * (messages @ self.gate).sigmoid().unsqueeze(1)
        received = scatter_mean(messages, target, x.size(0))
        return self.norm(x + self.update(torch.cat([x, received], dim=1)))


class Stage(Module[D], Generic[D, H]):
    def __init__(self, width: Dim[H], depth: int, device: D) -> None:
        super().__init__(device)
        self.layers = ModuleList(MessagePassing(width, 3 * width, device) for _ in range(depth))

    def forward(self, x: Float[D, N, H], edges: Long[D, L[2], E]) -> Float[D, N, H]:
        for layer in self.layers:
            x = layer(x, edges)
        return x


class GraphNet(Module[D], Generic[D, D2, C, K]):
    def __init__(self, features: Dim[C], width: Dim[H], classes: Dim[K], first: D, second: D2) -> None:
        super().__init__(first)
        self.embed = Linear(features, width, device=first)
        self.front = Stage(width, 2, first)
        self.back = Pinned(Stage(width, 1, second))
        self.head = Pinned(Linear(width, classes, device=second))

    def forward(self, graphs: Graphs[D, N, E, G, C]) -> Float[D2, G, K]:
        x = self.front(self.embed(graphs.x), graphs.edges)
        second = self.back.device
        x = self.back(x.to(second), graphs.edges.to(second))
        return self.head(scatter_mean(x, graphs.graph_of_node.to(second), len(graphs.labels)))


def accuracy(predict: Callable[[Graphs[D, N, E, G, C]], Float[D2, G, K]], graphs: Graphs[D, N, E, G, C]) -> float:
    guesses = predict(graphs).argmax(dim=-1)
    return (guesses.cpu() == graphs.labels.cpu()).float().mean().item()


def main(first: D, second: D2) -> Float[D2]:
    """Takes one training step on random graphs, and returns the loss."""
    model = GraphNet(7, 12, 4, first, second)
    optimizer = torch.optim.Adam(model.parameters())
    graphs = to_device(collate([random_graph(nodes, 11, 7, 4) for nodes in (5, 6, 9)]), first)

    weights = torch.ones(4, device=second)
    loss = F.cross_entropy(model(graphs), graphs.labels.to(second), weight=weights)
    loss.backward()
    optimizer.step()

    print(f"accuracy {accuracy(model, graphs):.2f}")
    return loss.detach()


if __name__ == "__main__":
    loss = main(Cuda(0), Cuda(1)) if torch.cuda.device_count() > 1 else main(Cpu(), Cpu())
    print(f"loss {loss:.3f}")
