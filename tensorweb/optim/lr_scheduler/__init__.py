"""Schedules for the learning rate.

Most give each rate from the one before it, so that several can act on one optimiser.
"""

from tensorweb.core.names import offer

__getattr__ = offer(
    globals(),
    {
        "base": "LRScheduler _LRScheduler",
        "combined": "ChainedScheduler SequentialLR",
        "cycles": "CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR OneCycleLR",
        "factors": """ConstantLR ExponentialLR LambdaLR LinearLR MultiStepLR MultiplicativeLR
            PolynomialLR ReduceLROnPlateau StepLR""",
    },
)
