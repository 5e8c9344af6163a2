"""Kullback-Leibler divergences between pairs of distributions, in closed form."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

from tensorweb.distributions.categorical import Categorical, OneHotCategorical
from tensorweb.distributions.combined import Independent
from tensorweb.distributions.counts import Bernoulli, Geometric, Poisson
from tensorweb.distributions.gamma import Beta, Dirichlet, Exponential, Gamma, log_beta, mean_logs
from tensorweb.distributions.multivariate_normal import MultivariateNormal
from tensorweb.distributions.normal import Cauchy, Gumbel, Laplace, Normal, Uniform
from tensorweb.distributions.transformed_distribution import HalfNormal, LogNormal
from tensorweb.distributions.utils import sum_last
from tensorweb.tensor import Tensor

Rule = Callable[[Any, Any], Tensor]

_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Decorates the function that gives the divergence of two classes, and of their subclasses."""

    def register(rule: Rule) -> Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Any, q: Any) -> Tensor:
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _RULES:
                return _RULES[first, second](p, q)
    raise NotImplementedError(
        f"No KL(p || q) is implemented for p type {type(p).__name__} and q type "
        f"{type(q).__name__}. Add one with register_kl."
    )


@register_kl(Normal, Normal)
def _of_normals(p: Any, q: Any) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2


@register_kl(Uniform, Normal)
@register_kl(Laplace, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Beta, Normal)
def _from_moments(p: Any, q: Any) -> Tensor:
    """A normal log-density is quadratic, so two moments give its expectation."""
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


@register_kl(LogNormal, LogNormal)
@register_kl(HalfNormal, HalfNormal)
def _of_bases(p: Any, q: Any) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Independent, Independent)
def _of_independents(p: Any, q: Any) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("Both distributions must reinterpret the same number of axes")
    return sum_last(_of_bases(p, q), p.reinterpreted_batch_ndims)


def _share(chance: Tensor, other: Tensor, log_ratio: Tensor) -> Tensor:
    """What one outcome adds: nothing if p rules it out, and infinity if only q does."""
    return (chance * log_ratio).where(other != 0, inf).where(chance != 0, 0)


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_classes(p: Any, q: Any) -> Tensor:
    return _share(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _of_coins(p: Any, q: Any) -> Tensor:
    heads = _share(p.probs, q.probs, p._log_chance(1, 0) - q._log_chance(1, 0))
    return heads + _share(1 - p.probs, 1 - q.probs, p._log_chance(0, 1) - q._log_chance(0, 1))


@register_kl(Geometric, Geometric)
def _of_geometrics(p: Any, q: Any) -> Tensor:
    return -p.entropy() - q._log_chance(1, p.mean)


@register_kl(Poisson, Poisson)
def _of_poissons(p: Any, q: Any) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log()) + q.rate - p.rate


@register_kl(Uniform, Uniform)
def _of_uniforms(p: Any, q: Any) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= p.low) & (p.high <= q.high), inf)


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Any, q: Any) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * (-gap / p.scale).exp()) / q.scale - 1 + (q.scale / p.scale).log()


@register_kl(Cauchy, Cauchy)
def _of_cauchys(p: Any, q: Any) -> Tensor:
    return (((p.scale + q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log()


@register_kl(Exponential, Exponential)
@register_kl(Gamma, Exponential)
def _to_exponential(p: Any, q: Any) -> Tensor:
    return q.rate * p.mean - q.rate.log() - p.entropy()


@register_kl(Gamma, Gamma)
def _of_gammas(p: Any, q: Any) -> Tensor:
    a, b = p.concentration, q.concentration
    shapes = (a - b) * a.digamma() - a.lgamma() + b.lgamma()
    return shapes + b * (p.rate / q.rate).log() + a * (q.rate / p.rate - 1)


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Any, q: Any) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * mean_logs(a)).sum(-1)


@register_kl(Beta, Beta)
def _of_betas(p: Any, q: Any) -> Tensor:
    return _of_dirichlets(p._dirichlet, q._dirichlet)


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_normal_vectors(p: Any, q: Any) -> Tensor:
    spread = (q._inverse_factor() @ p._factor).square().sum((-2, -1))
    return spread / 2 - q.log_prob(p.loc) - p.entropy()
