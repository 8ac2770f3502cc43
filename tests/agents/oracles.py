"""Slow and obvious ways to what the agents compute quickly."""

import numpy as np
import pytest
import torch


def scramble(worker):
    """Fresh weights give a nearly uniform policy, which would hide mistakes."""
    worker.flat.weights += np.random.default_rng(0).normal(0, 0.1, worker.flat.weights.shape)


def plain_pass(network, arrays, state):
    """Outputs, values and next state, by torch's own layers."""

    def features(encoder):
        parts = []
        for stack, x in zip(encoder.stacks, inputs[-len(encoder.stacks) :], strict=True):
            activation = torch.relu if x.dim() == 4 else torch.tanh
            for layer in stack.layers:
                if isinstance(layer, torch.nn.Linear) and x.dim() == 4:
                    x = x.permute(0, 2, 3, 1).flatten(1)
                x = activation(layer(x))
            parts.append(x)
        return encoder.join(torch.cat(parts, 1)).relu() if encoder.join else parts[0]

    inputs = [torch.from_numpy(x) for x in network.inputs(arrays)]
    seen = features(network.encoder)
    if state:
        state = network.memory.cell(seen, state)
        seen = torch.cat([seen, state[0]], 1)
    judged = features(network.critic) if network.critic else seen
    values = network.value_head(judged)[0] if hasattr(network, "value_head") else None
    return network.policy_head(seen)[0], values, state


def transitions(rollout, b):
    """Yield one environment's (seen, mask, action, step, reached, mask there), for every step."""

    def row(arrays, mask, i):
        return [array[i : i + 1] for array in arrays], None if mask is None else mask[i]

    for t, step in enumerate(rollout.steps):
        reached = row(rollout.observations[t + 1], rollout.masks[t + 1], b)
        if step.ended[b] and not step.terminated[b]:
            reached = row(step.final, step.final_mask, (step.ended & ~step.terminated)[:b].sum())
        seen = row(rollout.observations[t], rollout.masks[t], b)
        yield *seen, int(rollout.actions[t].choices[b, 0]), step, *reached


def allowed(values, mask):
    return values if mask is None else values.masked_fill(~torch.from_numpy(mask), -torch.inf)


def check_gradient(worker, reported, loss):
    """The worker has just learned; `loss` is what it should have descended."""
    fast = worker.flat.gradient.copy()
    worker.flat.gradient.fill(0)
    loss.backward()
    assert reported == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)  # float32 terms may cancel
    assert np.abs(fast).max() > 0.01
    np.testing.assert_allclose(fast, worker.flat.gradient, 1e-4, atol=2e-5 * np.abs(fast).max())
