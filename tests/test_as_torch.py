"""`install_as_torch`, and the questions that PyTorch programs start with."""

from operator import attrgetter

import numpy as np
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
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.common_types import _size_2_t
from torch.optim.adam import Adam
from torch.optim.lr_scheduler import StepLR
from torch.types import Number

assert Adam is optim.Adam
assert torch.__version__ >= "2.2" and torch.__version__ > (1, 13) and torch.__version__ < "3"
with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
    assert not torch.is_autocast_enabled() and not torch.compiler.is_compiling()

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
    with pytest.raises(NotImplementedError, match=r"bfloat16.*use float32"):
        page.run("torch.ones(2, dtype=torch.bfloat16)")
    with pytest.raises(AttributeError, match=r"to_mkldnn.*does not offer"):
        page.run("weight.to_mkldnn()")


def test_numpys_default_integers_serve_as_labels(in_browser):
    def use_labels(library="tensorweb"):
        import importlib

        import numpy as np

        torch = importlib.import_module(library)
        functional = torch.nn.functional
        scores, labels = torch.arange(12.0).view(3, 4).sin(), torch.from_numpy(np.array([2, 0, 3]))
        losses = (functional.cross_entropy, functional.nll_loss, functional.multi_margin_loss)
        hot = functional.one_hot(labels)
        return [loss(scores, labels).item() for loss in losses], hot.tolist(), str(hot.dtype)

    ours, theirs = in_browser(use_labels), use_labels("torch")
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5)
    assert ours[1:] == theirs[1:]


@pytest.mark.parametrize(
    "module",
    """amp autograd cuda distributions fft func linalg nn nn.functional nn.init nn.utils
    nn.utils.rnn optim optim.lr_scheduler sparse special testing utils utils.data""".split(),  # noqa: SIM905
)
def test_a_missing_name_says_so(module):
    with pytest.raises(AttributeError, match="does not offer"):
        attrgetter(f"{module}.absent")(tw)


def test_real_pytorch_is_not_replaced():
    import torch

    with pytest.raises(RuntimeError, match="already imported"):
        tw.install_as_torch()
    assert torch is not tw
