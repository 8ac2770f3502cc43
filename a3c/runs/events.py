"""Lines of metrics as the bytes of a TensorBoard file.

TensorBoard's own writer has a thread that hangs on a full disk, takes its checksums byte by byte
in Python, and imports the clients of cloud stores.
"""

import functools
import struct
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

BLOCK = 512  # bytes that are summed at once
CASTAGNOLI, ONES = 0x82F63B78, 0xFFFFFFFF


def opening(step: int) -> bytes:
    """TensorBoard forgets what earlier files say from this step on."""
    start = Event(step=step, session_log=SessionLog(status=SessionLog.START))
    return _framed(Event(file_version="brain.Event:2")) + _framed(start)


def encoded(line: Mapping[str, Any]) -> bytes:
    event = Event(step=line["steps"])
    add = event.summary.value.add
    for name, value in line.items():
        if value is not None:
            add(tag=name.encode(errors="backslashreplace"), simple_value=value)
    return _framed(event)


def crc32c(data: bytes) -> int:
    """The sum is linear, so each byte's share is looked up by its distance from the end."""
    crc, shares = ONES, _shares()
    for start in range(0, len(data), BLOCK):
        block = data[start : start + BLOCK]
        size, carried = len(block), min(4, len(block))
        head = int.from_bytes(block[:carried], "little") ^ (crc & (ONES >> 8 * (4 - carried)))
        values = np.frombuffer(head.to_bytes(carried, "little") + block[carried:], np.uint8)
        looked_up = shares[np.arange(size - 1, -1, -1), values]
        crc = int(np.bitwise_xor.reduce(looked_up)) ^ (crc >> 8 * carried)
    return crc ^ ONES


@functools.cache
def _shares() -> np.ndarray:
    """Row `k` has the sum of each byte that `k` zero bytes follow."""
    rows = np.empty((BLOCK, 256), np.uint32)
    rows[0] = np.arange(256)
    for _ in range(8):
        rows[0] = (rows[0] >> 1) ^ (rows[0] & 1) * np.uint32(CASTAGNOLI)
    for k in range(1, BLOCK):
        rows[k] = rows[0, rows[k - 1] & 255] ^ (rows[k - 1] >> 8)
    return rows


def _framed(event: Event) -> bytes:
    event.wall_time = time.time()
    data = event.SerializeToString()
    return _header(len(data)) + data + _checksum(data)


@functools.lru_cache(maxsize=256)
def _header(size: int) -> bytes:
    return (length := struct.pack("<Q", size)) + _checksum(length)


def _checksum(data: bytes) -> bytes:
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & ONES)
