"""A few steps of each optimiser, with each of its options."""

from tests.table import Case, floats, integers

OPTIONS = {
    "SGD": [
        {"lr": 0.1},
        {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
        {"lr": 0.1, "momentum": 0.8, "nesterov": True, "maximize": True},
    ],
    "Adam": [{}, {"lr": 0.1, "betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.2}],
    "AdamW": [{"lr": 0.1, "weight_decay": 0.3}],
    "NAdam": [{"lr": 0.1, "momentum_decay": 2, "weight_decay": 0.1}],
    "RAdam": [
        {"lr": 0.1, "betas": (0.5, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}
    ],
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
        for step in range(8 if name == "RAdam" else 5):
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


def valley(**options):
    """Rosenbrock's function, along whose curved floor the line search has work to do."""

    def run(torch, start):
        x, losses = start.clone().requires_grad_(), []
        optimiser = torch.optim.LBFGS([x], **options)

        def closure():
            optimiser.zero_grad()
            loss = (20 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            losses.append(loss.detach())
            return loss

        return [optimiser.step(closure).detach() for _ in range(3)], x, torch.stack(losses)

    start = floats(4, dtype="float64")
    return Case(f"LBFGS {options}", run, start, order=0, tolerance=1e-6, devices=["cpu", "wasm"])


def averaged(torch, batches):
    swa, model = torch.optim.swa_utils, torch.nn.BatchNorm1d(3)
    ema = swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.8))
    averages = [swa.AveragedModel(model), ema]
    for batch in batches:
        model(batch)
        model.weight.data += batch[0]
        for average in averages:
            average.update_parameters(model)
    swa.update_bn(batches, averages[0])
    return [list(average.state_dict().items()) for average in averages]


def sparse_embedding(torch, weight, indices):
    table = torch.nn.Embedding.from_pretrained(weight.clone(), freeze=False, sparse=True)
    for optimiser in torch.optim.SGD([table.weight], 0.1, 0.9), torch.optim.Adagrad([table.weight]):
        for batch in indices:
            optimiser.zero_grad()
            table(batch).square().sum().backward()
            optimiser.step()
    return table.weight


def replace_data_midway(torch, x):
    """On `wasm`, data from numpy moves the parameter to `cpu`, away from its gradient and state."""
    weight = x.clone().requires_grad_()
    optimiser = torch.optim.Adam([weight], 0.1)
    for _ in range(3):
        (weight * x).sum().backward()
        optimiser.step()
        weight.data = torch.from_numpy(weight.detach().numpy() * 2)
    return weight


def move_all_state(torch, x):
    weight = x.clone().requires_grad_()
    optimiser = torch.optim.NAdam([weight], 0.1)
    for _ in range(3):
        (weight * x).sum().backward()
        optimiser.step()
        state = optimiser.state[weight]
        state.update({name: value.to(x.device) for name, value in state.items()})
    return weight


CASES = [
    Case("all state moved to the device", move_all_state, floats(3), order=0),
    Case("rate as text", lambda torch, x: torch.optim.Adam([x], "1e-3"), floats(2)),
    valley(lr=0.2, max_iter=5, history_size=3),
    valley(line_search_fn="strong_wolfe", max_iter=6),
    valley(line_search_fn="strong_wolfe", lr=30, max_iter=4, max_eval=20),
    valley(line_search_fn="strong_wolfe", lr=0.001, max_iter=4, max_eval=20),
    Case("averaged weights", averaged, floats(3, 4, 3), order=0),
    Case(
        "sparse embedding", sparse_embedding, floats(9, 2), integers(3, 4, low=0, high=9), order=0
    ),
    Case("data from numpy", replace_data_midway, floats(3), order=0, devices=["cpu", "wasm"]),
    *[train(name, options) for name, listed in OPTIONS.items() for options in listed],
    Case("no parameters", lambda torch: torch.optim.SGD([], 0.1)),
    Case("negative rate", lambda torch, x: torch.optim.Adam([x], -1), floats(2)),
    Case("not a leaf", lambda torch, x: torch.optim.Adam([x * 2]), floats(2)),
]
