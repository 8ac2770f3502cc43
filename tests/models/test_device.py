"""A second CPU copy stands in for the GPU's, unless there is a GPU."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.config.settings import Config
from a3c.models import flat
from a3c.runtime import local_ray
from a3c.runtime.capacity import Needs
from tests import toys
from tests.helpers import make_workers

HAS_GPU = torch.cuda.is_available()
SEEN = spaces.Dict(picture=spaces.Box(0, 255, (3, 20, 18), np.uint8), speed=spaces.Box(-1, 1, (3,)))


class Small(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(3, 5)

    def forward(self, observation):
        return super().forward(observation["speed"].mul_(2)).tanh()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": {"deep": True, "scale_pixels": True}},
        {"env": "CartPole-v1"},
        {"model": {"memory": "lstm"}},
        {"model": {"encoder": Small}},
        {"auxiliary": {"value_replay": 1}},
        {"algo": "double-dqn", "replay": {"warm_up": 8}, "q": {"target_updates": 2}},
    ],
    ids=["images", "deep", "vectors", "memory", "custom", "auxiliary", "target"],
)
def test_a_copy_on_a_device_learns_what_the_original_does(monkeypatch, settings):
    def change(device):
        given = {"env": lambda: toys.AnySpaces(SEEN, spaces.Discrete(3))} | settings
        server, worker = make_workers(**given, device=device, optimizer="rmsprop", lr=0.1)
        first = server.snapshot().weights
        for _ in range(6):
            worker.step()
        return server.snapshot().weights - first

    wanted = change("cpu")
    if not HAS_GPU:
        monkeypatch.setattr(flat, "usable", lambda name: torch.device("cpu"))
    assert np.linalg.norm(change("cuda") - wanted) < 0.01 * np.linalg.norm(wanted)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")
@pytest.mark.parametrize("workers", [0, 2])
def test_with_no_gpu_it_is_refused_and_leaves_no_run(tmp_path, workers):
    with pytest.raises(a3c.UsageError, match="device=cuda, but PyTorch"):
        a3c.train("cartpole", device="cuda", workers=workers, out=tmp_path / "run")
    assert not list(tmp_path.glob("run/checkpoints/*"))


@pytest.mark.slow
def test_workers_share_the_gpus_and_the_evaluator_takes_none():
    import ray

    with local_ray.started(num_cpus=5, num_gpus=2):
        needs = Needs.of(Config(env="any", device="cuda"), own_ray=True)
        assert needs.room([ray.cluster_resources()]) == 5
        asking = ray.remote(lambda: ray.get_gpu_ids())
        assert len(ray.get(asking.options(**needs.options(learns=True)).remote())) == 1
        assert ray.get(asking.options(**needs.options(learns=False)).remote()) == []
