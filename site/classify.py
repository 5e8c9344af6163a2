"""Names what is in a photo, with a pretrained MobileNetV2."""

from pathlib import Path

import page
import pictures

import tensorweb as tw

labels = Path(await page.download("models/imagenet-labels.txt")).read_text().splitlines()
weights = await page.download("models/mobilenet_v2.safetensors")
model = tw.models.mobilenet_v2().eval().requires_grad_(False)
model.load_state_dict(tw.safetensors.load_file(weights))


@tw.compile
def predict(batch: tw.Tensor) -> tw.Tensor:
    return model(batch)[0].softmax(0)


@page.job
async def classify() -> None:
    model.to(page.device())
    # One run gives the answer. Compiled code is at full speed by the third, which is the one timed.
    async for image in viewer.frames(pictures.covering, repeats=3):
        with page.timed("a picture"):
            chances = await predict(pictures.for_imagenet(image)).numpy_async()
        page.show_best("#labels", labels, chances)


viewer = pictures.Viewer(changed=classify)
page.on("#device", "change", classify)
classify()
