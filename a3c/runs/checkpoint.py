"""One checkpoint: two safetensors files, and a manifest written last. Data only, never changed."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from a3c.config.methods import METHODS
from a3c.config.settings import Config
from a3c.envs import spaces
from a3c.errors import UsageError
from a3c.models.layout import Layout
from a3c.models.moments import Moments
from a3c.runs.snapshot import Blueprint, Counters, History, Snapshot
from a3c.runs.store import Store

# Format 1, and 2 at first, has no checksum of the manifest. Format 4 adds `isolate_envs`, and
# statistics that change how observations are scaled. Format 5 adds the settings of the batch plan.
FORMAT = 5
MANIFEST, POLICY, OPTIMIZER = "manifest.json", "policy.safetensors", "optimizer.safetensors"


class Damaged(UsageError):
    """A checkpoint that was completed, but no longer is what was written."""


@dataclass
class Checkpoint:
    config: Config
    blueprint: Blueprint
    snapshot: Snapshot
    history: History


def write(store: Store, folder: str, checkpoint: Checkpoint) -> None:
    blueprint, snapshot = checkpoint.blueprint, checkpoint.snapshot
    policy = {f"weights/{k}": v for k, v in blueprint.layout.split(snapshot.weights).items()}
    for name, moments in snapshot.statistics.items():
        policy |= {f"statistics/{name}/{k}": np.asarray(v) for k, v in moments._asdict().items()}
    digests = {}
    for name, tensors in ((POLICY, policy), (OPTIMIZER, snapshot.optimizer)):
        data = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in tensors.items()})
        store.write(f"{folder}/{name}", data)
        digests[name] = hashlib.sha256(data).hexdigest()
    manifest = {
        "format": FORMAT,
        "config": checkpoint.config.in_force(),
        "observation_space": spaces.to_json(blueprint.observation_space),
        "action_space": spaces.to_json(blueprint.action_space),
        "layout": list(blueprint.layout.shapes),
        "masked": blueprint.masked or snapshot.masked,
        "counters": asdict(snapshot.counters),
        "history": asdict(checkpoint.history),
        "sha256": digests,
    }
    store.write(f"{folder}/{MANIFEST}", json.dumps(sealed(manifest)).encode())


def sealed(manifest: dict[str, Any]) -> dict[str, Any]:
    """Add its own checksum: one changed digit in a space's bounds would change the actions."""
    rest = {key: value for key, value in manifest.items() if key != "own_sha256"}
    return rest | {"own_sha256": hashlib.sha256(json.dumps(rest).encode()).hexdigest()}


def read(store: Store, folder: str, *, optimizer: bool) -> Checkpoint:
    where = f"{store.location}/{folder}".removesuffix("/.")
    try:
        manifest = json.loads(store.read(f"{folder}/{MANIFEST}") or b"")
        if manifest["format"] <= FORMAT:
            return _decode(store, folder, manifest, optimizer)
    except (ValueError, LookupError, TypeError, AssertionError, SafetensorError) as error:
        cause = error if isinstance(error, Damaged) else "its manifest or tensors cannot be read"
        raise Damaged(f"The checkpoint {where} is damaged: {cause}.") from None
    raise UsageError(
        f"The checkpoint {where} has format {manifest['format']}, and this release of a3c "
        f"reads up to {FORMAT}. Upgrade a3c."
    )


def _decode(store: Store, folder: str, manifest: dict[str, Any], optimizer: bool) -> Checkpoint:
    def tensors(name: str) -> dict[str, np.ndarray]:
        data = store.read(f"{folder}/{name}")
        if data is None:
            raise Damaged(f"{name} is missing")
        if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
            raise Damaged(f"{name} does not match its checksum")
        return safetensors.numpy.load(data)

    has_seal = manifest["format"] not in (1, 2) or "own_sha256" in manifest
    if has_seal and manifest != sealed(manifest):
        raise Damaged(f"{MANIFEST} does not match its checksum")
    policy = tensors(POLICY)
    weights = {name: policy[f"weights/{name}"] for name in manifest["layout"]}
    layout = Layout({name: tensor.shape for name, tensor in weights.items()})
    statistics = {
        name: Moments(
            policy[f"statistics/{name}/samples"].item(),
            policy[f"statistics/{name}/mean"],
            policy[f"statistics/{name}/variance"],
        )
        for name in {key.split("/")[1] for key in policy if key.startswith("statistics/")}
    }
    settings = manifest["config"]
    return Checkpoint(
        Config.model_validate(_upgraded(settings) if manifest["format"] < 3 else settings),
        Blueprint(
            spaces.from_json(manifest["observation_space"]),
            spaces.from_json(manifest["action_space"]),
            layout,
            manifest.get("masked", False),
        ),
        Snapshot(
            layout.join(weights),
            statistics,
            tensors(OPTIMIZER) if optimizer else {},
            Counters(**manifest["counters"]),
            masked=manifest.get("masked", False),
        ),
        History(**manifest["history"]),
    )


def _upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 may hold other methods' settings, and lack two that would be chosen anew."""
    foreign = METHODS[settings["algo"]].foreign
    settings = {key: value for key, value in settings.items() if key not in foreign}
    if "optimizer" in settings:  # so it has a network
        settings["model"] |= {"deep": False, "scale_pixels": False}
    return settings
