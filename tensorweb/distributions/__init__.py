"""Probability distributions, which sample and score on the device of their parameters."""

from typing import Any

from tensorweb.core.names import offer

_FAMILIES = {
    "categorical": "Categorical Multinomial OneHotCategorical OneHotCategoricalStraightThrough",
    "combined": "Independent MixtureSameFamily",
    "constraints": "",
    "counts": "Bernoulli Binomial Geometric Poisson",
    "distribution": "Distribution",
    "gamma": "Beta Chi2 Dirichlet Exponential Gamma StudentT",
    "kl": "kl_divergence register_kl",
    "multivariate_normal": "MultivariateNormal",
    "normal": "Cauchy Gumbel Laplace Normal Uniform",
    "transformed_distribution": "HalfCauchy HalfNormal LogNormal TransformedDistribution",
    "transforms": """AffineTransform ComposeTransform ExpTransform PowerTransform SigmoidTransform
        SoftplusTransform TanhTransform Transform identity_transform""",
    "utils": "",
}
_find = offer(globals(), _FAMILIES)


def __getattr__(name: str) -> Any:
    """PyTorch has a module for each class, such as `log_normal`. That name gives its family."""
    for family, classes in _FAMILIES.items():
        if name.islower() and name.replace("_", "") in classes.lower().split():
            return _find(family)
    return _find(name)
