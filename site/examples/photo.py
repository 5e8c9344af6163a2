"""Find the edges in a photo."""

import torch.nn.functional as F

import tensorweb as tw

path = await tw.download("photos/cat.png")
photo = await read_image(path)
show(photo)

kernel = -tw.ones(3, 1, 3, 3)
kernel[:, :, 1, 1] = 8
show(F.conv2d(photo, kernel, groups=3).clamp(0, 1))
