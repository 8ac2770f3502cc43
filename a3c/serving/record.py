"""`a3c.record`: films a policy, with no display, or writes its demonstrations."""

import os
import sys
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from a3c.agents.evaluation import Evaluation
from a3c.envs.vector import Envs
from a3c.errors import UsageError, needs_extra
from a3c.runs.loading import staged
from a3c.runs.outputs import replacing
from a3c.serving import demonstrating
from a3c.variables import variables_set

NO_DISPLAY = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
    NO_DISPLAY["MUJOCO_GL"] = "egl"
FASTEST_GIF = 50  # frames a second; viewers slow down any that is faster
# By ending: the codec and its pixel format.
FORMATS = {
    ".mp4": ("libx264", "yuv420p"),
    ".gif": ("gif", "pal8"),
}
DEMOS, DEMO_EPISODES = ".npz", 20


def record(
    run: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    seed: int = 0,
    sample: bool = False,
    max_steps: int | None = None,
    **staging: Any,
) -> Evaluation:
    """Write the episodes that `evaluate` would play with these keywords; return their result.

    An .mp4 or a .gif is a film, by default of 1 episode. An .npz holds demonstrations, of 20.
    """
    with replacing(file, *FORMATS, DEMOS) as temporary:
        filming = temporary.suffix != DEMOS
        usual = 1 if filming else DEMO_EPISODES
        how = usual if episodes is None else episodes, seed, sample, max_steps
        if not filming:
            with staged(run, **staging) as stage:
                return demonstrating.write(temporary, stage, *how)
        with needs_extra("video"):
            import av  # noqa: F401
        with variables_set(NO_DISPLAY), staged(run, rendering=True, **staging) as stage:
            result, steps = stage.play(*how)
            rate = stage.envs.film()
            _encode(temporary, (_picture(stage.envs) for _ in steps), rate)
        return result


def _picture(envs: Envs) -> np.ndarray:
    picture = np.asarray(envs.picture())
    if picture.ndim != 3 or picture.shape[2] not in (3, 4) or picture.dtype != np.uint8:
        raise UsageError(
            "The environment draws no pictures. Given render_mode='rgb_array', its render() "
            "must return an array of [height, width, 3] bytes."
        )
    return picture[..., :3]


def _encode(path: Path, pictures: Iterator[np.ndarray], rate: float) -> None:
    """Each frame goes to the file as it comes, so memory does not grow with the film."""
    import av
    from PIL import Image

    first, gif = next(pictures), path.suffix == ".gif"
    every = -int(-rate // FASTEST_GIF) if gif else 1
    codec, pixel_format = FORMATS[path.suffix]
    with av.open(str(path), "w") as container:
        pace = Fraction(rate / every).limit_denominator(1000)
        size = tuple(side + side % 2 * (not gif) for side in first.shape[1::-1])  # even for H.264
        stream: Any = container.add_stream(
            codec, pace, width=size[0], height=size[1], pix_fmt=pixel_format
        )
        for picture in islice(chain([first], pictures), 0, None, every):
            image = Image.fromarray(picture).resize(size)
            container.mux(
                stream.encode(_paletted(image) if gif else av.VideoFrame.from_image(image))
            )
        container.mux(stream.encode())


def _paletted(image: Any) -> Any:
    import av

    reduced = image.quantize(255, method=2)
    palette = np.zeros((256, 4), np.uint8)  # alpha first; the encoder needs one transparent entry
    colours = np.reshape(reduced.getpalette(), (-1, 3))[:255]
    palette[:255, 0], palette[: len(colours), 1:] = 255, colours
    return av.VideoFrame.from_ndarray((np.asarray(reduced), palette), "pal8")
