"""Reads the image files that Stable Baselines lists in place of image observations."""

from pathlib import Path

import numpy as np
from PIL import Image

from a3c.envs.demo_file import check_unpacked_size
from a3c.errors import UsageError


def read_images(names: np.ndarray, directory: Path) -> np.ndarray:
    """Return [steps, height, width, channels]. `directory` is that of the .npz file."""
    images = np.empty(0, np.uint8)
    for row, name in enumerate(names.ravel().tolist()):
        image = _read_image(Path(name), directory, row)
        if not row:
            check_unpacked_size(names.size * image.nbytes)
            images = np.empty((names.size, *image.shape), image.dtype)
        if image.shape != images.shape[1:]:
            raise UsageError(f"The image {name} has shape {image.shape}, not {images.shape[1:]}.")
        images[row] = image
    return images


def _read_image(path: Path, directory: Path, row: int) -> np.ndarray:
    # The image directory is written next to the .npz file, and the two may have been moved.
    sibling = directory / path.parent.name / path.name
    try:
        with Image.open(sibling if sibling.is_file() else path, formats=["JPEG", "PNG"]) as file:
            image = np.atleast_3d(np.asarray(file))
    except OSError, ValueError, Image.DecompressionBombError:
        raise UsageError(
            f"Row {row:,} of 'observations' is '{path}', which is neither a number nor the path "
            "of a JPEG or PNG file."
        ) from None
    # OpenCV writes a stack of four frames as BGRA, without the conversion that RGB gets.
    return image[..., [2, 1, 0, 3]] if image.shape[-1] == 4 else image
