"""Three training steps of a Llama with 6.7B weights, built on the CPU. An argument changes the number of layers."""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

if __name__ == "__main__":
    layers = int(sys.argv[1]) if sys.argv[1:] else 32
    config = LlamaConfig(num_hidden_layers=layers, use_cache=False)
    model = AutoModelForCausalLM.from_config(config).cuda()  # type: ignore[no-untyped-call]
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        tokens = torch.randint(32_000, (4, 2048)).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item())
