"""Names that are imported on first use behave like those that are there from the start."""

import subprocess
import sys

import pytest

SAME_NAMES_AFTER_IMPORTING_ALL = """
import importlib, pkgutil
import tensorweb as tw
from tensorweb.ops import DEFERRED, registry

methods, functions = set(dir(tw.Tensor)), {*registry.FUNCTIONS, *registry.FUNCTIONS.homes}
assert functions <= set(dir(tw))
for module in [*DEFERRED, *[f"ops.{m.name}" for m in pkgutil.iter_modules(tw.ops.__path__)]]:
    importlib.import_module(f"tensorweb.{module}")
assert not functions ^ set(registry.FUNCTIONS), functions ^ set(registry.FUNCTIONS)
assert not methods ^ set(dir(tw.Tensor)), methods ^ set(dir(tw.Tensor))
assert not [n for n, m in vars(tw.Tensor).items() if isinstance(m, registry.DeferredMethod)]
"""

FIRST_USES = """
import sys
import tensorweb as tw

for name in ("ops.sorting", "ops.transcendental", "backends.cpu.backend", "autograd.engine"):
    assert f"tensorweb.{name}" not in sys.modules, name

class Descending(tw.Tensor):
    def sort(self):
        return super().sort(descending=True)

x = tw.tensor([1.0, -3.0, 2.0])
assert Descending(x).sort().values.tolist() == [2, 1, -3]
assert abs(x).tolist() == [1, 3, 2]
assert tw.Tensor.argmax(x) == 2
from tensorweb import eye
assert eye(2).det() == 1
from tensorweb import *
assert cumsum(x, 0).tolist() == [1, -2, 0]
"""


@pytest.mark.parametrize(
    "program", [SAME_NAMES_AFTER_IMPORTING_ALL, FIRST_USES], ids=["listed", "first uses"]
)
def test_deferred_names(program, pytestconfig):
    subprocess.run([sys.executable, "-c", program], check=True, cwd=pytestconfig.rootpath)
