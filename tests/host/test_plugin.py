"""The pytest plugin: what travels to the page, what comes back, and the kinds of page."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import tensorweb as tw
from tensorweb.host import HostError
from tensorweb.host.session import PageCrashed

SCALE = 3


def scaled(array):
    return array * SCALE


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


@dataclass
class Box:
    width: int

    def doubled(self):
        return Box(self.width * 2)


def plus_one(function):
    @functools.wraps(function)
    def wrapper():
        return function() + 1

    return wrapper


@plus_one
def decorated():
    return SCALE


def test_arrays_travel_with_their_dtype(in_browser):
    array = np.array([2**40, -1])
    platform, result = in_browser(lambda a: (__import__("sys").platform, scaled(a)), array)
    assert platform == "emscripten"
    np.testing.assert_array_equal(result, array * 3, strict=True)


def test_tensors_come_back_as_arrays_and_what_describes_them_as_itself(in_browser):
    def work(is_late):
        x = tw.ones(2, requires_grad=True)
        return late if is_late else (x.dtype, x.device, x.shape, x * 2, tw.fft.fft(x))

    *described, real, spectrum = in_browser(work, False)
    late = None
    assert described == [tw.float32, tw.device("wasm"), (2,)]
    assert (real.tolist(), spectrum.tolist()) == ([2, 2], [2, 0])


def test_helpers_classes_closures_and_lambdas_travel(in_browser):
    offset = 10
    table = [lambda x: x + offset, lambda x: x - offset, *(lambda x, k=k: x * k for k in (2, 3))]

    async def work(functions, *, box):
        return [f(1) for f in functions], is_even(7), box.doubled().width, decorated()

    assert in_browser(work, table, box=Box(4)) == ([11, -9, 2, 3], False, 8, 4)


def test_a_failed_assertion_names_its_file_line_and_values(in_browser):
    def work():
        total = 1 + 1
        assert total == 3

    with pytest.raises(AssertionError) as caught:
        in_browser(work)
    report = str(caught.value.__cause__)
    assert f'"{__file__}", line {work.__code__.co_firstlineno + 2}, in work' in report
    assert "assert total == 3" in report
    assert "total = 2" in report


def test_errors_keep_their_name_base_and_message(in_browser):
    def work():
        class OwnError(KeyError):
            pass

        raise OwnError("lost")

    with pytest.raises(KeyError, match=r"^'lost'$") as caught:
        in_browser(work)
    assert caught.typename == "OwnError"


def test_pytest_helpers_work_in_the_page(in_browser):
    def work(divisor):
        with pytest.raises(ZeroDivisionError):
            print(1 / divisor)
        return pytest.approx(0.3) == 0.1 + 0.2

    assert in_browser(work, 0)
    with pytest.raises(Exception, match="DID NOT RAISE"):
        in_browser(work, 1)


def test_output_is_captured(in_browser, capsys):
    in_browser.run("import sys; print('é%s', end=''); print('b', file=sys.stderr)")
    assert capsys.readouterr() == ("é%s", "b\n")


def test_files_are_mounted_and_served(in_browser, tmp_path):
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b" / "c#.txt").write_text("mounted")

    async def work(folder, url):
        from pyodide.http import pyfetch

        return (folder / "a b" / "c#.txt").read_text(), await (await pyfetch(url)).bytes()

    for share in (in_browser.mount, in_browser.serve):
        with pytest.raises(HostError, match="no such file"):
            share(tmp_path / "missing")
    in_browser.mount(tmp_path)
    assert in_browser(work, tmp_path, in_browser.serve(b"served")) == ("mounted", b"served")


def test_an_isolated_worker_under_a_strict_policy(fresh_page):
    setup = "import os, sys; os.environ['EARLY'] = str('tensorweb' in sys.modules)"
    page = fresh_page(worker=True, isolated=True, strict_csp=True, env={"A": "1"}, setup=setup)

    def work():
        import os

        import js

        print("from a worker")
        return os.environ["A"], os.environ["EARLY"], js.crossOriginIsolated, hasattr(js, "document")

    assert page(work) == ("1", "False", True, False)
    with pytest.raises(Exception, match="EvalError"):
        page.run("import js; js.eval('1')")


def test_a_crashed_page_is_replaced(shared_page):
    with pytest.raises(PageCrashed):
        shared_page(env={"DOOMED": "1"}).run("import os; os.abort()")
    with shared_page(env={"DOOMED": "1"}) as page:
        assert page.run("1 + 1") == 2
