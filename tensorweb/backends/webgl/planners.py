"""The table of the kernels that `webgl` runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorweb.backends import kernels
from tensorweb.backends.interface import Layouts, Recipe
from tensorweb.backends.webgl.gather import emit_gather
from tensorweb.backends.webgl.maps import emit_map
from tensorweb.backends.webgl.products import convolution, gradients, matmul, operands, windows
from tensorweb.backends.webgl.reductions import emit_reduce
from tensorweb.backends.webgl.routine import Emitter, Routine, Scalars
from tensorweb.backends.webgl.rows import emit_normalize, emit_scan, emit_softmax, emit_sort
from tensorweb.backends.webgl.scatter import emit_scatter
from tensorweb.backends.webgl.textures import Limits
from tensorweb.backends.webgl.views import View

# Given a kernel and the layouts of its outputs and inputs. None declines a tuned kernel.
Planner = Callable[[Any, Layouts, Layouts, Limits], Emitter | Recipe | None]


def always(emit: Callable[[Routine, Any, View, Sequence[View], Scalars], None]) -> Planner:
    """The planner of a kernel with one output, whose emitter takes any layouts."""

    def plan(kernel: Any, *unused: Any) -> Emitter:
        return lambda routine, outputs, *rest: emit(routine, kernel, outputs[0], *rest)

    return plan


def _plan_map(kernel: kernels.Map, *unused: Any) -> Emitter:
    return lambda routine, *operands: emit_map(routine, kernel.formulas, *operands)


def _plan_sort(
    kernel: kernels.Sort, outputs: Layouts, inputs: Layouts, limits: Limits
) -> Emitter | None:
    """Each element takes a texel, with a 32-bit key."""
    if inputs[0].dtype.itemsize > 4 or inputs[0].size > limits.texture_size**2:
        return None
    return lambda routine, outputs, inputs, scalars: emit_sort(routine, kernel, outputs, inputs)


PLANNERS: dict[type, Planner] = {
    kernels.Map: _plan_map,
    kernels.Reduce: always(emit_reduce),
    kernels.Matmul: matmul.plan_matmul,
    kernels.IntegerMatmul: matmul.plan_integer_matmul,
    kernels.Gather: always(emit_gather),
    kernels.Scatter: always(emit_scatter),
    kernels.Convolution: convolution.plan_convolution,
    kernels.ConvolutionInputGradient: gradients.plan_input_gradient,
    kernels.ConvolutionWeightGradient: gradients.plan_weight_gradient,
    operands.Ready: operands.plan_ready,
    kernels.Pool: windows.plan_pooling,
    kernels.MaxPoolGradient: windows.plan_pooling,
    kernels.Softmax: always(emit_softmax),
    kernels.Normalize: always(emit_normalize),
    kernels.Scan: always(emit_scan),
    kernels.Sort: _plan_sort,
}
