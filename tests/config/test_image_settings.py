import pytest

import a3c
from tests import toys


@pytest.mark.parametrize(
    "given",
    [
        {"optimizer": "natural"},
        {"model.deep": True},
        {"model.scale_pixels": True, "algo": "garic"},
    ],
)
def test_a_setting_for_images_is_refused_without_one(train, given):
    with pytest.raises(a3c.UsageError, match=f"no image, so leave out {next(iter(given))}"):
        train(env="CartPole-v1", **given)


@pytest.mark.parametrize(
    ("given", "idle"),
    [
        ({"policy_step": 0.5}, ["policy_step"]),
        ({"model.deep": True, "model.encoder": "mlp"}, ["model.deep"]),
        ({"model.scale_pixels": True, "normalize_observations": False}, ["model.scale_pixels"]),
        ({"policy_step": 0.5, "optimizer": "natural", "model.deep": True}, []),
    ],
)
def test_a_setting_that_another_leaves_idle_is_named(train, capsys, given, idle):
    train(env=toys.Spot, steps=16, evaluation={"episodes": 0}, **given)
    said = capsys.readouterr().err.splitlines()
    assert [line.split()[0] for line in said if "has no effect" in line] == idle
