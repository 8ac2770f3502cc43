"""Runs an encoder on a GPU. The weights, their gradient and the small heads stay on the CPU, so
pushes and checkpoints are the same with and without one."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.envs.observations import Arrays
from a3c.errors import UsageError
from a3c.models.backward import Backward


def usable(name: str) -> torch.device | None:
    """Return the device of this name, or None for the CPU."""
    if name == "cpu":
        return None
    if not torch.cuda.is_available():
        cause = "sees no GPU" if torch.version.cuda else "is a build for CPUs only"
        raise UsageError(f"device={name}, but PyTorch {torch.__version__} {cause}.")
    return torch.device(name)


class OnDevice:
    """A copy of an encoder that does its `forward`, `record` and `replay`."""

    def __init__(self, encoder: Any, device: torch.device) -> None:
        self._device, self._copy = device, copy.deepcopy(encoder).to(device)
        tensors = ([*each.parameters(), *each.buffers()] for each in (encoder, self._copy))
        self._pairs: list[tuple[Tensor, Tensor]] = list(zip(*tensors, strict=True))
        self._tape: list[list[Tensor]] | None = None

    @torch.no_grad()
    def refresh(self) -> None:
        for original, here in self._pairs:
            here.copy_(original)

    @torch.no_grad()
    def forward(self, inputs: Arrays) -> np.ndarray:
        tensors = [torch.from_numpy(x).to(self._device) for x in inputs]
        if self._tape is not None:
            self._tape.append(tensors)
        # Copies, since a user's module may change its input in place.
        return self._copy.differentiable([x.clone() for x in tensors]).cpu().numpy()

    def record(self) -> None:
        self._tape = []

    def replay(self) -> tuple[np.ndarray, Backward]:
        """One large pass costs a GPU less than going back through many small ones."""
        tape, self._tape = self._tape or [], None
        with torch.enable_grad():
            features = self._copy.differentiable([torch.cat(x) for x in zip(*tape, strict=True)])

        def backward(gradient: np.ndarray) -> None:
            if features.requires_grad:  # a user's encoder may be frozen whole
                features.backward(torch.from_numpy(gradient).to(self._device))
            for original, here in self._pairs:
                if original.grad is not None and here.grad is not None:
                    original.grad.add_(here.grad.cpu())
                    here.grad = None

        return features.detach().cpu().numpy(), backward
