"""`a3c.export`: a run's greedy policy as one ONNX file."""

import json
import logging
import os
import warnings
from typing import Any

import torch

from a3c.agents.policy import Policy
from a3c.envs import atari, spaces
from a3c.errors import UsageError, needs_extra
from a3c.importing import uncollected
from a3c.runs.directory import RunDirectory
from a3c.runs.loading import policy_of
from a3c.runs.outputs import replacing
from a3c.serving.graph import Graph

OPSET = 18


def export(
    run: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    mask: bool | None = None,
    allow_import: bool = False,
    encoder: type | None = None,
) -> None:
    """Write the best policy of a run. It takes an `action_mask` too if `mask` is true, or by
    default if the policy was trained with masks that are not in its observation."""
    with needs_extra("onnx"), uncollected():
        import onnx
        import onnxscript  # noqa: F401  (PyTorch's exporter imports it later)
    with replacing(file, ".onnx") as temporary:
        stored = RunDirectory(run).policy()
        policy = policy_of(stored, allow_import, encoder)
        if mask is None:
            mask = policy.masked and not policy.mask_resolver.leaf_indices
        if mask and not policy.model.actions.logit_count:
            raise UsageError(f"There is nothing to mask in {policy.action_space}.")
        model = _translated(Graph(policy.model, masked=mask).eval(), policy)
        onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in _about(policy).items()})
        temporary.write_bytes(model.SerializeToString())


def _translated(graph: Graph, policy: Policy) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    try:
        with warnings.catch_warnings(action="ignore"), uncollected():  # it imports much more
            program = torch.onnx.export(
                graph,
                (list(graph.inputs.values()),),
                input_names=list(graph.inputs),
                output_names=graph.outputs,
                dynamic_shapes=([{0: batch} for _ in graph.inputs],),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        if ":" not in policy.config.model.encoder:
            raise
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(f"PyTorch cannot export model.encoder: {cause}") from None
    assert program
    model = program.model_proto
    main = model.graph
    for part in (main, *main.node, *main.input, *main.output, *main.value_info, *main.initializer):
        del part.metadata_props[:]  # stack traces, with the paths of the exporting machine
    return model


def _about(policy: Policy) -> dict[str, Any]:
    config = policy.config
    about = {
        "env": config.env,
        "algo": config.algo,
        "steps": policy.steps,
        "observation_space": spaces.to_json(policy.observation_space),
        "action_space": spaces.to_json(policy.action_space),
    }
    if frames := atari.preprocessing(config):
        about["preprocessing"] = frames
    return about
