"""Models that change how their state is saved and loaded, or that compile and script themselves."""

from copy import deepcopy
from functools import partial

import pytest
import torch

import tensorweb as tw


def renaming_model(library, log):
    class Renamed(library.nn.Linear):
        def _load_from_state_dict(self, state, prefix, *rest):
            state[prefix + "weight"] = state.pop(prefix + "kernel").T
            super()._load_from_state_dict(state, prefix, *rest)
            log.append((prefix, self.weight.tolist()))

    def rename(module, state, prefix, metadata):
        state[prefix + "kernel"] = state.pop(prefix + "weight").T

    model = library.nn.Sequential(Renamed(2, 1), library.nn.Linear(1, 1))
    model[0].register_state_dict_post_hook(rename)
    model[1].register_state_dict_pre_hook(lambda module, prefix, keep: log.append(prefix))
    model[1].register_load_state_dict_pre_hook(lambda module, state, *_: log.append(list(state)))
    model.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.clear())
    return model


def test_overrides_and_hooks_run_as_in_pytorch():
    def history(library):
        log = []
        model = renaming_model(library, log)
        state = {key: library.ones_like(value) for key, value in model.state_dict().items()}
        del state["1.bias"]
        keys = model.load_state_dict(state | {"1.other": 0, "2.weight": 0}, strict=False)
        return log, list(state), tuple(keys)

    assert history(tw) == history(torch)


@pytest.mark.parametrize("assign", [False, True])
def test_a_refused_load_through_an_override_is_undone(assign):
    model = renaming_model(tw, [])
    before, weight = deepcopy(model.state_dict()), model[0].weight
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict({"0.kernel": tw.ones(2, 1), "1.bias": tw.ones(5)}, assign=assign)
    assert model[0].weight is weight
    assert all(tw.equal(value, before[key]) for key, value in model.state_dict().items())


@tw.no_grad()
def test_compiling_in_place():
    model, x = tw.nn.Sequential(tw.nn.Linear(2, 2), tw.nn.Tanh(), tw.nn.Tanh()), tw.ones(2)

    def kernels():
        with tw.profile() as profile:
            model(x)
        return len(profile.rows)

    expected, eager = model(x), kernels()
    model.compile(fullgraph=True)
    assert all(tw.allclose(model(x), expected) for _ in range(3))
    assert kernels() < eager
    copy = deepcopy(model)
    tw.nn.init.zeros_(model[0].weight)
    assert tw.allclose(copy(x), expected)
    assert tw.allclose(model(x), model[0].bias.tanh().tanh())


def test_to_empty_keeps_the_parameters_and_drops_their_memory():
    model = tw.nn.Linear(2, 3)
    weight, old = model.weight, model.weight.detach()
    model.to_empty(device="cpu").reset_parameters()
    assert model.weight is weight and weight.shape == old.shape and not tw.equal(weight, old)


def subclassed_losses(library):
    nn = library.nn

    class Scaled(nn.MSELoss):
        def __init__(self):
            super().__init__(reduce=False)
            self.weight = library.tensor([3.0, 0.0])

    loss = Scaled()
    first, loss.reduction = loss.reduction, "sum"
    return first, loss(library.ones(2), library.zeros(2)).item(), list(loss.state_dict())


def converted_through_overrides(library):
    class Cached(library.nn.Linear):
        def _apply(self, fn):
            self.table = fn(self.table)
            return super()._apply(fn)

    class Hiding(library.nn.Sequential):
        def parameters(self):
            return []

    model = Hiding(library.nn.Linear(1, 1), library.nn.Sequential(Cached(1, 1)))
    model[1][0].table = library.ones(1)
    return [str(x.dtype) for x in (*model.double().state_dict().values(), model[1][0].table)]


def custom_encoder(library):
    class Encoder(library.nn.Module):
        def forward(self, source, **masks):
            self.names = sorted(masks)
            return source

    model = library.nn.Transformer(2, 1, 1, 1, 2, custom_encoder=Encoder())
    return tuple(model(library.ones(1, 1, 2), library.ones(3, 1, 2)).shape), model.encoder.names


def assigned_parametrization(library):
    utils = library.nn.utils
    layer = utils.parametrizations.weight_norm(library.nn.Linear(2, 1, False))
    layer.weight = library.tensor([[3.0, 4.0]])
    assigned = [part.tolist() for part in layer.parameters()]
    layer.load_state_dict({"weight_g": library.ones(1, 1), "weight_v": library.eye(1, 2) * 2})
    utils.parametrize.remove_parametrizations(layer.requires_grad_(False), "weight")
    return assigned, layer.weight.tolist(), layer.weight.requires_grad


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "program",
    [subclassed_losses, converted_through_overrides, custom_encoder, assigned_parametrization],
)
def test_a_changed_layer_acts_as_in_pytorch(program):
    assert program(tw) == program(torch)


def test_scripted_code_has_its_gradients():
    x = tw.tensor(3.0, requires_grad=True)
    cube = tw.jit.script(lambda x, power: x**power)
    cube(x, power=3).backward()
    assert x.grad.item() == pytest.approx(27)


def test_what_is_not_offered_names_the_way_out():
    makers = [tw.ones(1).to, tw.nn.Linear(1, 1).to, partial(tw.randn, 2), partial(tw.tensor, [1])]
    for make in [*makers, partial(tw.arange, 2), partial(tw.empty, 2), tw.ones(1).sum]:
        with pytest.raises(NotImplementedError, match="use float32"):
            make(dtype=tw.bfloat16)
    with pytest.raises(NotImplementedError, match="state_dict"):
        tw.jit.load("model.pt")
