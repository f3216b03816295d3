"""Segmentation of a photograph into 6 and into 250 regions."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

from pykmeans import image

photo = load_sample_image("flower.jpg")
images = {
    "original": photo,
    "6 regions": image.segment(photo, 6, compactness=10).to_array(),
    "250 regions": image.segment(photo, 250, compactness=25).to_array(),
}

figure, panels = plt.subplots(1, 3, figsize=(10, 2.6), layout="constrained")
for ax, (title, pixels) in zip(panels, images.items(), strict=True):
    ax.imshow(pixels)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("segmentation.jpg", dpi=85)
