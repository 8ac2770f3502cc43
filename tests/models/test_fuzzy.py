"""The fuzzy network against the paper's formulas, written here once more for one observation."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.config import reading
from a3c.config.fuzzy_words import read_rule
from a3c.errors import UsageError
from a3c.models.flat import Flat
from a3c.models.fuzzy import FuzzyNetwork, as_arrays, recommend

FORCE = spaces.Box(-1, 1, (1,))  # so that `forward` gives the output as it is


def network(seen=4, action=FORCE, preset=None, **garic):
    given = reading.merge(reading.read(preset), {"env": "", "algo": "garic", "garic": garic})
    observation = spaces.Box(-np.inf, np.inf, (seen,)) if isinstance(seen, int) else seen
    model = FuzzyNetwork(observation, action, reading.validate(given))
    Flat(model)
    return model


def act(model, observation, mask=None):
    action, _ = model.decide(model.observations.from_list([observation]), mask, None, None)
    return model.actions.to_list(action)[0]


def by_the_paper(base, state):
    """Return F, and dF/d(centre, left, right) for each label."""
    x = dict(zip(base.inputs, state, strict=True))
    fired = []
    for conditions, ((output, name),) in map(read_rule, base.rules):
        degrees = {}
        for variable, label in conditions:
            centre, *spreads = base.labels[variable][label]
            distance = x[variable] - centre
            side = int(distance > 0)
            spread = math.inf if spreads[side] == "open" else spreads[side]
            mu, slopes = max(0, 1 - abs(distance) / spread), np.zeros(3)
            if mu > 0:
                slopes[[0, 1 + side]] = np.sign(distance) / spread, abs(distance) / spread**2
            degrees[variable, label] = mu, slopes
        norm = sum(math.exp(-10 * mu) for mu, _ in degrees.values())
        w = sum(mu * math.exp(-10 * mu) for mu, _ in degrees.values()) / norm
        centre, left, right = base.labels[output][name]
        z = centre + (right - left) * (1 - w) / 2
        fired.append((w, z, right - left, norm, degrees, (output, name)))
    total = sum(w for w, *_ in fired)
    force = sum(w * z for w, z, *_ in fired) / total
    slope = {(variable, name): np.zeros(3) for variable, own in base.labels.items() for name in own}
    for w, z, skew, norm, degrees, conclusion in fired:
        slope[conclusion] += np.array([w, -w * (1 - w) / 2, w * (1 - w) / 2]) / total
        for clause, (mu, slopes) in degrees.items():
            by_mu = math.exp(-10 * mu) * (1 + 10 * (w - mu)) / norm
            slope[clause] += (z - w * skew / 2 - force) / total * by_mu * slopes
    return force, slope


@pytest.mark.parametrize(
    ("state", "force"),
    [((0.1, 0, 0, 0), 3.5503), ((0.15, 0.5, 0, 0), 8.7893), ((0.02, 0.05, 0.5, 0.5), 2.4300)],
)
def test_the_papers_rules_give_the_known_forces(state, force):
    model = network(action=spaces.Box(-10, 50, (1,)), preset="garic-cartpole")
    assert act(model, state) == pytest.approx([force], abs=1e-4)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([0.1, 1]))
def test_outputs_and_derivatives_are_the_papers(seed, size):
    state = np.float32(np.random.default_rng(seed).normal(size=4) * [0.2 * size, size, 1, 1])
    model = network(preset="garic-cartpole")
    force, slope = by_the_paper(model.base, state.tolist())
    assert recommend(as_arrays(model.tables()), [state[None]]) == pytest.approx(force, abs=1e-4)
    output = model.forward(torch.from_numpy(state[None]))
    assert output.item() == pytest.approx(force, abs=1e-4)
    output.backward()
    for labels in (model.rules.inputs, model.rules.outputs):
        # The weights are centres in units of their own, and the spreads' logarithms.
        by_centre = labels.centres.grad.view(1, -1) / labels.unit
        by_spread = labels.log_spreads.grad.view(2, -1) / labels.forward()[1].detach()
        expected = np.array([slope[clause] for clause in labels.index]).T
        np.testing.assert_allclose(torch.cat([by_centre, by_spread]), expected, 2e-3, 1e-3)


def two_rules(action, outputs, first, second):
    """Rules that fire at x = 0 and x = 10, and set the outputs to these values."""
    labels = {"x": {"a": [0, 1, 1], "b": [10, 1, 1]}}
    for name, a, b in zip(outputs, first, second, strict=True):
        labels[name] = {"a": [a, 1, 1], "b": [b, 1, 1]}
    rules = [f"if x is {k} then " + " and ".join(f"{o} is {k}" for o in outputs) for k in "ab"]
    return network(1, action, inputs=["x"], outputs=outputs, labels=labels, rules=rules)


def test_outputs_are_in_the_environments_units_and_zero_where_no_rule_fires():
    box = spaces.Box(np.float32([-2, -np.inf]), np.float32([8, np.inf]))
    model = two_rules(box, ["u", "v"], [3, -70], [100, 1])
    assert act(model, [0]) == pytest.approx([3, -70])
    assert act(model, [10]) == pytest.approx([8, 1])
    assert act(model, [5]) == pytest.approx([0, 0], abs=1e-6)
    model.forward(torch.tensor([[5.0], [1.0]])).sum().backward()
    assert all(weight.grad.abs().max() < 1e3 for weight in model.rules.parameters())


def test_one_output_picks_the_nearest_allowed_choice():
    model = two_rules(spaces.Discrete(4, start=-1), ["gear"], [0.6], [-9])
    assert (act(model, [0]), act(model, [10])) == (1, -1)
    assert act(model, [0], np.array([[True, True, False, True]])) == 0


def test_an_output_for_each_choice_picks_the_largest():
    model = two_rules(spaces.Discrete(3), ["a1", "a2", "a3"], [0, 1, 2], [0, 5, 2])
    assert (act(model, [0]), act(model, [10])) == (2, 1)


def test_a_rule_has_no_say_in_an_output_that_it_does_not_set():
    labels = {"x": {"any": [0, 1, 1]}, "u": {"one": [1, 1, 1]}, "v": {"two": [2, 1, 1]}}
    rules = ["if x is any then u is one", "if x is any then v is two"]
    names = {"inputs": ["x"], "outputs": ["u", "v"]}
    model = network(1, spaces.Box(-9, 9, (2,)), **names, labels=labels, rules=rules)
    assert act(model, [0.5]) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("inputs", "limit", "count"),
    [(1, 256, 5), (3, 256, 125), (4, 256, 256), (4, 40, 36), (8, 256, 256)],
)
def test_a_built_rule_base_is_the_finest_grid_within_the_limit(inputs, limit, count):
    rules = network(inputs, max_rules=limit).base.rules
    assert len({rule.partition(" then ")[0] for rule in rules}) == len(rules) == count


def test_forward_can_be_exported_and_agrees_with_decide():
    model = network(3, spaces.Discrete(5))
    flat, rng = Flat(model), np.random.default_rng(0)
    seen = np.float32(rng.normal(7, 3, (32, 3)))
    tuned = flat.weights + np.float32(rng.normal(0, 0.02, flat.layout.size))
    model.restore(flat.layout, tuned, model.inputs.measure([seen]))
    exported = torch.export.export(model, (torch.from_numpy(seen),)).module()
    choices = exported(torch.from_numpy(seen)).argmax(1).tolist()
    assert choices == [act(model, row) for row in seen]
    assert len(set(choices)) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seen": 9}, "at most 8 numbers.*These can handle it: a3c"),
        ({"seen": spaces.Discrete(3)}, "a Box of at most.*These can handle it: a3c"),
        ({"action": spaces.MultiBinary(2)}, "a Box or Discrete action.*These can handle it: a3c"),
        ({"max_rules": 15}, "at least 16 rules, and garic.max_rules is 15"),
        ({"action": spaces.Discrete(200)}, "with 200 outputs that is over 2,048 output labels"),
        ({"seen": 3, "preset": "garic-cartpole"}, "has 4 name.*the observation has 3"),
        ({"action": spaces.Discrete(3), "outputs": ["a", "b"]}, "needs 1, or 3 for a preference"),
        ({"outputs": ["x0"]}, "Give both garic.inputs and garic.outputs"),
    ],
)
def test_what_does_not_fit_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        network(**arguments)
