"""Random programs of views, in-place writes and backward agree with PyTorch on every device."""

import torch

import tensorweb as tw
from tests.autograd.programs import outcomes, program
from tests.table import compare


def check(actual):
    for seed, (ours, theirs) in enumerate(zip(actual, outcomes(torch, "cpu", len(actual)))):
        assert "raised" not in theirs, theirs["text"]
        try:
            compare(ours, theirs, program(seed).tolerance)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from None


def test_on_the_desktop(full):
    check(outcomes(tw, "cpu", 5000 if full else 200))


def test_in_the_page(in_browser, device, full):
    count = {"webgl": 10}.get(device, 40) * (10 if full else 1)
    check(in_browser(lambda: outcomes(tw, device, count)))
