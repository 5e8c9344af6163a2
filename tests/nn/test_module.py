"""What Module promises about its tree, its state, its hooks and its copies."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest
import torch

import tensorweb as tw
from tensorweb import nn


def tied(library):
    nn = library.nn
    model = nn.Sequential(OrderedDict(a=nn.Linear(3, 3), norm=nn.BatchNorm1d(3), b=nn.Linear(3, 3)))
    model.b.weight = model.a.weight
    model.again = model.norm
    model.scale = nn.Buffer(library.ones(1))
    model.register_buffer("scratch", library.ones(1), persistent=False)
    return model


def test_names_come_in_the_order_of_pytorch():
    def names(model):
        walks = (
            model.named_parameters,
            model.named_buffers,
            model.named_modules,
            model.named_children,
        )
        return [[name for name, _ in walk()] for walk in walks], list(model.state_dict())

    assert names(tied(tw)) == names(tied(torch))


def test_to_keeps_identity_ties_and_gradients(in_browser, device):
    def moved(device):
        model = tied(tw).to("cpu")
        before = list(model.parameters())
        model(tw.randn(4, 3, device="cpu")).sum().backward()
        model.to(device, tw.float16)
        tensors = [*before, *[each.grad for each in before], model.scale, model.norm.running_var]
        assert all(a is b for a, b in zip(before, model.parameters(), strict=True))
        assert model.a.weight is model.b.weight
        assert model.norm.num_batches_tracked.dtype is tw.int64
        return {(each.device.type, str(each.dtype)) for each in tensors} == {
            (device, "torch.float16")
        }

    assert in_browser(moved, device)


def test_a_refused_move_changes_nothing(in_browser):
    def attempt():
        model = tw.nn.Sequential(tw.nn.Linear(2, 2), tw.nn.Linear(2, 2).double())
        try:
            model.to("webgl")
        except Exception as error:
            return str(error), [each.device.type for each in model.parameters()]

    message, devices = in_browser(attempt)
    assert "float64" in message
    assert devices == ["wasm"] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("b.bias"), 'Missing key.*"b.bias"'),
        (lambda state: state.update(extra=tw.ones(1)), 'Unexpected key.*"extra"'),
        (lambda state: state.update({"b.bias": tw.ones(4)}), "size mismatch for b.bias"),
        (lambda state: state.update({"b.bias": np.ones(3)}), "expected a Tensor"),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    model, state = tied(tw), tied(tw).state_dict()
    before = model.a.weight.tolist()
    change(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert model.a.weight.tolist() == before


def test_a_loose_load_reports_the_keys():
    model = nn.Linear(2, 1)
    keys = model.load_state_dict({"bias": tw.ones(1), "other": tw.ones(1)}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["other"])
    assert model.bias.tolist() == [1]


def test_a_lazy_layer_takes_its_shape_from_a_state_dict():
    source, lazy = nn.Linear(3, 2), nn.LazyLinear(2)
    lazy.load_state_dict(source.state_dict())
    assert lazy(tw.ones(3)).tolist() == source(tw.ones(3)).tolist()
    assert type(lazy) is nn.Linear


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_is_independent_and_keeps_ties(duplicate):
    model = tied(tw)
    other = duplicate(model)
    assert other.a.weight is other.b.weight
    assert type(other.a.weight) is nn.Parameter
    assert other.a.weight.tolist() == model.a.weight.tolist()
    nn.init.zeros_(other.a.weight)
    assert model.a.weight.abs().sum() > 0


def test_a_parametrized_layer_can_be_copied():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    assert copy.deepcopy(layer).weight.tolist() == layer.weight.tolist()


def test_extra_state_travels_in_the_state_dict():
    class Counting(nn.Module):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    source, target = nn.Sequential(Counting()), nn.Sequential(Counting())
    source[0].count = 3
    assert source.state_dict() == {"0._extra_state": {"count": 3}}
    target.load_state_dict(source.state_dict())
    assert target[0].count == 3


def test_wrong_assignments_are_refused():
    class Early(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"before Module\.__init__"):
        Early()
    with pytest.raises(TypeError, match="Parameter or None expected"):
        nn.Linear(1, 1).weight = tw.ones(1, 1)
    with pytest.raises(TypeError, match="takes the arguments"):
        nn.LeakyReLU(slope=0.1)
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()(1)


def test_hooks_see_and_replace_what_they_do_in_pytorch():
    def trace(library):
        seen, layer = [], library.nn.Tanh()
        handles = [
            layer.register_forward_pre_hook(lambda _, args: args[0] * 2),
            layer.register_forward_hook(lambda _, args, output: output + args[0]),
            layer.register_forward_hook(lambda *call: seen.append(call[2].tolist()), prepend=True),
            layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 3,)),
            layer.register_full_backward_hook(
                lambda _, *grads: seen.extend(g[0].tolist() for g in grads)
            ),
        ]
        x = library.tensor([0.1, -0.4], requires_grad=True)
        layer(x).sum().backward()
        for handle in handles:
            handle.remove()
        return [*seen, x.grad.tolist(), layer(x).tolist()]

    np.testing.assert_allclose(trace(tw), trace(torch), rtol=1e-5)


def test_a_subclass_may_use_any_private_name_that_pytorch_leaves_free():
    ours = {name for name in dir(nn.Module()) if name.startswith("_") and name[1] != "_"}
    assert ours - set(dir(torch.nn.Module())) == {
        "_child_lines",
        "_missing_forward",
        "_module_hooks",
    }


def test_a_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.ReLU())
        model(tw.ones(2, 2, 3)).sum().backward()
        weight = weakref.ref(model[0].weight)
        del model
        assert weight() is None
    finally:
        gc.enable()
