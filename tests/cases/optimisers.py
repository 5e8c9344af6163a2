"""A few steps of each optimiser, with each of its options."""

from tests.table import Case, floats

OPTIONS = {
    "SGD": [
        {"lr": 0.1},
        {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
        {"lr": 0.1, "momentum": 0.8, "nesterov": True, "maximize": True},
    ],
    "Adam": [{}, {"lr": 0.1, "betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.2}],
    "AdamW": [{"lr": 0.1, "weight_decay": 0.3}],
    "Adamax": [{"lr": 0.1, "weight_decay": 0.1}],
    "RMSprop": [{}, {"momentum": 0.5, "centered": True, "alpha": 0.8, "weight_decay": 0.1}],
    "Adagrad": [{"lr": 0.3, "lr_decay": 0.1, "initial_accumulator_value": 0.5}],
    "Adadelta": [{"weight_decay": 0.1}],
}


def train(name, options):
    def run(torch, a, b, target):
        a, b = a.t().clone().requires_grad_(), b.clone().requires_grad_()

        def make():
            groups = [{"params": [a]}, {"params": [b], "lr": 0.05}]
            return getattr(torch.optim, name)(groups, **options)

        optimiser = make()
        for step in range(5):
            optimiser.zero_grad(set_to_none=step % 2 == 0)
            ((a * b - target) ** 2).sum().backward()
            optimiser.step()
            optimiser.param_groups[0]["lr"] *= 0.9
            if step == 2:
                saved, optimiser = optimiser.state_dict(), make()
                optimiser.load_state_dict(saved)
        state = optimiser.state[a]
        return a, b, sorted(state), [state[key] for key in sorted(state)], repr(optimiser)

    return Case(f"{name} {options}", run, floats(5, 3), floats(5), floats(3, 5), order=0)


CASES = [
    *[train(name, options) for name, listed in OPTIONS.items() for options in listed],
    Case("no parameters", lambda torch: torch.optim.SGD([], 0.1)),
    Case("negative rate", lambda torch, x: torch.optim.Adam([x], -1), floats(2)),
    Case("not a leaf", lambda torch, x: torch.optim.Adam([x * 2]), floats(2)),
]
