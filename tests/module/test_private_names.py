"""typednn in a torch that has lost the private names that only buy speed."""

import subprocess
import sys

PROGRAM = """
import pytest, torch

frames = torch._C._dynamo.eval_frame
del frames._FrameExecStrategy, frames.get_eval_frame_callback, torch._C._are_functorch_transforms_active
del torch._transformer_encoder_layer_fwd, torch.nn.Module._wrapped_call_impl
del torch.autograd.profiler._is_profiler_enabled, torch._C._autograd._get_current_graph_task_keep_graph

import typednn as tn
from typednn._torch_private import backward_keeps_graph

with torch.no_grad():
    assert tn.TransformerEncoderBlock(4, 2, 4).eval()(torch.ones(1, 2, 4)).shape == (1, 2, 4)
with pytest.raises(tn.ShapeError):
    tn.Sequential(tn.Linear(2, 2))(torch.ones(3))
with pytest.raises(tn.TypedNNError, match="needs torch._C._autograd"):
    backward_keeps_graph()
"""


def test_layers_work_without_them():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
