"""A client for `a3c serve`. Its actions are those of `policy.act`, and it needs no PyTorch."""

import json
import queue
from collections.abc import Sequence
from typing import Any, Literal, Self

import grpc
import numpy as np
from gymnasium import spaces

from a3c.envs.actions import ActionMap
from a3c.envs.mask_resolver import MaskResolver, MissingMaskError
from a3c.envs.spaces import assemble, from_json, leaves
from a3c.errors import Error, UsageError
from a3c.serving.access import File, is_loopback, read_file, read_token, valid_token
from a3c.serving.protocol import SERVICE, ActReply, ActRequest, Description, add_tensor, array_of


class ServerError(Error):
    """The server refused, or did not answer. `code` is the `grpc.StatusCode`."""

    code: grpc.StatusCode


class BadRequest(ServerError, UsageError):
    """What `policy.act` would have refused too; trying again will not help."""


class Client:
    """Threads may share one. `step` is that of the checkpoint behind the latest reply.

    `tls` is the file of a certificate to trust, or True for the usual authorities.
    """

    def __init__(
        self,
        address: str,
        *,
        tls: File | bool = False,
        token: str | None = None,
        token_file: File | None = None,
        timeout: float | None = 30,
    ) -> None:
        token = read_token(token_file) if token_file else token and valid_token(token)
        local = is_loopback(address.rpartition(":")[0])
        if token and not (tls or local):
            raise UsageError(f"The token would go to {address} unencrypted. Give `tls`.")
        self._address, self._timeout, self._closed = address, timeout, False
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._channel = channel = _channel(address, tls, local)
        self._describe, self._act, self._act_batch = (
            channel.unary_unary(f"/{SERVICE}/{name}") for name in ("Describe", "Act", "ActBatch")
        )
        try:
            description = self.describe()
        except ServerError:
            self.close()
            raise
        self.observation_space = from_json(json.loads(description.observation_space))
        self.action_space = from_json(json.loads(description.action_space))
        self.recurrent: bool = description.recurrent
        self.step: int = description.step
        self._inputs = leaves(self.observation_space, "observation")
        self._actions = ActionMap(self.action_space)
        self._mask_resolver = MaskResolver(self.observation_space, self._actions)
        self._description = description

    def describe(self) -> Any:
        """Return the `Description` of policy.proto."""
        return Description.FromString(self._call(self._describe, b""))

    def act(
        self,
        observation: Any,
        action_mask: Any = None,
        *,
        sample: bool = False,
        reset: bool = False,
    ) -> Any:
        """A policy with memory needs `episode`, or `reset` to take this for a first step."""
        request = self._request([observation], [action_mask], sample, reset, batch=False)
        return self._action(self._arrays(self._call(self._act, request)))

    def act_batch(
        self,
        observations: Sequence[Any],
        action_masks: Sequence[Any] | Literal[True] | None = None,
        *,
        sample: bool = False,
        reset: bool = False,
    ) -> list[Any]:
        """Return one action for each observation, from one call.

        `action_masks=True` allows every action in every row.
        """
        masks: Sequence[Any]
        if action_masks is None or isinstance(action_masks, bool):
            masks = [action_masks] * len(observations)
        else:
            masks = action_masks
        if len(masks) != len(observations):
            raise UsageError(f"There are {len(observations)} observations, but {len(masks)} masks.")
        if not len(observations):
            return []
        request = self._request(observations, masks, sample, reset, batch=True)
        arrays = self._arrays(self._call(self._act_batch, request))
        return [self._action([a[row, ...] for a in arrays]) for row in range(len(observations))]

    def episode(self) -> Episode:
        """Open a stream that keeps the policy's memory. Use it in a `with` block."""
        self._check_open()
        return Episode(self)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError(f"The client of {self._address} is closed. Make a new one.")

    def _call(self, method: Any, request: bytes) -> bytes:
        self._check_open()
        try:
            return method(request, self._timeout, self._metadata)
        except grpc.RpcError as error:
            raise self._explained(error) from None

    def _explained(self, failure: Any) -> ServerError:
        code, cause = failure.code(), failure.details()
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in cause:
            cause += ". Send less, or raise the server's --max-message-mib."
        mistake = code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION)
        error = (BadRequest if mistake else ServerError)(f"{self._address}: {code.name}: {cause}")
        error.code = code
        return error

    def _request(
        self, rows: Sequence[Any], masks: Sequence[Any], sample: bool, reset: bool, *, batch: bool
    ) -> bytes:
        request = ActRequest(sample=sample, reset=reset)
        for leaf in self._inputs:
            try:
                part = np.asarray([*map(leaf.pick, rows)] if batch else leaf.pick(rows[0]))
            except LookupError, TypeError, ValueError:
                name = leaf.named("observation")
                raise UsageError(f"The {name} is missing or does not fit {leaf.space}.") from None
            add_tensor(request, part)
        if isinstance(self.observation_space, spaces.Dict) or any(m is not None for m in masks):
            self._add_masks(request, rows, masks)
        return request.SerializeToString()

    def _add_masks(self, request: Any, rows: Sequence[Any], masks: Sequence[Any]) -> None:
        resolved = list(map(self._mask_resolver.resolve, rows, masks, strict=True))
        missing_count = sum(mask is None for mask in resolved)
        if missing_count == len(resolved):
            return
        if missing_count:  # `mask_bytes` cannot omit a row, so the server cannot check this
            if self._description.step != self.step:
                self._description = self.describe()
            if self._description.mask_required:
                raise MissingMaskError
        all_allowed = b"\1" * self._actions.logit_count
        request.mask_bytes = b"".join(
            all_allowed if mask is None else mask.tobytes() for mask in resolved
        )

    def _arrays(self, data: bytes) -> list[np.ndarray]:
        reply = ActReply.FromString(data)
        self.step = reply.step
        return [array_of(tensor, "action") for tensor in reply.tensors]

    def _action(self, arrays: list[np.ndarray]) -> Any:
        parts = (
            array[()] if isinstance(leaf.space, spaces.Discrete) else array.copy()
            for leaf, array in zip(self._actions.leaves, arrays, strict=True)
        )
        return assemble(self.action_space, parts)


class Episode:
    """Acts and resets as a `Policy` does, for one thread. A refusal by the server ends it."""

    def __init__(self, client: Client) -> None:
        self._client, self._reset, self._ended = client, False, False
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        play = client._channel.stream_stream(f"/{SERVICE}/Play")
        self._replies = play(iter(self._requests.get, None), metadata=client._metadata)

    def act(self, observation: Any, action_mask: Any = None, *, sample: bool = False) -> Any:
        client = self._client
        client._check_open()
        if self._ended:
            raise UsageError("The stream has ended. Open another with client.episode().")
        request = client._request([observation], [action_mask], sample, self._reset, batch=False)
        self._requests.put(request)
        self._reset = False
        try:
            return client._action(client._arrays(next(self._replies)))
        except grpc.RpcError as error:
            self.close()
            raise client._explained(error) from None
        except BaseException:  # such as Ctrl-C: the late reply must not answer the next step
            self.close()
            raise

    def reset(self) -> None:
        """Begin the next episode on the same stream."""
        self._reset = True

    def close(self) -> None:
        self._ended = True
        self._requests.put(None)
        self._replies.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _channel(address: str, tls: File | bool, local: bool) -> grpc.Channel:
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.enable_http_proxy", int(not local)),
        ("grpc.enable_retries", 0),  # it would copy every request, in case
        ("grpc.keepalive_time_ms", 30_000),  # an episode has no deadline, but notices a dead server
        ("grpc.http2.max_pings_without_data", 0),
    ]
    if not tls:
        return grpc.insecure_channel(address, options)
    trusted = None if tls is True else read_file(tls, "certificate")
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(trusted), options)
