"""Color quantization of a photograph to 16 and to 4 colors."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

from pykmeans import image

photo = load_sample_image("china.jpg")
images = {"original": photo}
for k in (16, 4):
    images[f"{k} colors"] = image.quantize(photo, k).to_array()

figure, panels = plt.subplots(1, 3, figsize=(10, 2.6), layout="constrained")
for ax, (title, pixels) in zip(panels, images.items(), strict=True):
    ax.imshow(pixels)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("quantization.jpg", dpi=85)
