"""Code that calls typed models passes `mypy --strict` in a project that has not turned the plugin on."""

from benchmarks.commands import LESS_OF_TORCH
from tests.plugin.runner import CACHE, ROOT, findings, run_mypy

CALLER = """
import torch
from examples import gpt2, resnet, tagger, translator, unet, vit
from typednn import Conv2D, Cpu, Cuda, Float, Linear, ModuleList, ReLU, Sequential, choose_device, to_device

device = choose_device()
images = torch.zeros(2, 3, 32, 32)
classifier = resnet.ResNet18(10, Cpu()).to_device(device)
scores: torch.Tensor = classifier(images.to(device))
language = gpt2.GPT2(gpt2.Config(50, 24, 4, 2, 16), device)
tokens = language.generate(torch.zeros(1, 2, dtype=torch.long, device=language.device), 3)
print(len(tokens), tokens.shape[0] + 1, language.wte.weight.mean(), language.forward(tokens)[0].sum())
vit.VisionTransformer(32, 16, 2, 1, 10, Cuda(0)).forward(images)
unet.UNet(3, 4, 2, Cpu()).to(device)(images)
tagger.Tagger(10, 4, 4, 3, device).eval().forward(tokens)
print(translator.main(device).item())
layers = Sequential(Conv2D(3, 4, 3), ReLU(), Linear(30, 2, device="cpu"))
blocks = ModuleList([Linear(2, 2), Linear(2, 3)])
moved, optimizer = to_device((layers, torch.optim.SGD(layers.parameters(), lr=0.1)), "cpu")
anything: Float = images
mistake: int = images
"""


def test_calling_code_has_no_false_alarm(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    config = tmp_path / "mypy.ini"
    config.write_text(f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {ROOT}\n{LESS_OF_TORCH}")
    found = findings(run_mypy(tmp_path / "caller.py", config=config, cache=CACHE.with_name("no-plugin")))
    assert {name: list(lines) for name, lines in found.items()} == {"caller.py": [len(CALLER.splitlines())]}, found
