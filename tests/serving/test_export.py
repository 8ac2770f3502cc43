import json

import ale_py
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.envs.actions import Action
from a3c.runs.loading import staged
from tests import toys
from tests.helpers import ROOT
from tests.serving import onnx_runtime


@pytest.mark.slow
def test_the_command_writes_one_file_that_names_no_path(train, command, tmp_path):
    run = train(env="Pendulum-v1")
    export = command("export", run.path, "out/policy.onnx")
    assert export.wait() == 0, export.stderr
    assert export.stderr == ""
    (path,) = (tmp_path / "out").iterdir()
    assert str(ROOT).encode() not in path.read_bytes()
    file = onnx_runtime.session(path)
    assert [(x.name, x.shape) for x in file.get_inputs()] == [("observation", ["batch", 3])]
    assert [(x.name, x.shape) for x in file.get_outputs()] == [("action", ["batch", 1])]
    (action,) = onnx_runtime.run(file, np.zeros((1, 3), np.float32))
    assert action[0] == pytest.approx(a3c.load(run).act([0, 0, 0]), abs=1e-5)


def area_weights(old, new):
    edges = np.arange(new + 1) * old / new
    overlap = np.minimum(edges[1:, None], np.arange(old) + 1) - np.maximum(
        edges[:-1, None], np.arange(old)
    )
    return overlap.clip(0) * new / old


@pytest.mark.slow
def test_an_atari_files_metadata_is_enough_to_make_its_observations(train, tmp_path):
    quiet = {"atari": {"noops": 0, "fire": False}, "evaluation": {"episodes": 0}}
    run = train(env="BreakoutNoFrameskip-v4", steps=200, **quiet)
    a3c.export(run, tmp_path / "policy.onnx")
    file = onnx_runtime.session(tmp_path / "policy.onnx")
    how = json.loads(file.get_modelmeta().custom_metadata_map["preprocessing"])
    emulator = ale_py.ALEInterface()
    emulator.setFloat("repeat_action_probability", 0)
    emulator.loadROM(str(ale_py.roms.get_rom_path("breakout")))
    emulator.reset_game()
    rows, columns = map(area_weights, (210, 160), how["size"], strict=True)
    stack = np.zeros((how["stack"], *how["size"]))
    stack[:] = rows @ emulator.getScreenGrayscale() @ columns.T
    with staged(run, None, None, False, None) as stage:
        envs = stage.envs
        envs.reset([0])
        for step in range(30):
            seen = envs.observation[1]
            np.testing.assert_allclose(seen[0], stack, atol=0.51)
            assert onnx_runtime.run(file, seen)[0][0] == stage.policy.act(seen[0])
            envs.step(Action(np.array([[step % 4]]), None))
            screens = []
            for _ in range(how["frame_skip"]):
                emulator.act(emulator.getMinimalActionSet()[step % 4])
                screens.append(emulator.getScreenGrayscale())
            stack = np.array([*stack[1:], rows @ np.maximum(*screens[-2:]) @ columns.T])


class Branching(torch.nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_cannot_be_exported_is_named_and_writes_nothing(train, tmp_path):
    env = lambda: toys.AnySpaces(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,)))  # noqa: E731
    run, out = train(env=env, model={"encoder": Branching}, steps=1), tmp_path / "out"
    with pytest.raises(a3c.UsageError, match=r"cannot export model\.encoder"):
        a3c.export(run, out / "policy.onnx", encoder=Branching)
    with pytest.raises(a3c.UsageError, match="nothing to mask"):
        a3c.export(run, out / "policy.onnx", mask=True, encoder=Branching)
    with pytest.raises(a3c.UsageError, match=r"must end in \.onnx"):
        a3c.export(run, out / "policy.txt")
    assert not out.exists()
