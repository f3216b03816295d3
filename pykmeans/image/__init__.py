"""Color quantization and image segmentation. Pillow is needed only for Pillow images.

This package imports no estimator: importing scikit-learn takes longer than quantizing a photograph.
"""

from pykmeans.image.paletted import Paletted
from pykmeans.image.quantization import quantize
from pykmeans.image.segmentation import segment

__all__ = ["Paletted", "quantize", "segment"]
