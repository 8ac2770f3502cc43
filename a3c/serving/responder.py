"""One checkpoint's answers: a request's bytes in, a reply's bytes out. It knows no network."""

import json
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from gymnasium import spaces

from a3c.agents.policy import Policy
from a3c.envs.mask_keys import MASK_KEY
from a3c.envs.mask_resolver import MissingMaskError
from a3c.envs.observations import Arrays
from a3c.envs.spaces import Leaf, assemble, categories, to_json
from a3c.errors import UsageError
from a3c.serving import plain
from a3c.serving.limits import (
    MAX_BATCH_NUMBERS,
    MAX_JSON_BYTES,
    MAX_ROWS,
    Limits,
    NeedsStream,
    PastLimit,
)
from a3c.serving.protocol import ActReply, ActRequest, Description, add_tensor, array_of


def parse(data: bytes) -> Any:
    try:
        request = ActRequest.FromString(data)
    except DecodeError:
        raise UsageError("The message is not an ActRequest.") from None
    if len(data) > MAX_JSON_BYTES and any(map(request.HasField, ("observation", "action_mask"))):
        raise PastLimit(
            f"A request with JSON may have {MAX_JSON_BYTES:,} bytes. Use tensors and mask_bytes."
        )
    return request


class Responder:
    def __init__(self, policy: Policy) -> None:
        self.policy, self._model = policy, policy.model
        self._observations, self._actions = policy.model.observations, policy.model.actions
        self._inputs = [(leaf, leaf.named("observation")) for leaf in self._observations.leaves]
        self._outputs = self._actions.leaves
        self._rng = np.random.default_rng()
        self.recurrent = self._model.blank_state(1) is not None
        numbers = self._observations.feature_count + sum(x.size for x in self._observations.images)
        numbers += self._actions.logit_count + self._actions.real_count
        self.max_batch = min(MAX_ROWS, max(1, MAX_BATCH_NUMBERS // numbers))

    def warm_up(self) -> None:
        """Load and compile what the first request would otherwise wait for."""
        parts = (_any_value(leaf) for leaf, _ in self._inputs)
        self.policy.act(assemble(self._observations.space, parts), action_mask=True)

    def describe(self, limits: Limits) -> bytes:
        return Description(
            env=self.policy.config.env,
            algo=self.policy.config.algo,
            step=self.policy.steps,
            recurrent=self.recurrent,
            observation_parts=[_part(leaf, "observation") for leaf, _ in self._inputs],
            action_parts=[_part(leaf, "action") for leaf in self._outputs],
            mask_size=self._actions.logit_count,
            mask_required=self.policy.masked,
            observation_space=json.dumps(to_json(self._observations.space)),
            action_space=json.dumps(to_json(self._actions.space)),
            max_message_bytes=limits.message_bytes,
            max_batch=self.max_batch,
            max_queue=limits.queue,
            max_streams=limits.streams,
        ).SerializeToString()

    def once(self, data: bytes, batch: bool) -> bytes:
        request = parse(data)
        if self.recurrent and not request.reset:
            raise NeedsStream(
                "This policy has memory, which a single call would lose. Use the Play stream "
                "(`client.episode()`), or set `reset` for the first step of an episode."
            )
        return self.answer(request, None, batch)[0]

    def answer(self, request: Any, state: Any, batch: bool) -> tuple[bytes, Any]:
        """Return the reply and the next memory. A `state` of None is a blank one."""
        as_json = request.HasField("observation")
        if as_json == bool(request.tensors):
            raise UsageError("Give either `observation` (JSON) or `tensors` (bytes).")
        json_rows = None
        if as_json:
            json_rows = plain.rows_of(request.observation, "observation", batch=batch)
        parts = (
            self._from_tensors(request, batch) if json_rows is None else self._from_json(json_rows)
        )
        arrays = self._arrays(parts)
        rows = len(arrays[0])
        mask = self._resolve_masks(request, parts, json_rows, batch)
        if state is None:
            state = self._model.blank_state(rows)
        action, state = self._model.decide(
            arrays, mask, state, self._rng if request.sample else None
        )
        reply = ActReply(step=self.policy.steps)
        if as_json:
            actions = self._actions.to_list(action)
            plain.write(actions if batch else actions[0], reply.action)
        else:
            nested = self._actions.to_batch(action)
            for leaf in self._outputs:
                add_tensor(reply, leaf.pick(nested) if batch else leaf.pick(nested)[0, ...])
        return reply.SerializeToString(), state

    def _from_json(self, rows: list[Any]) -> list[np.ndarray]:
        space = self._observations.space  # it lacks the keys of `model.ignore`
        rows = [plain.keyed(row, space, "observation", extra_keys=True) for row in rows]
        return [plain.stacked(leaf, rows) for leaf, _ in self._inputs]

    def _from_tensors(self, request: Any, batch: bool) -> list[np.ndarray]:
        if len(request.tensors) != len(self._inputs):
            raise UsageError(
                f"The request has {len(request.tensors)} tensors; "
                f"the observation has {len(self._inputs)} parts."
            )
        parts = []
        for (leaf, name), tensor in zip(self._inputs, request.tensors, strict=True):
            array, expected = array_of(tensor, name), np.dtype(leaf.space.dtype)
            # Such as frames that the caller has already scaled to 0..1.
            if array.dtype.kind == "f" and expected.kind != "f":
                raise UsageError(f"The {name} has dtype {array.dtype}; its space has {expected}.")
            if array.ndim > 32 or (batch and not array.ndim):
                raise UsageError(f"The {name} has {array.ndim} axes.")
            parts.append(array if batch else array[None])
        return parts

    def _arrays(self, parts: list[np.ndarray]) -> Arrays:
        rows = len(parts[0])
        if not rows or any(len(part) != rows for part in parts):
            lengths = [len(part) for part in parts]
            raise UsageError(f"A batch needs rows, and as many in each part; it has {lengths}.")
        if rows > self.max_batch:
            raise PastLimit(f"The batch has {rows:,} rows; the limit is {self.max_batch:,}.")
        return self._observations.from_batch(assemble(self._observations.space, iter(parts)))

    def _resolve_masks(
        self, request: Any, parts: list[np.ndarray], json_rows: list[Any] | None, batch: bool
    ) -> np.ndarray | None:
        """Return [rows, logits]. A row's own mask takes precedence over its observation's."""
        row_count, size = len(parts[0]), self._actions.logit_count
        if request.HasField("mask_bytes"):
            flat = np.frombuffer(request.mask_bytes, np.uint8)
            if len(flat) != row_count * size:
                raise UsageError(f"mask_bytes has {len(flat):,} bytes, not {row_count} x {size}.")
            return flat.reshape(row_count, size) != 0
        resolver = self.policy.mask_resolver
        observed = resolver.extract_batch(parts)
        if not request.HasField("action_mask"):
            # Only a JSON object can hold a mask that `model.ignore` removed from the space.
            if observed is not None or not (json_rows and isinstance(json_rows[0], dict)):
                if observed is None and self.policy.masked:
                    raise MissingMaskError
                return observed
            requested = [None] * row_count
        elif request.action_mask.bool_value:
            return None
        else:
            requested = plain.rows_of(request.action_mask, "action_mask", batch=batch)
        if len(requested) != row_count:
            raise UsageError(f"The batch has {row_count} observations, but {len(requested)} masks.")
        masks = np.ones((row_count, size), bool) if observed is None else observed
        for row, value in enumerate(requested):
            if value is None and observed is not None:
                continue
            observation = json_rows[row] if json_rows else None
            if value is None and isinstance(observation, dict) and resolver.is_ignored(MASK_KEY):
                value = observation.get(MASK_KEY)
            nested = plain.keyed(value, self._actions.space, "action_mask", extra_keys=False)
            if (mask := resolver.resolve(observation, nested)) is not None:
                masks[row] = mask
            elif self.policy.masked:
                raise MissingMaskError
        return masks


def _any_value(leaf: Leaf) -> np.ndarray:
    if isinstance(leaf.space, spaces.Box):
        return np.zeros(leaf.shape, leaf.space.dtype).clip(leaf.space.low, leaf.space.high)
    return categories(leaf.space)[0].reshape(leaf.shape)


def _part(leaf: Leaf, root: str) -> dict[str, Any]:
    space, dtype = str(leaf.space), str(leaf.space.dtype)
    return {"name": leaf.named(root), "space": space, "dtype": dtype, "shape": leaf.shape}
