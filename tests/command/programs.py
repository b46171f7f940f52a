import json

CLEAN = "import torch\ntorch.ones(2) + torch.ones(2)\n"
WRONG = "import torch\ntorch.ones(2) + torch.ones(3)\n"
MODEL = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        offset = torch.ones(2)
        y = self.fc(x)
        return y + offset
"""
FIXED_MODEL = MODEL.replace("torch.ones(2)", "torch.ones(2, device=x.device)")
SCRIPT = """\
import torch
from model import Net

net = Net().cuda()
out = net(torch.randn(8, 4).cuda())
"""


def notebook(*cells):
    listed = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "markdown", "source": "# Title"}, *listed]})
