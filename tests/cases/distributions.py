"""Densities, moments and divergences of distributions. Samples are in test_distributions.py."""

from contextlib import suppress

from tests.table import Case, exactly, floats, integers

REAL, POSITIVE, UNIT = floats(3), floats(3, low=0.6, high=4), floats(3, low=0.1, high=0.9)
COUNTS, BITS = integers(2, 3, low=0, high=3), exactly([[0, 1, 1], [1, 0, 1]], "int32")


def gaussian(torch, loc, root, form):
    matrix = root.tril(-1) + torch.eye(3) * 2
    matrix = matrix if form == "scale_tril" else matrix @ matrix.T
    return torch.distributions.MultivariateNormal(loc, **{form: matrix})


def transformed(torch, loc, scale):
    d = torch.distributions
    steps = [d.AffineTransform(0.5, -scale), d.SoftplusTransform(), d.PowerTransform(0.5)]
    steps += [d.ExpTransform().inv, d.ComposeTransform([d.TanhTransform(), d.SigmoidTransform()])]
    return d.TransformedDistribution(d.Normal(loc[0], 2.0), steps)


def mixture(torch, logits, loc):
    d = torch.distributions
    return d.MixtureSameFamily(d.Categorical(logits=logits), d.Independent(d.Normal(loc, 1.5), 1))


def named(name, *keywords, **fixed):
    def make(torch, *parameters):
        kind = getattr(torch.distributions, name)
        return kind(**dict(zip(keywords, parameters)), **fixed) if keywords else kind(*parameters)

    return make


def same(x):
    return x


# For each: how to make it, how to turn the first input into a value, and the inputs.
KINDS = {
    **{
        name: (named(name), same, floats(2, 3), REAL, POSITIVE)
        for name in ["Normal", "Laplace", "Cauchy", "Gumbel"]
    },
    **{
        name: (named(name), same, POSITIVE, POSITIVE)
        for name in ["Exponential", "Chi2", "HalfNormal", "HalfCauchy"]
    },
    "LogNormal": (named("LogNormal"), same, POSITIVE, REAL, UNIT),
    "Uniform": (named("Uniform"), same, UNIT, floats(3, low=-2, high=0), floats(low=1, high=2)),
    "Gamma": (named("Gamma"), same, POSITIVE, POSITIVE, POSITIVE),
    "Beta": (named("Beta"), same, UNIT, POSITIVE, floats(3, low=1.5, high=3)),
    "Dirichlet": (named("Dirichlet"), lambda x: x.softmax(-1), floats(2, 3), POSITIVE),
    "StudentT": (named("StudentT"), same, REAL, floats(3, low=2.5, high=9), REAL, POSITIVE),
    "Bernoulli": (named("Bernoulli"), lambda x: x.float(), BITS, UNIT),
    "Bernoulli, logits": (named("Bernoulli", "logits"), lambda x: x.float(), BITS, REAL),
    "Binomial": (named("Binomial", "probs", total_count=5), lambda x: x.float(), COUNTS, UNIT),
    "Geometric": (named("Geometric"), lambda x: x.float(), COUNTS, UNIT),
    "Poisson": (named("Poisson"), lambda x: x.float(), COUNTS, POSITIVE),
    "Categorical": (named("Categorical"), same, COUNTS, floats(3, 4, low=0.1, high=2)),
    "Categorical, logits": (named("Categorical", "logits"), same, COUNTS, floats(3, 4)),
    "OneHot": (named("OneHotCategorical"), same, exactly([[0, 1, 0]], "int64"), UNIT),
    "Multinomial": (
        named("Multinomial", "logits", total_count=6),
        lambda x: x.float(),
        COUNTS,
        REAL,
    ),
    **{
        f"MultivariateNormal, {form}": (
            lambda torch, loc, root, form=form: gaussian(torch, loc, root, form),
            *(same, floats(4, 1, 3), floats(2, 3), floats(3, 3)),
        )
        for form in ["covariance_matrix", "precision_matrix", "scale_tril"]
    },
    "transformed": (transformed, same, floats(3, low=0.4, high=0.6), REAL, POSITIVE),
    "mixture": (mixture, same, floats(2, 3), floats(4), floats(4, 3)),
}


def described(make, as_value):
    def describe(torch, value, *parameters):
        p, value = make(torch, *parameters), as_value(value)
        found = [p.log_prob(value), p.batch_shape, p.event_shape, p.has_rsample]
        larger = p.expand((2, *p.batch_shape))
        found += [larger.sample((4,)).shape, p.sample().dtype, p.sample().requires_grad]
        questions = [lambda: p.mean, lambda: p.stddev, p.entropy, p.enumerate_support]
        if type(p).__name__ not in ("Gamma", "Chi2"):
            questions += [lambda: p.cdf(value), lambda: p.icdf(torch.tensor(0.3))]
        for question in questions:
            with suppress(NotImplementedError):
                found.append(question().contiguous())
        return found

    return describe


def divergence(make):
    def diverge(torch, *parameters):
        p, q = make(torch, *parameters), make(torch, *[x * 1.05 for x in parameters])
        return torch.distributions.kl.kl_divergence(p, q)

    return diverge


def to_normal(torch, a, b):
    d = torch.distributions
    firsts = [d.Uniform(-a, b), d.Laplace(a, b), d.Gamma(a, b), d.Beta(a, b), d.Exponential(a)]
    return [d.kl_divergence(p, d.normal.Normal(b, a)) for p in firsts]


def masked(torch, logits):
    d = torch.distributions
    p = d.categorical.Categorical(logits=logits.masked_fill(torch.arange(3) == 1, -torch.inf))
    q = d.Categorical(logits=logits)
    return p.entropy(), p.mode, d.kl_divergence(p, q), d.kl_divergence(q, p)


def sampled_first(torch, logits):
    policy = torch.distributions.Categorical(logits=logits)
    with torch.no_grad():
        policy.sample()
    return policy.entropy(), policy.probs


def independent_mixtures(torch, x):
    d = torch.distributions
    mixtures = d.MixtureSameFamily(d.Categorical(logits=x.outer(x)), d.Normal(x.outer(-x), 1))
    return d.Independent(mixtures, 1).log_prob(x)


def places(name):
    """Every device runs a few, whose operations are those of the rest. Shaders are slow to make."""
    return None if name in ("Normal", "Beta", "Categorical", "Multinomial") else ["cpu"]


def validated(use):
    def run(torch, x):
        # PyTorch's ONNX exporter, which other tests use, turns this off for the whole process.
        torch.distributions.Distribution.set_default_validate_args(True)
        return use(torch.distributions, x)

    return run


WITHOUT_DIVERGENCE = ("Gumbel", "HalfCauchy", "StudentT", "Binomial", "Multinomial", "tr", "mix")
REFUSED = {
    "negative scale": lambda d, x: d.Normal(x, -x),
    "NaN logits": lambda d, x: d.Categorical(logits=x * float("nan")),
    "chance above 1": lambda d, x: d.Bernoulli(x + 1),
    "both forms": lambda d, x: d.Bernoulli(x, x),
    "empty interval": lambda d, x: d.Uniform(x, x),
    "outside the support": lambda d, x: d.Exponential(x).log_prob(-x),
    "fraction of a class": lambda d, x: d.Categorical(x).log_prob(x / 5),
    "wrong shape": lambda d, x: d.Normal(x, 1).log_prob(x[:2]),
    "no tensor": lambda d, x: d.Normal(x, 1).log_prob(0.5),
    "indefinite": lambda d, x: d.MultivariateNormal(x, -x.diag()),
}

CASES = [
    *[
        Case(name, described(make, as_value), *inputs, tolerance=2e-4, devices=places(name))
        for name, (make, as_value, *inputs) in KINDS.items()
    ],
    *[
        Case(f"divergence, {name}", divergence(make), *inputs, tolerance=2e-4, devices=["cpu"])
        for name, (make, _, _, *inputs) in KINDS.items()
        if not name.startswith(WITHOUT_DIVERGENCE)
    ],
    *[Case(f"refused, {name}", validated(use), POSITIVE) for name, use in REFUSED.items()],
    Case("divergence to a normal", to_normal, POSITIVE, POSITIVE, tolerance=2e-4),
    Case("sampled without gradients first", sampled_first, REAL, devices=["cpu"]),
    Case("independent mixtures", independent_mixtures, floats(3), devices=["cpu"]),
    Case("an impossible class", masked, REAL, order=0),
    Case("printed", lambda torch, x: [torch.distributions.Normal(m, 2) for m in (0.5, x)], REAL),
]
