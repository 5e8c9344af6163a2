"""Trains a small convolutional network on 8×8 digits, and reads what the visitor draws."""

import random
from typing import Any

import numpy as np
import page
import training

import tensorweb as tw
import tensorweb.nn.functional as F
from tensorweb import nn

TRAINING = 1500  # the other 297 digits are kept for testing
table = np.loadtxt(await page.download("data/digits.csv.gz"), delimiter=",", dtype=np.int64)
images = tw.tensor(table[:, :64]).view(-1, 1, 8, 8) / 16
digits = tw.tensor(table[:, 64])
model = nn.Sequential()


def network() -> nn.Sequential:
    first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()
    second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(512, 10))


@page.job
async def train() -> None:
    global model
    model = network().to(page.device())
    x, y = images.to(page.device()), digits.to(page.device())
    optimizer = tw.optim.Adam(model.parameters(), lr=3e-3)

    @tw.compile
    def step() -> tw.Tensor:
        picked = tw.randint(TRAINING, (32,), device=x.device)
        batch = x[picked]
        loss = F.cross_entropy(model(batch + 0.2 * tw.randn_like(batch)), y[picked])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    page.one("#accuracy").textContent = ""
    async for number in training.steps(step, 400):
        if number % 50 == 0:
            with tw.no_grad():
                right = (model(x[TRAINING:]).argmax(1) == y[TRAINING:]).float().mean()
            share = float(await right.numpy_async())
            page.one("#accuracy").textContent = f"{share:.1%} right on 297 unseen digits."


pad = page.one("#pad")
pen = pad.getContext("2d")


async def read(event: Any = None) -> None:
    """Scales the drawing as the data set does: to the full height, in the middle."""
    ink = tw.from_image(pad, mode="L")[0]
    if not len(inked := ink.nonzero()):
        return
    (top, left), (bottom, right) = inked.amin(0).tolist(), inked.amax(0).tolist()
    ink = ink[top : bottom + 1, left : right + 1]
    margin = max(ink.shape[1] // 6, (ink.shape[0] - ink.shape[1]) // 2)
    small = F.adaptive_avg_pool2d(F.pad(ink, (margin, margin))[None, None], 8)
    with tw.no_grad():
        logits = model((small / small.max()).to(model[0].weight.device))
    page.show_best("#guesses", list("0123456789"), await logits[0].softmax(0).numpy_async(), 4)


def draw(event: Any) -> None:
    if event.type == "pointerdown":
        pad.setPointerCapture(event.pointerId)
        pen.beginPath()
    if pad.hasPointerCapture(event.pointerId):
        scale = pad.width / pad.clientWidth
        pen.lineWidth, pen.strokeStyle, pen.lineCap, pen.lineJoin = 32, "white", "round", "round"
        pen.lineTo(event.offsetX * scale, event.offsetY * scale)
        pen.stroke()


def clear(event: Any) -> None:
    pen.reset()
    page.one("#guesses").replaceChildren()


async def try_sample(event: Any) -> None:
    image = images[random.randrange(TRAINING, len(images))]
    tw.to_canvas(F.interpolate(image[None], pad.width), pad)
    await read()


page.on(pad, "pointerdown", draw)
page.on(pad, "pointermove", draw)
page.on(pad, "pointerup", read)
page.on("#clear", "click", clear)
page.on("#sample", "click", try_sample)
training.connect(train)
