"""Ranks the sentences of a text by how near they are to a question, with MiniLM in ONNX."""

import re
import time
from functools import lru_cache
from pathlib import Path
from textwrap import wrap
from typing import Any

import js
import numpy as np
import page
import shell

import tensorweb as tw

MOST_TOKENS = 256
MOST_CHARACTERS = 500  # a longer sentence is searched in pieces
MOST_SENTENCES = 5000
LONGEST_STRETCH = 0.03  # seconds of work before the page gets a turn
model = tw.onnx.load(await page.download("models/minilm/model.onnx"))
settings = [
    js.JSON.parse(Path(await page.download(f"models/minilm/{name}.json")).read_text())
    for name in ("tokenizer", "tokenizer_config")
]
tokenizer = (await shell.importModule("vendor/tokenizers.min.js")).Tokenizer.new(*settings)


def embed(sentence: str, device: str) -> np.ndarray:
    *words, end = tokenizer.encode(sentence).ids
    with tw.no_grad(), page.timed("a sentence"):
        ids = tw.tensor([[*words[: MOST_TOKENS - 1], end]], device=device)
        states = model(ids, attention_mask=tw.ones_like(ids), token_type_ids=tw.zeros_like(ids))
        return tw.nn.functional.normalize(states.mean(1))[0].cpu().numpy()


remembered = lru_cache(maxsize=2 * MOST_SENTENCES)(embed)


@page.job
async def search() -> None:
    query, device = page.one("#query").value.strip(), page.device()
    parts = re.split(r"(?<=[.!?])\s+|\n", page.one("#text").value)
    sentences = [piece for part in parts if query for piece in wrap(part.strip(), MOST_CHARACTERS)]
    if len(sentences) > MOST_SENTENCES:
        raise ValueError(
            f"This demo searches up to {MOST_SENTENCES:,} sentences. Shorten the text."
        )
    if model.device != tw.device(device):
        model.to(device)
    question = embed(query, device)
    scores: list[float] = []
    rested = time.perf_counter()
    for sentence in sentences:
        scores.append(float(remembered(sentence, device) @ question))
        if time.perf_counter() > rested + LONGEST_STRETCH:
            page.progress("Reading…", len(scores), len(sentences))
            await page.breathe()
            rested = time.perf_counter()
    page.say("")
    page.one("#matches").replaceChildren()
    if sentences:
        page.show_best("#matches", sentences, scores, percent=False)


async def open_text(files: Any) -> None:
    text = await files[0].text()
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise ValueError(f"{files[0].name} is not a plain text file in UTF-8.")
    page.one("#text").value = text
    search()


page.on("#query, #text", "input", search)
page.on("#device", "change", search)
page.on_files("#file", open_text)
search()
