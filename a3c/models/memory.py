"""Memory within an episode."""

import numpy as np
import torch
from torch import Tensor, nn

State = tuple[Tensor, Tensor]


class Memory(nn.Module):
    """An LSTM whose output is set beside its input, so the present needs no remembering."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, size)
        self.width = inputs + size
        for weight in (self.cell.weight_ih, self.cell.weight_hh):
            nn.init.orthogonal_(weight)
        for bias in (self.cell.bias_ih, self.cell.bias_hh):
            nn.init.zeros_(bias)

    def blank(self, count: int) -> State:
        return torch.zeros(count, self.cell.hidden_size), torch.zeros(count, self.cell.hidden_size)

    def step(self, features: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        with torch.no_grad():
            state = self.cell.forward(torch.from_numpy(features), state)
        return np.concatenate([features, state[0].numpy()], 1), state

    def unroll(self, features: Tensor, state: State, ended: np.ndarray) -> Tensor:
        """Run [T * B, F] features in time, forgetting where `ended` [T, B] says."""
        outputs = []
        for now, ended_now in zip(features.view(*ended.shape, -1), ended, strict=True):
            state = self.cell.forward(now, state)
            outputs.append(state[0])
            state = forget(state, ended_now)
        return torch.cat([features, torch.cat(outputs)], 1)


def forget(state: State, rows: np.ndarray) -> State:
    if not rows.any():
        return state
    keep = torch.from_numpy(~rows[:, None])
    return state[0] * keep, state[1] * keep
