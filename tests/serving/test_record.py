import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import a3c
from a3c.runs.loading import staged
from tests import toys


class Lamp(toys.Counter):
    """Draws, at an odd size, a red that brightens with each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode == "rgb_array"
        picture = np.zeros((33, 47, 3), np.uint8)
        picture[:, :20, 0] = 40 * self.t
        return picture


def frames(path):
    if path.suffix == ".gif":
        with Image.open(path) as gif:
            return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.mark.parametrize(("name", "tolerance"), [("new/film.mp4", 5), ("film.gif", 0)])
def test_a_film_shows_every_state_of_every_episode(train, tmp_path, name, tolerance):
    result = a3c.record(train(env=Lamp, steps=100), tmp_path / name, env=Lamp, episodes=2)
    assert result.returns == [5, 5]
    wanted = [[40 * t, 0, 0] for t in range(6)] * 2
    np.testing.assert_allclose([f[15, 8] for f in frames(tmp_path / name)], wanted, atol=tolerance)


def test_the_command_films_cartpole_with_no_display(train, command, tmp_path):
    run = train(env="CartPole-v1", steps=100)
    filming = command("record", run.path, "out.mp4", env={"DISPLAY": ""})
    assert filming.wait() == 0, filming.stderr
    pictures = frames(tmp_path / "out.mp4")
    assert len(pictures) == a3c.evaluate(run, episodes=1).lengths[0] + 1
    assert pictures[0].shape == (400, 600, 3) and (pictures[0] != pictures[-1]).any()


@pytest.mark.slow
def test_an_atari_film_is_in_colour_and_of_the_very_game_played(train):
    run = train(env="ALE/Breakout-v5", steps=1, evaluation={"episodes": 0})
    with staged(run, None, None, False, None, rendering=True) as stage:
        stage.envs.film()
        result, steps = stage.play(1, 3, True, None)
        twin = stage.envs._twin.step
        seen = []
        stage.envs._twin.step = lambda action: seen.append(twin(action)) or seen[-1]
        pictures = [stage.envs.picture().copy() for _ in steps]
    assert pictures[0].shape == (210, 160, 3) and np.ptp(pictures[0], axis=2).any()
    assert [bool(step[2][0]) for step in seen] == [False] * (result.lengths[0] - 1) + [True]
    assert sum(step[1][0] for step in seen) == result.returns[0]


@pytest.mark.parametrize(
    ("name", "message"), [("film.mp4", "draws no pictures"), ("film.avi", "end in .mp4 or .gif")]
)
def test_a_failure_is_named_and_leaves_an_earlier_film(train, tmp_path, name, message):
    (film := tmp_path / "films" / name).parent.mkdir()
    film.write_text("earlier")
    with pytest.raises(a3c.UsageError, match=message):
        a3c.record(train(env=toys.Counter, steps=1), film, env=toys.Counter)
    assert [path.read_text() for path in film.parent.iterdir()] == ["earlier"]
