"""The heads of the auxiliary tasks (Jaderberg 2017). Acting never reads them."""

import numpy as np
from torch import nn

from a3c.config.sparse import AuxiliaryConfig
from a3c.envs.actions import ActionMap
from a3c.envs.observations import ObservationMap
from a3c.errors import UsageError
from a3c.models.stack import initialised

FRAMES = 3  # from which the next reward's sign is predicted
LEAST_CELL_PIXELS, MOST_CELLS_A_SIDE = 4, 10


class AuxiliaryHeads(nn.Module):
    """`encoded` is the width of the encoder's features, `remembered` that with the memory's."""

    def __init__(
        self,
        weights: AuxiliaryConfig,
        observations: ObservationMap,
        actions: ActionMap,
        encoded: int,
        remembered: int,
    ) -> None:
        super().__init__()
        if weights.reward_prediction:
            self.reward_sign = initialised(nn.Linear(FRAMES * encoded, 3), 0.01)
        if weights.pixel_control:
            if not observations.images:
                raise UsageError("auxiliary.pixel_control needs images to observe.")
            if len(actions.choice_sizes) != 1 or actions.real_count:
                raise UsageError(
                    f"auxiliary.pixel_control needs one Discrete action, not {actions.space}."
                )
            blank = (
                np.zeros((1, 1, *observations.image_shape(x)[1:])) for x in observations.images
            )
            cells = sum(cell_means(image).size for image in blank)
            self.pixel_q = initialised(nn.Linear(remembered, actions.logit_count * cells), 0.01)


def cell_means(images: np.ndarray) -> np.ndarray:
    """Average [B, C, H, W] over its channels and over square cells, giving [B, cells]."""
    side = max(LEAST_CELL_PIXELS, -(-max(images.shape[2:]) // MOST_CELLS_A_SIDE))
    means: np.ndarray = images.mean(1, dtype=np.float32)
    for axis in (1, 2):
        edges = np.arange(0, means.shape[axis], side)
        sizes = np.diff(edges, append=means.shape[axis]).astype(np.float32)
        means = np.add.reduceat(means, edges, axis) / (sizes[:, None] if axis == 1 else sizes)
    return means.reshape(len(images), -1)
