"""Allocates the arrays for a network's weights and gradient, without importing PyTorch."""

import numpy as np

ALIGNMENT_BYTES = 64  # for vector instructions; NumPy guarantees less


def allocate_buffers(size: int) -> np.ndarray:
    """Return [2, size] aligned zeros."""
    byte_count = 2 * 4 * size
    buffer = np.zeros(byte_count + ALIGNMENT_BYTES, np.uint8)
    offset = -buffer.ctypes.data % ALIGNMENT_BYTES
    return buffer[offset : offset + byte_count].view(np.float32).reshape(2, size)
