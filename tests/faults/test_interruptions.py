"""Work goes on after an interrupt at any point, and after a lost context."""

import asyncio
import random
import sys
import warnings

import numpy as np

import tensorweb as tw
from tensorweb.backends import dispatch
from tensorweb.core.bridge import load_bridge

TOOL = 4  # a free number in sys.monitoring


def with_trap(action, point, trap):
    """Run an action and spring a trap at one of the points where Python checks for signals.

    Those are the starts of Python functions and the returns from others. Gives their count.
    """
    monitoring, events, passed = sys.monitoring, sys.monitoring.events, 0

    def tick(*where):
        nonlocal passed
        passed += 1
        if passed == point:
            trap()

    monitoring.use_tool_id(TOOL, "traps")
    hook, sys.unraisablehook = sys.unraisablehook, lambda report: None
    try:
        for event in (events.PY_START, events.C_RETURN):
            monitoring.register_callback(TOOL, event, tick)
        monitoring.set_events(TOOL, events.PY_START | events.CALL)
        action()
    except (KeyboardInterrupt, tw.DeviceError) as error:
        sys.last_value = error  # a console keeps it, and so every frame
    finally:
        point = 0
        monitoring.set_events(TOOL, 0)
        monitoring.free_tool_id(TOOL)
        sys.unraisablehook = hook
    return passed


def interrupt():
    raise KeyboardInterrupt


class Training:
    def __init__(self):
        nn = tw.nn
        tw.manual_seed(0)
        self.model = nn.Sequential(nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 24))
        self.start = {name: value.clone() for name, value in self.model.state_dict().items()}
        self.optimiser = tw.optim.SGD(self.model.parameters(), 0.5)
        self.images, self.labels = tw.randn(8, 4, 4, 4), tw.arange(8)

    def step(self, images):
        self.optimiser.zero_grad()
        tw.nn.functional.cross_entropy(self.model(images), self.labels).backward()
        self.optimiser.step()

    @tw.no_grad()
    def predict(self, images):
        return self.model(images)

    def rounds(self, step, predict):
        """Predicting often packs the weights, and the second compiled call links."""
        for _ in range(2):
            step(self.images)
            results = [predict(self.images) for _ in range(2)]
        return results[-1]

    def from_the_start(self, step, predict):
        self.model.load_state_dict(self.start)
        return self.rounds(step, predict).numpy()

    def predicts_with_its_weights(self, predict):
        copies = {name: value.clone() for name, value in self.model.state_dict().items()}
        expected = tw.func.functional_call(self.model, copies, self.images)
        return tw.allclose(predict(self.images), expected, 1e-3, 1e-3)


def interrupt_everywhere(device, is_compiled, count):
    chance, compile = random.Random(0), tw.compile if is_compiled else lambda function: function
    with tw.device(device), warnings.catch_warnings(action="ignore"):
        work = Training()
        expected, images = work.from_the_start(work.step, work.predict), work.images.numpy().copy()
        point, points = 0, 1
        for _ in range(count):
            forms = compile(work.step), compile(work.predict)
            passed = with_trap(lambda forms=forms: work.rounds(*forms), point, interrupt)
            assert dispatch.watch.current is None and tw.is_grad_enabled(), point
            assert work.predicts_with_its_weights(forms[1]), point
            np.testing.assert_allclose(work.from_the_start(*forms), expected, 1e-3, 1e-3)
            points = points if passed == point else passed
            point = chance.randint(1, points)
        np.testing.assert_array_equal(work.images.numpy(), images)
        sys.last_value = None
        before = tw.memory_allocated()
        work.images.clone().requires_grad_().exp().exp()
        assert tw.memory_allocated() == before, "graphs are no longer freed"


def test_an_interrupt_in_eager_training(in_browser, device, full):
    in_browser(interrupt_everywhere, device, False, 1000 if full else 30)


def test_an_interrupt_while_recording_linking_or_replaying(in_browser, device, full):
    in_browser(interrupt_everywhere, device, True, 300 if full else 12)


def test_interrupts_while_devices_start_and_kernels_are_generated(fresh_page):
    def work():
        def compute():
            for device in ("wasm", "webgl"):
                x = tw.arange(6.0, device=device).view(2, 3)
                results[device] = (x @ x.t()).softmax(1)[x[0].long() % 2].sum().item()

        results, point = {}, 1
        while with_trap(compute, point, interrupt) == point:
            point += 1 + point // 12
        results.clear()
        compute()
        return results

    results = fresh_page()(work)
    np.testing.assert_allclose([results["wasm"], results["webgl"]], 3, 1e-5)


def test_a_context_lost_while_compiling_or_between_replays(fresh_page, full):
    async def lose(count):
        tw.set_default_device("webgl")
        chance, point, points = random.Random(0), 0, 1
        for _ in range(count):
            x = tw.ones(4, 4)
            context = load_bridge("webgl").context()
            control, results = context.getExtension("WEBGL_lose_context"), []
            function = tw.compile(lambda x: (x @ tw.tensor([[1.0, 2.0]] * 4)).relu().sum())

            def calls(function=function, results=results, x=x):
                results.extend(function(x).item() for _ in range(4))

            passed = with_trap(calls, point, control.loseContext)
            assert set(results) <= {48}, "a lost context gave a value"
            if context.isContextLost():
                await asyncio.sleep(0.05)
                control.restoreContext()
                while context.isContextLost():
                    await asyncio.sleep(0.01)
            assert [function(tw.ones(4, 4)).item() for _ in range(3)] == [48] * 3
            points = passed if len(results) == 4 else points
            point = chance.randint(1, points)

    fresh_page()(lose, 60 if full else 8)
