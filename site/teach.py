"""Learns the visitor's own classes: a linear head on MobileNetV2's features."""

import itertools
import json
from typing import Any

import js
import page
import pictures

import tensorweb as tw
import tensorweb.nn.functional as F

backbone = tw.models.mobilenet_v2().eval().requires_grad_(False)
weights = await page.download("models/mobilenet_v2.safetensors")
backbone.load_state_dict(tw.safetensors.load_file(weights))
backbone.to(page.device())
groups: list["Group"] = []
learnt: list["Group"] = []  # those that the head knows, in the order of its outputs
head: tw.nn.Module = tw.nn.Identity()
serial_numbers = itertools.count(1)


@tw.compile
def describe(batch: tw.Tensor) -> tw.Tensor:
    return F.normalize(backbone.forward_features(batch).mean((2, 3)))


class Group:
    """One class: its controls, and the features of its pictures."""

    def __init__(self) -> None:
        self.features: list[tw.Tensor] = []
        self.find = page.add_copy("#class", "#classes").querySelector
        self.name = self.find(".name")
        self.name.value = f"Class {next(serial_numbers)}"
        groups.append(self)
        page.on(self.name, "change", learn)
        page.on(self.find(".remove"), "click", self.remove)
        page.on(self.find(".capture"), "click", lambda event: self.add(viewer.source))
        page.on_files(self.find(".photos"), self.add_files)

    def add(self, source: Any) -> None:
        image = tw.from_image(source, pictures.covering(source), device=page.device())
        self.features.append(describe(pictures.for_imagenet(image)).cpu())
        thumbnail = self.find(".thumbnails").appendChild(js.document.createElement("canvas"))
        tw.to_canvas(image[:, ::3, ::3], thumbnail)
        learn()

    async def add_files(self, files: Any) -> None:
        for file in files:
            source = await pictures.open_file(file)
            self.add(source)
            pictures.close(source)

    def remove(self, event: Any) -> None:
        groups.remove(self)
        self.name.closest(".class").remove()
        learn()


async def fitted(taught: list[Group]) -> tw.nn.Linear:
    x = tw.cat([row for group in taught for row in group.features]).to(page.device())
    numbers = [number for number, group in enumerate(taught) for _ in group.features]
    y = tw.tensor(numbers, device=x.device)
    layer = tw.nn.Linear(x.shape[1], len(taught), device=x.device)
    optimizer = tw.optim.Adam(layer.parameters(), lr=0.02)
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(layer(x), y).backward()
        optimizer.step()
        await page.breathe()
    return layer.requires_grad_(False)


@page.job
async def learn() -> None:
    """Fits the head, which is quick, and then guesses at whatever is on view."""
    global head, learnt
    taught = [group for group in groups if group.features]
    page.one("#save").disabled = True
    if len(taught) < 2:
        page.one("#guesses").replaceChildren()
        return
    head, learnt = await fitted(taught), taught
    page.one("#save").disabled = False
    async for image in viewer.frames(pictures.covering, repeats=3):
        with page.timed("a picture"):
            logits = head(describe(pictures.for_imagenet(image)))
            chances = await logits[0].softmax(0).numpy_async()
        page.show_best("#guesses", [group.name.value for group in learnt], chances)


def move(event: Any) -> None:
    backbone.to(page.device())
    learn()


def save(event: Any) -> None:
    labels = json.dumps([group.name.value for group in learnt])
    page.save("head.safetensors", tw.safetensors.save(head.state_dict(), {"labels": labels}))


viewer = pictures.Viewer(changed=learn)
page.on("#device", "change", move)
page.on("#add", "click", lambda event: Group())
page.on("#save", "click", save)
for _ in range(2):
    Group()
