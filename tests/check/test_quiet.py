"""Correct code that looks like a mistake has no finding, and hostile code is answered."""

import pytest

from benchmarks.check_agreement import compare, generated, stock_examples
from benchmarks.stock_programs import PROGRAM, findings_in, report_on
from tests.check.test_mistakes import OPENING
from typednn._check.project.sources import Project

CORRECT = {
    "a scalar on the CPU": "torch.ones(3, device=device) * torch.tensor(2.0)",
    "indices on the CPU": "torch.ones(3, device=device)[torch.tensor([0, 1])]",
    "a count held on the GPU": """
count = torch.ones(2, device=device).long().sum()
torch.multinomial(torch.ones(4), count)
torch.ones(4).topk(count)
""",
    "a layer whose weight was replaced": """
layer = nn.Linear(4, 2, bias=False)
layer.weight = nn.Parameter(torch.ones(3, 4))
F.linear(torch.ones(4, device=device), layer.to(device).weight, layer.bias)
""",
    "one flag tested twice": """
gpu = "GPU" in os.environ
net, x = nn.Linear(4, 2), torch.ones(4)
if gpu:
    net.cuda()
if gpu:
    x = x.cuda()
net(x)
""",
    "moved under another name": """
net = nn.Linear(4, 2)
for each in [net]:
    each.to(device)
net(torch.ones(4, device=device))
""",
    "moved by code that cannot be read": """
import accelerate
net = nn.Linear(4, 2)
accelerate.Accelerator().prepare(net)
net(torch.ones(4, device=device))
""",
    "tried and caught": """
try:
    torch.ones(2) + torch.ones(3)
except RuntimeError:
    pass
""",
    "the short batch is never reached": """
for step, (x,) in enumerate(DataLoader(TensorDataset(torch.ones(50, 6)), batch_size=8)):
    if step == 50 // 8:
        break
    x.view(8, 2, 3)
""",
    "the short batch is skipped": """
for (x,) in DataLoader(TensorDataset(torch.ones(50, 6)), batch_size=8):
    if len(x) == 8:
        x.view(8, 2, 3)
""",
    "only the first batches": """
import itertools
for (x,) in itertools.islice(DataLoader(TensorDataset(torch.ones(50, 6)), batch_size=8), 3):
    x.view(8, 2, 3)
""",
    "a bounded queue": """
frames = collections.deque(maxlen=2)
for _ in range(3):
    frames.append(torch.ones(4))
nn.Linear(8, 1)(torch.cat(list(frames)))
""",
    "autocast mixes": """
layer, x = nn.Linear(4, 4).to(device), torch.ones(2, 4, device=device)
with torch.autocast("cuda"):
    y = layer(layer(x)) @ x.T
    y += x[:, :2]
    loss = F.mse_loss(y, x[:, :2])
nn.Linear(1, 1).to(device)(loss[None])
""",
    "a part of a pretrained model": """
import torchvision
net = torchvision.models.resnet18()
net.layer1.to(device)
net(torch.ones(1, 3, 8, 8, device=device))
""",
    "a data set on the CPU": """
class Rows(Dataset):
    def __init__(self):
        self.mean = torch.ones(3)
    def __getitem__(self, at):
        return torch.ones(3) - self.mean
""",
    "stages picked by class": """
import torchvision
stages = [m for m in torchvision.models.resnet18().to(device).children() if isinstance(m, (nn.Conv2d, nn.Sequential))]
nn.Linear(512, 2).to(device)(nn.Sequential(*stages)(torch.ones(1, 3, 8, 8, device=device)).flatten(1))
""",
    "a model split over two devices": """
import torchvision
stages = list(torchvision.models.resnet18().children())
front, back = nn.Sequential(*stages[:5]).to(device), nn.Sequential(*stages[5:-1]).cpu()
back(front(torch.ones(1, 3, 8, 8, device=device)).cpu())
""",
    "a data set whose images were moved": """
from torchvision.datasets import MNIST
digits = MNIST("data")
digits.data = digits.data.to(device)
nn.Linear(28, 2).to(device)(digits.data.float())
""",
    "a data set whose images were changed in place": """
from torchvision.datasets import MNIST
digits = MNIST("data")
digits.data.unsqueeze_(1)
digits.data.permute(0, 2, 3, 1)
""",
    "a transform that was set later": """
from torchvision import datasets, transforms
digits = datasets.MNIST("data", transform=transforms.ToTensor())
digits.transform = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])
nn.Linear(32, 2)(digits[0][0])
""",
    "two tests of numbers that are tied": """
class Tokens(nn.Module):
    def forward(self, x):
        batch, length, width = x.shape
class Stage(nn.Module):
    def __init__(self, depth: int):
        super().__init__()
        self.stem, self.blocks = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)), nn.Sequential()
        if depth <= 1:
            self.blocks.append(nn.Flatten(2))
        if depth - 1 < 1:
            self.blocks.append(Tokens())
    def forward(self, x):
        return self.blocks(self.stem(x))
""",
    "a tensor whose default is a placeholder": """
class Scaled(nn.Module):
    def forward(self, x, sides=None):
        return x.relu() / torch.tensor(sides).flip([1]).reshape(1, 2)
""",
    "a collective on gloo": """
import torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(2))
""",
}
# These need a package or several processes, and so are not run.
WRONG = {
    "a pretrained model": "import torchvision\ntorchvision.models.resnet18()(torch.ones(1, 3, 8, 8).cuda())",
    "a backbone without its head": """
import torchvision
body = nn.Sequential(*list(torchvision.models.resnet18().children())[:-1]).to(device)
body(torch.ones(1, 3, 8, 8))
""",
    "a batch that is only pinned": "nn.Linear(4, 2).to(device)(torch.ones(4).pin_memory())",
    "one band of an image": """
from PIL import Image
from torchvision.transforms import ToTensor
brightness, _, _ = Image.open("photo.png").convert("YCbCr").split()
nn.Conv2d(1, 8, 1).to(device)(ToTensor()(brightness))
""",
    "all images of a data set": """
from torchvision.datasets import MNIST
train, test = MNIST("data"), MNIST("data", train=False)
train.data = train.data.to(device)
nn.Linear(28, 2).to(device)(test.data.float())
""",
    "a backbone whose width was kept": """
import torchvision
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        whole = torchvision.models.resnet18()
        self.width = whole.fc.in_features
        self.body = nn.Sequential(*list(whole.children())[:-1])
Net().to(device).body(torch.ones(1, 3, 8, 8))
""",
    "a new head": """
import timm
net = timm.create_model("resnet18").to(device)
net.fc = nn.Linear(net.fc.in_features, 2)
net(torch.ones(1, 3, 8, 8).cuda())
""",
    "a collective on nccl": """
import torch.distributed as dist
dist.init_process_group("nccl")
dist.all_reduce(torch.ones(2))
""",
    "a module that nothing builds": """
class Noisy(nn.Module):
    def __init__(self, noisy=False):
        super().__init__()
        self.noisy = noisy
    def forward(self, x):
        return x + torch.randn(x.shape[0], 1) if self.noisy else x
""",
}
HOSTILE = {
    "a huge power": "torch.ones(10**10**10)",
    "a huge list": "torch.cat([torch.ones(1)] * 10**12)",
    "a huge string": "'ab' * 10**12",
    "a growing string": "text = 'a'\nfor _ in range(10**9):\n    text += text",
    "endless recursion": "def f(n):\n    return f(n + 1) + f(n + 2)\nf(0)",
    "an endless loop": "rows = []\nwhile True:\n    rows = [rows, rows]",
    "an endless generator": "def f():\n    while True:\n        yield 1\nsum(f())",
    "nested loops": "".join(f"{' ' * depth}for i in range(100):\n" for depth in range(12)) + " " * 12 + "x = i",
    "a module inside itself": "net = nn.Sequential()\nnet.append(net)\nnet.cuda()(torch.ones(1))",
    "a long sum": "x = " + " + ".join(["torch.ones(2)"] * 900),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_has_no_finding(name):
    assert findings_in(OPENING + CORRECT[name]) == []


@pytest.mark.parametrize("name", WRONG)
def test_a_mistake_beyond_one_process_is_found(name):
    assert [finding.code for finding in findings_in(OPENING + WRONG[name])] == ["device-mismatch"]


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_code_is_answered(name):
    report = report_on(Project(overlays={PROGRAM: OPENING + HOSTILE[name]}), [PROGRAM])
    assert report.files == 1 and report.findings == []


def test_generated_programs_get_the_verdict_of_running_them():
    caught, missed, false_alarms, clean = compare(generated(60))
    assert (missed, false_alarms) == ([], []) and caught and clean


def test_the_example_models_get_the_verdict_of_running_them():
    caught, missed, false_alarms, clean = compare(stock_examples(20))
    assert (missed, false_alarms) == ([], []) and caught and clean
