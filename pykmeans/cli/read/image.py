"""Reads an image file."""

import io
import sys
import warnings
from pathlib import Path

from PIL import Image, UnidentifiedImageError

IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "PPM", "AVIF")


def read_image(path: Path) -> Image.Image:
    """Decode the first frame of the image in `path`. `-` is standard input."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            Image.init()
            formats = [name for name in IMAGE_FORMATS if name in Image.OPEN]
            image = Image.open(io.BytesIO(content), formats=formats)
            # The further frames of a camera's MPO file are previews or other views of one scene.
            is_animation = getattr(image, "is_animated", False) and image.format != "MPO"
            image.load()
    except UnidentifiedImageError:
        raise ValueError(f"this is not an image in one of {', '.join(IMAGE_FORMATS)}.") from None
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(f"this image cannot be read: {error}") from None
    if is_animation:
        warnings.warn("only the first of its frames is used.", stacklevel=1)
    return image
