"""An exported file, run as a user would run it."""

import numpy as np
import onnxruntime


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def columns(leaves, values):
    """Return an array for each leaf of a space, with a row for each value."""
    return [np.array([leaf.pick(value) for value in values], leaf.space.dtype) for leaf in leaves]


def run(file, *arrays):
    return file.run(None, {x.name: a for x, a in zip(file.get_inputs(), arrays, strict=True)})
