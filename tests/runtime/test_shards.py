import numpy as np
import pytest

from a3c import Config
from a3c.models.layout import Layout
from a3c.runs.snapshot import Snapshot
from a3c.runtime import shards
from a3c.runtime.messages import ELSEWHERE, Push, WorkerId
from a3c.runtime.server import ParameterServer

LAYOUT = Layout({"a": (5, 7), "b": (5,), "c": (3, 5), "d": (9, 4)})
WORKERS = [WorkerId(slot, 1) for slot in range(4)]


def split(config, snapshot):
    spans = shards.spans(config, LAYOUT, 3)
    parts = [shards.part_of(LAYOUT, snapshot.optimizer, span) for span in spans]
    made = [
        shards.Shard(config, layout, snapshot.weights[span], state)
        for span, (layout, state) in zip(spans, parts, strict=True)
    ]
    blank = Snapshot(np.zeros(1, np.float32), counters=snapshot.counters)
    lead = ParameterServer(config, Layout({}), blank, shards.Ledger())
    lead.admit(WORKERS)
    return lead, list(zip(made, spans, strict=True))


@pytest.mark.parametrize("optimizer", ["adam", "soap", "natural", "rmsprop"])
@pytest.mark.parametrize("algo", ["a3c", "a2c", "dqn"])
def test_shards_equal_one_server_through_repeats_rejections_and_a_restore(algo, optimizer):
    rng = np.random.default_rng(0)
    config = Config(
        env="",
        algo=algo,
        synchronous=algo == "a2c",
        optimizer=optimizer,
        lr=0.1,
        momentum=0.5,
        optimizer_epsilon=1e-6,
        q={"target_updates": 7} if algo == "dqn" else {},
    )
    snapshot = Snapshot(rng.normal(size=LAYOUT.size).astype(np.float32))
    whole = ParameterServer(config, LAYOUT, snapshot)
    whole.admit(WORKERS)
    lead, parts = split(config, snapshot)
    assert len(parts) == 3
    for sequence in range(1, 41):
        for worker in map(WORKERS.__getitem__, rng.permutation(4)):
            gradient = rng.normal(size=LAYOUT.size).astype(np.float32)
            norm = np.nan if rng.random() < 0.1 else float(np.linalg.norm(gradient))
            version = whole.counters.updates - (algo != "a2c") * int(rng.integers(40))
            whole.receive(Push(worker, sequence, version, 1, gradient, norm))
            for _ in range(rng.integers(1, 3)):  # a call may be retried
                for shard, span in parts:
                    shard.leave(worker, sequence, gradient[span])
                lead.receive(Push(worker, sequence, version, 1, ELSEWHERE, norm))
        if sequence % 10 == 0:
            wanted, (snapshot, _) = whole.snapshot(), lead.order_snapshot()
        orders = lead.ledger.open()
        for shard, _ in parts * 2:
            shard.weights(orders)
        lead.ledger.settle(orders[-1][0] if orders else 0)
        if sequence % 10 == 1 and sequence > 1:  # the shards have gone on since the order to copy
            weights, state = shards.joined([shard.ordered_copy([]) for shard, _ in parts])
            assert weights.tobytes() == wanted.weights.tobytes()
            np.testing.assert_equal(state, wanted.optimizer)
            assert snapshot.counters.updates == wanted.counters.updates
        if sequence == 25:
            lead, parts = split(config, whole.snapshot())
    assert not lead.ledger.open()


@pytest.mark.parametrize(
    ("size", "workers", "one_node", "sharded"),
    [
        (9_000, 64, False, False),
        (1_700_000, 2, True, False),
        (1_700_000, 64, False, True),
        (20_000_000, 16, False, True),
    ],
)
def test_only_large_models_with_many_workers_are_sharded(size, workers, one_node, sharded):
    config = Config(env="", workers=workers, envs_per_worker=8, rollout=10)
    assert (shards.shard_count(config, size, 3e-4, one_node=one_node) > 1) == sharded
