import numpy as np
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import crc32c as tensorboards

from a3c.runs.events import BLOCK, crc32c


def test_the_checksum_is_crc32c_at_every_edge_of_a_block():
    assert crc32c(b"123456789") == 0xE3069283  # the standard's check value
    data = np.random.default_rng(0).bytes(2 * BLOCK + 6)
    for size in (edge + step for edge in (1, BLOCK, 2 * BLOCK) for step in range(-1, 6)):
        assert crc32c(data[:size]) == tensorboards(data[:size])
