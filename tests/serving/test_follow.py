import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.runs.directory import RunDirectory
from a3c.runs.folder import Folder
from a3c.runs.store import StoreError
from a3c.serving import checkpoints
from tests.helpers import newest, wait_for
from tests.runs.test_bucket import out, server  # noqa: F401 (fixtures)
from tests.serving.rigs import call, connected, make_run, publish

ROW = np.ones(4)


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(checkpoints, "FOLDER_POLL_SECONDS", 0.02)


def reaches(client, step):
    wait_for(lambda: client.describe().step == step)


def test_no_request_is_dropped_and_each_reply_is_of_the_step_that_it_names(tmp_path):
    expected = {100: a3c.load(make_run(tmp_path)).act(ROW).tolist()}
    done, seen = threading.Event(), ([], [])

    def ask(replies, streaming):
        with a3c.Client(client.address) as mine, mine.episode() as episode:
            while not done.wait(0.001):
                action = (episode if streaming else mine).act(ROW)
                replies.append((mine.step, action.tolist()))

    with connected(tmp_path, follow=True) as client, ThreadPoolExecutor() as pool:
        asking = [pool.submit(ask, replies, i) for i, replies in enumerate(seen)]
        try:
            wait_for(lambda: all(seen))
            for step in (200, 300, 400):
                expected[step] = a3c.load(publish(tmp_path, step)).act(ROW).tolist()
                wait_for(lambda step=step: all(replies[-1][0] == step for replies in seen), 30)
        finally:
            done.set()
            [each.result() for each in asking]
    assert len(set(map(tuple, expected.values()))) == 4
    for replies in seen:
        assert all(action == expected[step] for step, action in replies)
        assert replies == sorted(replies)


def test_an_episode_with_memory_keeps_its_checkpoint_until_it_is_reset(tmp_path):
    old = a3c.load(make_run(tmp_path, memory="lstm"))
    with connected(tmp_path, follow=True) as client, client.episode() as episode:
        assert (episode.act(ROW) == old.act(ROW)).all()
        new = a3c.load(publish(tmp_path, 200))
        reaches(client, 200)
        assert (episode.act(ROW) == old.act(ROW)).all() and client.step == 100
        episode.reset()
        assert (episode.act(ROW) == new.act(ROW)).all() and client.step == 200


def test_the_best_is_served_unless_following(tmp_path):
    run = RunDirectory(make_run(tmp_path))
    run.set_best(run.checkpoints()[-1], {"return_mean": 1})
    folder = publish(tmp_path, 200)
    for follow, step in ((False, "100"), (True, "200")):
        with a3c.serve(tmp_path, follow=follow) as running:
            assert call(running.address, "Act", {"observation": [0] * 4})["step"] == step
    with pytest.raises(a3c.UsageError, match="single checkpoint"), a3c.serve(folder, follow=True):
        pass


def test_trouble_in_the_run_leaves_the_last_policy_in_place(tmp_path, caplog, monkeypatch):
    run = make_run(tmp_path / "run")
    other = make_run(tmp_path / "other", spaces.Discrete(2))
    damaged = shutil.copytree(next(run.glob("checkpoints/0*")), tmp_path / "000050-step-150")
    (damaged / "policy.safetensors").write_bytes(b"cut")
    read = Folder.read

    def survives(cause):
        wait_for(lambda: cause in caplog.text)
        client.act(ROW)
        assert client.step == 100

    def out_of_reach(store, name):
        if threading.current_thread() is threading.main_thread():
            return read(store, name)
        raise StoreError("Out of reach.")

    with connected(run, follow=True) as client:
        damaged.rename(run / "checkpoints" / damaged.name)
        survives("is damaged")
        alien = RunDirectory(run).save(newest(other))
        survives("other spaces")
        with monkeypatch.context() as patch:
            patch.setattr(Folder, "read", out_of_reach)
            shutil.rmtree(run / alien)
            publish(run, 200)
            survives("Out of reach")
        reaches(client, 200)


@pytest.mark.slow
def test_a_run_in_a_bucket_is_followed(train, out, monkeypatch):  # noqa: F811
    monkeypatch.setattr(checkpoints, "BUCKET_POLL_SECONDS", 0.2)
    first = train(env="CartPole-v1", out=out, keep_checkpoints=1)
    with connected(out, follow=True) as client:
        assert client.step == first.summary["steps"]
        reaches(client, train(out=out, resume=True, steps=3000).summary["steps"])


@pytest.mark.parametrize("below", ["", "run"])
def test_a_file_is_not_waited_for(tmp_path, below):
    (tmp_path / "file").touch()
    with pytest.raises(a3c.UsageError, match="needs a run's folder"):
        checkpoints.Served(tmp_path / "file" / below, True, False, None)
