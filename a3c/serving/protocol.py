"""The messages of policy.proto, and arrays as its tensors.

The classes are built from a compiled descriptor: generated code would demand a protobuf at
least as new as its generator. The pool is private, so a user's own stubs cannot clash with it.
"""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, struct_pb2

from a3c.errors import UsageError

SERVICE = "a3c.v1.Policy"
DTYPES = {
    dtype.name: dtype.newbyteorder("<")
    for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())  # noqa: SIM905
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}  # `dtype.name` takes microseconds

POOL = descriptor_pool.DescriptorPool()
POOL.AddSerializedFile(struct_pb2.DESCRIPTOR.serialized_pb)
_COMPILED = Path(__file__).with_name("policy.binpb").read_bytes()
POOL.Add(descriptor_pb2.FileDescriptorSet.FromString(_COMPILED).file[0])


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"a3c.v1.{name}"))


ActRequest, ActReply = _message("ActRequest"), _message("ActReply")
Description = _message("Description")


def add_tensor(message: Any, array: np.ndarray) -> None:
    """An array of anything but numbers goes by its dtype's name, for the server to refuse."""
    if (name := _NAMES.get(array.dtype)) is None:
        name = array.dtype.name
        array = array.astype(DTYPES[name]) if name in DTYPES else np.empty(0)
    message.tensors.add(dtype=name, shape=array.shape, data=array.tobytes())


def array_of(tensor: Any, name: str) -> np.ndarray:
    """Return a read-only view."""
    if (dtype := DTYPES.get(tensor.dtype)) is None:
        raise UsageError(f"The {name} has dtype {tensor.dtype[:20]!r}; use {', '.join(DTYPES)}.")
    data, shape = tensor.data, tensor.shape[:65]  # one more axis than NumPy takes
    try:
        array = np.frombuffer(data, dtype).reshape(shape)
        if list(array.shape) == shape:  # a negative length would be filled in
            return array
    except ValueError:
        pass
    raise UsageError(
        f"The {name} has {len(data):,} bytes, which is no {tensor.dtype} array of shape {shape}."
    )
