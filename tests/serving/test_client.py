"""What the client refuses by itself."""

import pytest

import a3c
from tests.serving.rigs import connected, refused

HAND = 20, 5, 0


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("cards") / "run"
    return a3c.train(env="Blackjack-v1", algo="sarsa", steps=9, evaluation={"episodes": 0}, out=out)


def test_a_tuple_that_is_too_long_is_refused(run):
    with connected(run) as client:
        for act in (client.act, a3c.load(run).act, lambda x: client.act_batch([HAND, x])):
            act(HAND)
            with pytest.raises(a3c.UsageError, match="does not fit"):
                act((*HAND, 0))


def test_an_ended_stream_and_a_closed_client_say_so(run):
    with connected(run) as client, client.episode() as episode:
        with refused("INVALID_ARGUMENT", "outside"):
            episode.act((99, 5, 0))
        with pytest.raises(a3c.UsageError, match="stream has ended"):
            episode.act(HAND)
    for use in (client.describe, client.episode, lambda: client.act(HAND)):
        with pytest.raises(a3c.UsageError, match="is closed"):
            use()
