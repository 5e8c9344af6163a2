"""Graphs of any depth work and are freed, and loops over a tensor's parts stay linear."""

import gc

import pytest

import tensorweb as tw
from tensorweb.backends import dispatch


def test_a_deep_graph_works_and_frees_in_the_page(in_browser):
    def run():
        before = tw.memory_allocated()
        gc.disable()
        try:
            x = y = tw.ones(2, requires_grad=True)
            for _ in range(50_000):
                y = (y * x).view(2)
            y.sum().backward(retain_graph=True)
            slope = x.grad.tolist()
            del x, y
            return slope, tw.memory_allocated() - before
        finally:
            gc.enable()

    assert in_browser(run) == ([50_001, 50_001], 0)


def test_graphs_have_no_cycles():
    class Square(tw.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x * x
            ctx.save_for_backward(x, result)
            return result

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    def step():
        x = tw.rand(4, 4, requires_grad=True)
        y = Square.apply(x.exp()).sort().values * 1
        y[1:, [0, 2]] *= x[0, 0]
        y.retain_grad()
        z = tw.cat([y.t(), x]).unfold(0, 2, 1).softmax(0)
        (slope,) = tw.autograd.grad(z.square().sum(), x, create_graph=True)
        slope.sum().backward()

    gc.collect()
    gc.disable()
    try:
        before = tw.memory_allocated()
        step()
        assert tw.memory_allocated() == before
    finally:
        gc.enable()


class Work(dispatch.Watcher):
    written = 0

    def launch(self, plan, operands):
        self.written += plan.outputs[0].size
        super().launch(plan, operands)


def by_unbinding(x):
    return tw.stack([row * 2 for row in x.unbind()])


def by_reading_and_writing(x):
    result = tw.zeros(x.shape)
    for step in range(len(x)):
        result[step] = x[step] * 2
    return result


@pytest.mark.parametrize("loop", [by_unbinding, by_reading_and_writing])
def test_backward_through_a_loop_over_rows_is_linear(loop, monkeypatch):
    x = tw.ones(300, 8, requires_grad=True)
    loss, work = loop(x).sum(), Work()
    monkeypatch.setattr(dispatch.watch, "current", work)
    loss.backward()
    assert work.written < 10 * x.numel()
    assert x.grad.eq(2).all()
