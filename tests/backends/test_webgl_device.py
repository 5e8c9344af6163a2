"""The webgl device when things go wrong or last long: bad indices, lost contexts, full memory."""

import asyncio

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.backends import dispatch, kernels
from tensorweb.backends.interface import Buffer, Program, Step, backend_of
from tensorweb.core.bridge import load_bridge
from tensorweb.core.devices import WEBGL
from tensorweb.formula.expression import operand, scalar

# Lists the calls of WebGL methods.
SPY = """() => {
  globalThis.calls = [];
  const methods = WebGL2RenderingContext.prototype;
  for (const [name, {value}] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
    if (typeof value !== "function" || name === "constructor") continue;
    methods[name] = function (...args) {
      calls.push(name);
      return value.apply(this, args);
    };
  }
}"""


@pytest.fixture(scope="module")
def spied(shared_page):
    """A page, and a function that gives the WebGL calls made there since it was last called."""
    page = shared_page(env={"TENSORWEB_MAX_GPU_BYTES": str(2**27)})
    page.tab.evaluate(SPY)
    return page, lambda: page.tab.evaluate("calls.splice(0)")


def gpu(values):
    return tw.tensor(values, device="webgl")


def error_of(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


def gather(values, index):
    result = tw.empty(len(index), device="webgl")
    source = values[:, None].expand(-1, len(index))
    dispatch.run(kernels.Gather(1, True), [result], [source, index])
    return result


@pytest.mark.parametrize("bad", [3, -4, 2**32, -(2**63)])
def test_a_bad_index_raises_at_the_read_and_work_goes_on(in_browser, bad):
    async def run():
        values = gpu([1.0, 2.0, 3.0])
        message = error_of((gather(values, gpu([0] * 999 + [bad])) + 1).tolist)
        (later,) = await asyncio.gather(
            gather(values, gpu([bad])).numpy_async(), return_exceptions=True
        )
        return message, isinstance(later, IndexError), gather(values, gpu([-1, 0])).tolist()

    message, is_index_error, after = in_browser(run)
    assert message.endswith("an index is out of bounds for a dimension with size 3")
    assert is_index_error
    assert after == [3, 1]


def test_launches_ask_webgl_nothing_and_make_nothing(spied):
    def work():
        x, index = gpu(np.ones((64, 64), "float32")), gpu([1, 2])
        for _ in range(3):
            x[3] = (x * 2).sum(0)
            gather(x.view(-1), index)

    page, calls = spied
    for _ in range(2):
        calls()
        page(work)
    made = set(calls())
    assert "drawArrays" in made
    assert not {name for name in made if name.startswith(("get", "read", "create", "check"))}


def test_a_program_submits_all_shaders_first_and_shares_textures(spied):
    def replay():
        x, result = gpu(np.ones(12345, "float32")), tw.empty(12345, device="webgl")
        value, steps = operand(0, tw.float32), []
        buffers = [0, *range(2, 21), 1]
        for number in range(20):
            kernel = kernels.Map((value * scalar(0, tw.float32) + scalar(1, tw.float32) + number,))
            plan = dispatch.plan_for(kernel, (x._layout,), (x._layout,))
            steps.append(Step(plan, ((buffers[number + 1], 0), (buffers[number], 0)), (0, 1)))
        run = backend_of(WEBGL).link(Program(steps, (Buffer(tw.float32, 12345),) * 21, 2, (1,)))
        seen = []
        for added in (0.5, 2):
            run([x._storage, result._storage], [added])
            seen.append(result.numpy())
        return seen

    page, calls = spied
    calls()
    np.testing.assert_array_equal(page(replay), np.repeat([[201], [231]], 12345, 1))
    made = calls()
    assert made[: made.index("getProgramParameter")].count("linkProgram") == 20
    assert made.count("createTexture") <= 5


def test_a_long_kernel_is_split_into_short_draws(spied):
    def total():
        ones = tw.ones(1, device="webgl").expand(128, 256, 4096 + 2)
        return ones.sum(2)

    page, calls = spied
    calls()
    np.testing.assert_array_equal(page(total), np.full((128, 256), 4098))
    assert calls().count("flush") > 1


def test_changing_shapes_level_off(in_browser, full):
    def counts():
        random, seen = np.random.RandomState(0), []
        before = tw.memory_allocated("webgl")
        for _ in range(3):
            for rows, columns in random.randint(2, 40, (10000 if full else 300, 2)).tolist():
                x = tw.ones(rows, columns, device="webgl")
                (x + x[0]).sum(1)
            seen.append(tw.info()["webgl"])
        del x
        return seen, tw.memory_allocated("webgl") - before

    (_, second, third), leaked = in_browser(counts)
    assert leaked == 0
    assert third["shaders"] - second["shaders"] <= 1
    assert third["textures"] - second["textures"] <= 2


def test_empty_cache_releases_idle_textures(in_browser):
    def idle_counts():
        gpu([1.0]) + 1
        before = tw.info()["webgl"]["idle_textures"]
        tw.cuda.empty_cache()
        return before, tw.info()["webgl"]["idle_textures"]

    before, after = in_browser(idle_counts)
    assert before > 0 and after == 0


def test_a_full_gpu_raises_and_earlier_tensors_stay(spied):
    def fill():
        kept = []
        message = error_of(
            lambda: kept.extend(tw.full((2**22,), n + 0.0, device="webgl") for n in range(99))
        )
        values = [tensor[-1].item() for tensor in kept]
        kept.clear()
        too_large = error_of(lambda: tw.ones(2**31 - 1, device="webgl"))
        return message, values, too_large, tw.ones(3 * 2**22, device="webgl")[-1].item()

    message, values, too_large, after = spied[0](fill)
    assert message.startswith("OutOfMemoryError") and "16,777,216" in message
    assert "134,217,728" in message
    assert len(values) >= 7 and values == list(range(len(values)))
    assert too_large.startswith("OutOfMemoryError") and "2,147,483,647" in too_large
    assert after == 1


def test_a_lost_context_raises_and_new_tensors_work_once_it_is_restored(fresh_page):
    async def lose():
        old = gpu([1.0, 2.0])
        shifted = tw.compile(lambda x: x + tw.arange(2, device="webgl"))
        for _ in range(3):
            (shifted(old) + 1).tolist()
        gather(old, gpu([7]))  # its fault goes with the context
        pending = old.numpy_async()
        uses = [old.tolist, old.numpy_async, lambda: old + 1, lambda: old.fill_(0), old.sum]
        context = load_bridge("webgl").context()
        control = context.getExtension("WEBGL_lose_context")
        control.loseContext()
        errors = [error_of(use) for use in [*uses, lambda: gpu([1.0])]]
        (interrupted,) = await asyncio.gather(pending, return_exceptions=True)
        await asyncio.sleep(0.1)
        control.restoreContext()
        while context.isContextLost():
            await asyncio.sleep(0.01)
        new = (shifted(gpu([3.0, 3.0])) + 1).tolist()
        return (
            errors + [error_of(use) for use in [*uses, lambda: shifted(old)]],
            repr(interrupted),
            new,
        )

    errors, interrupted, new = fresh_page()(lose)
    assert all(error.startswith("DeviceError") and "lost" in error for error in errors), errors
    assert interrupted.startswith("DeviceError")
    assert new == [4, 5]


@pytest.mark.full
def test_the_shader_cache_is_bounded(in_browser):
    def compile_many():
        x = gpu([1.0])
        for number in [*range(1100), 0]:
            dispatch.run(kernels.Map((operand(0, tw.float32) + (number + 1),)), [x], [x])
        return x.item(), tw.info()["webgl"]["shaders"]

    assert in_browser(compile_many) == (2 + 1100 * 1101 // 2, 1024)


def test_float64_is_refused_with_the_way_out(in_browser):
    with pytest.raises(TypeError, match=r"no float64.*\.float\(\)"):
        in_browser(lambda: gpu([1.0]).double())


def test_numpy_async_lets_the_page_run_and_keeps_the_values_of_its_call(in_browser, device):
    async def read():
        x = tw.arange(6, device=device).view(2, 3)
        pending, ran = x.T.numpy_async(), []
        if device != "cpu":  # there the result shares the tensor's memory
            x += 10
        asyncio.get_running_loop().call_soon(ran.append, True)
        return await pending, bool(ran), await x[:0].numpy_async()

    values, page_ran, empty = in_browser(read)
    np.testing.assert_array_equal(values, [[0, 3], [1, 4], [2, 5]])
    assert page_ran or device != "webgl"
    assert empty.shape == (0, 3)


def test_a_worker_under_a_strict_csp(shared_page):
    async def work():
        return await (gpu([[1.0, 2.0]]) * 2).sum(1).numpy_async()

    assert shared_page(worker=True, strict_csp=True)(work).tolist() == [6]
