"""Ordinary training and inference jobs, which print their peaks of GPU memory as JSON.

`python benchmarks/memory_jobs.py [NAME...]` needs a GPU, and knows nothing of typednn.
"""

import gc
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

STEPS = 2


def train(
    model: Any,
    loss_of: Callable[[Any], Tensor],
    autocast: torch.dtype | None = None,
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW,
    accumulated: int = 1,
) -> None:
    model.cuda().train()
    stepper = optimizer([weight for weight in model.parameters() if weight.requires_grad], lr=1e-4)
    scaler = torch.amp.GradScaler(enabled=autocast == torch.float16)
    for _ in range(STEPS):
        for _ in range(accumulated):
            with torch.autocast("cuda", autocast or torch.bfloat16, enabled=autocast is not None):
                loss = loss_of(model)
            torch.autograd.backward(scaler.scale(loss))
        scaler.unscale_(stepper)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(stepper)
        scaler.update()
        stepper.zero_grad()


def build(kind: str, task: str, dtype: torch.dtype = torch.float32, attention: str | None = None, **sizes: Any) -> Any:
    config = transformers.AutoConfig.for_model(kind, **sizes)
    with torch.device("cuda"):
        return getattr(transformers, f"AutoModelFor{task}").from_config(
            config, dtype=dtype, attn_implementation=attention
        )


def llama(dtype: torch.dtype = torch.float32, attention: str | None = None, key_heads: int = 16) -> Any:
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 4, "num_attention_heads": 16}
    return build("llama", "CausalLM", dtype, attention, num_key_value_heads=key_heads, **sizes)


def on_text(batch: int, length: int, is_padded: bool = False) -> Callable[[Any], Tensor]:
    def loss_of(model: Any) -> Any:
        tokens, mask = torch.randint(1000, (batch, length)).cuda(), torch.ones(batch, length, dtype=torch.long)
        mask[0, -5:] = 0
        return model(input_ids=tokens, labels=tokens, attention_mask=mask.cuda() if is_padded else None).loss

    return loss_of


def on_images(batch: int) -> Callable[[Any], Tensor]:
    def loss_of(model: Any) -> Tensor:
        logits = model(torch.randn(batch, 3, 224, 224).cuda()).logits
        return F.cross_entropy(logits, torch.randint(2, (batch,)).cuda())

    return loss_of


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(self.block, (3, *widths), widths))
        pairs = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairs)
        self.up = nn.ModuleList(self.block(wide, narrow) for wide, narrow in pairs)
        self.head = nn.Conv2d(widths[0], 8, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
        return nn.Sequential(first, nn.GroupNorm(8, outputs), nn.SiLU(), second, nn.GroupNorm(8, outputs), nn.SiLU())

    def forward(self, x: Tensor) -> Any:
        skipped: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for grow, block, skip in zip(self.grow, self.up, skipped[-2::-1], strict=True):
            x = block(torch.cat([grow(x), skip], 1))
        return self.head(x)


def on_masks(model: Any) -> Tensor:
    return F.cross_entropy(model(torch.randn(4, 3, 256, 256).cuda()), torch.randint(8, (4, 256, 256)).cuda())


def with_checkpoints(model: Any) -> Any:
    model.gradient_checkpointing_enable()
    return model


def with_lora(model: Any) -> Any:
    import peft

    return peft.get_peft_model(model, peft.LoraConfig(r=16, lora_dropout=0.05, target_modules="all-linear"))


def stock_transformer() -> None:
    def loss_of(model: Any) -> Tensor:
        source, target = torch.randn(2, 32, 256, 512, device="cuda")
        mask = nn.Transformer.generate_square_subsequent_mask(256, torch.device("cuda"))
        return F.mse_loss(model(source, target, tgt_mask=mask, tgt_is_causal=True), target)

    train(nn.Transformer(num_encoder_layers=2, num_decoder_layers=2, batch_first=True, device="cuda"), loss_of)


def decoding() -> None:
    model, cache = llama(torch.bfloat16, key_heads=4).eval(), None
    tokens = torch.randint(1000, (16, 1024)).cuda()
    with torch.inference_mode():
        for _ in range(4):
            result = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = result.logits.argmax(-1), result.past_key_values


@torch.no_grad()
def scoring() -> None:
    model = llama().eval()
    with torch.autocast("cuda", torch.bfloat16):
        on_text(2, 512, is_padded=True)(model)


@torch.no_grad()
def encoding() -> None:
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True, norm_first=True, device="cuda").eval()
    padding = torch.arange(1024, device="cuda").expand(32, -1) > 900
    layer(torch.randn(32, 1024, 512, device="cuda"), src_key_padding_mask=padding)


def recurrent() -> None:
    model = nn.GRU(512, 1024, 2, device="cuda")
    train(model, lambda model: model(torch.randn(32, 256, 512, device="cuda"))[0].float().mean(), torch.float16)


BF16, FP16 = torch.bfloat16, torch.float16
FUSED, MOMENTUM = partial(torch.optim.AdamW, fused=True), partial(torch.optim.SGD, momentum=0.9)
JOBS: dict[str, Callable[[], None]] = {
    "Llama, float32": lambda: train(llama(), on_text(4, 1024)),
    "Llama, bfloat16 autocast": lambda: train(llama(), on_text(4, 2048), BF16),
    "Llama, float16 autocast": lambda: train(llama(), on_text(4, 2048, is_padded=True), FP16),
    "Llama, bfloat16, grouped keys, fused": lambda: train(llama(BF16, key_heads=4), on_text(4, 2048), None, FUSED),
    "Llama, checkpointing": lambda: train(with_checkpoints(llama()), on_text(8, 2048, is_padded=True), BF16),
    "Llama, eager attention": lambda: train(llama(BF16, "eager"), on_text(2, 2048)),
    "Llama, LoRA": lambda: train(with_lora(llama(BF16)), on_text(2, 1024)),
    "Llama, decoding": decoding,
    "Llama, inference under autocast": scoring,
    "GPT-2, accumulating": lambda: train(build("gpt2", "CausalLM", n_layer=4), on_text(2, 512), BF16, accumulated=2),
    "BERT, float32": lambda: train(build("bert", "MaskedLM", num_hidden_layers=4), on_text(16, 256)),
    "BERT, float16 autocast": lambda: train(build("bert", "MaskedLM", num_hidden_layers=4), on_text(16, 512), FP16),
    "T5": lambda: train(build("t5", "Seq2SeqLM", num_layers=3, decoder_start_token_id=0), on_text(8, 512), BF16),
    "nn.Transformer": stock_transformer,
    "nn.TransformerEncoderLayer, inference": encoding,
    "GRU, float16 autocast": recurrent,
    "ViT": lambda: train(build("vit", "ImageClassification", num_hidden_layers=4), on_images(64), BF16),
    "ResNet-50, float32": lambda: train(build("resnet", "ImageClassification"), on_images(16), None, MOMENTUM),
    "ResNet-50, float16 autocast": lambda: train(build("resnet", "ImageClassification"), on_images(16), FP16, MOMENTUM),
    "U-Net, float32": lambda: train(UNet(), on_masks),
    "U-Net, bfloat16 autocast": lambda: train(UNet(), on_masks, BF16),
}


def measure(job: Callable[[], None]) -> dict[str, int]:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    job()
    return {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}


if __name__ == "__main__":
    # The stand-in for the CUDA runtime has no cuDNN.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    print(json.dumps({name: measure(JOBS[name]) for name in sys.argv[1:] or JOBS}, indent=1))
