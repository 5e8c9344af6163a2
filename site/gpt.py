"""Trains a character GPT on Moby-Dick, and has it write a little after every step."""

from pathlib import Path

import numpy as np
import page
import training

import tensorweb as tw
import tensorweb.nn.functional as F

CONTEXT = 32
STEPS_A_LINE = 40
text = " ".join(Path(await page.download("data/moby-dick.txt")).read_text().split())
codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
alphabet = np.flatnonzero(np.bincount(codes))
tokens = tw.tensor(np.searchsorted(alphabet, codes), dtype=tw.int64)


@page.job
async def train() -> None:
    device = page.device()
    model = tw.models.GPT(len(alphabet), CONTEXT, n_embd=64, n_head=4, n_layer=2).to(device)
    optimizer = tw.optim.AdamW(model.parameters(), lr=3e-3)
    book, offsets = tokens.to(device), tw.arange(CONTEXT + 1, device=device)
    batch = 2 if device == "cpu" else 12  # on numpy, a larger step would hold up the page

    @tw.compile
    def step() -> tw.Tensor:
        passages = book[tw.randint(len(book) - CONTEXT, (batch, 1), device=device) + offsets]
        loss = F.cross_entropy(model(passages[:, :-1]).flatten(0, 1), passages[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    written = book[None, :CONTEXT]
    samples = page.one("#samples")
    samples.replaceChildren()
    async for number in training.steps(step, 3000):
        if number % STEPS_A_LINE == 1:
            samples.prepend(page.add_copy("#line", "#samples"))
            caption, line = samples.firstChild.children
            caption.textContent = f"Step {number}"
        written = model.generate(written, 1, temperature=0.7)[:, 1:]
        line.textContent += chr(alphabet[await written[0, -1].numpy_async()])


training.connect(train)
