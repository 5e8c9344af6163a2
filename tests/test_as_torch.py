"""`install_as_torch`, and the questions that PyTorch programs start with."""

import pytest

import tensorweb as tw

PREAMBLE = """
import tensorweb as tw
tw.install_as_torch()
tw.install_as_torch()

import torch
import torch.backends.cudnn as cudnn
import torch.nn.functional as F
import torch.utils.data
from torch import Tensor, nn, optim
from torch.autograd.function import once_differentiable
from torch.cuda.amp import GradScaler, autocast
from torch.optim.lr_scheduler import StepLR

assert torch is tw and F is tw.nn.functional and F.__name__ == "tensorweb.nn.functional"
assert torch.cuda.is_available() == tw.info()["webgl"]["hardware"]
assert torch.accelerator.is_available() == torch.cuda.is_available()
assert not torch.backends.mps.is_available()
cudnn.benchmark = True
torch.cuda.manual_seed_all(0)
torch.set_num_threads(1)

weight = torch.ones(2, device="cuda", requires_grad=True)
optimiser, scaler = optim.SGD([weight], lr=0.25), GradScaler()
with autocast():
    loss = (weight * weight).sum()
scaler.scale(loss).backward()
scaler.step(optimiser)
scaler.update()
torch.cuda.synchronize()
assert weight.is_cuda and weight.tolist() == [0.5, 0.5]
"""


def test_a_programs_first_lines(fresh_page):
    page = fresh_page()
    page.run(PREAMBLE)
    with pytest.raises(ModuleNotFoundError, match=r"does not offer torch\.distributed"):
        page.run("import torch.distributed")
    with pytest.raises(AttributeError, match=r"bfloat16.*does not offer"):
        page.run("torch.bfloat16")
    with pytest.raises(AttributeError, match=r"to_mkldnn.*does not offer"):
        page.run("weight.to_mkldnn()")


def test_real_pytorch_is_not_replaced():
    import torch

    with pytest.raises(RuntimeError, match="already imported"):
        tw.install_as_torch()
    assert torch is not tw
