"""`a3c serve` as a process: its imports, signals, and grpcurl."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import a3c
from tests.helpers import wait_for
from tests.serving.rigs import certificate
from tests.serving.test_limits import health
from tests.test_docs import blocks

WITHOUT = (
    "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()));"
    "import a3c.serving.client; from a3c.cli.main import main; main()"
)
needs_grpcurl = pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")


@pytest.fixture
def pole(train):
    return train("cartpole").path


def address_of(server):
    return server.until(lambda: re.search(r" at (\S+)\n", server.stdout))[1]


def test_it_needs_no_ray_and_drains_on_sigterm(pole, command):
    words = "ray ale_py gymnasium.envs.classic_control", "serve", pole, "--port=0"
    server = command("-c", WITHOUT, *words, "--drain-seconds=600", program=[sys.executable])
    address, row = address_of(server), np.zeros(4)
    with a3c.Client(address) as client, client.episode() as episode:
        action = episode.act(row)
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: health(address) == "NOT_SERVING")
        assert episode.act(row) == action == a3c.load(pole).act(row)
    assert server.wait() == 0
    assert server.stderr == "Got SIGTERM; finishing the open calls.\n"


def test_a_refusal_is_one_line(command, tmp_path):
    server = command("serve", tmp_path, "--host=0.0.0.0")
    assert server.wait() == 2
    assert re.fullmatch(r"error: .* needs TLS and a token.*\n", server.stderr)


def test_a_table_is_served_without_torch(command, tmp_path):
    run = a3c.train(env="FrozenLake-v1", algo="value-iteration", out=tmp_path / "run")
    words = "ray torch gymnasium.envs.toy_text", "serve", run.path, "--port=0"
    server = command("-c", WITHOUT, *words, program=[sys.executable])
    with a3c.Client(address_of(server)) as client:
        actions = client.act_batch(range(16))
    assert actions == [*map(a3c.load(run).act, range(16))] and len(set(actions)) > 1


@pytest.mark.slow
def test_it_waits_for_a_live_run_and_follows_it_and_a_second_ctrl_c_ends_it(command):
    server = command("serve", "live", "--follow", "--port=0", "--drain-seconds=600")
    server.until(lambda: "Waiting" in server.stderr)
    settings = "workers=0 checkpoint_seconds=0.3 keep_checkpoints=1 steps=null stop_return=null"
    trainer = command("train", "cartpole", *settings.split(), "--out=live")
    with a3c.Client(address_of(server)) as client, client.episode() as episode:
        steps = set()

        def has_seen_several():
            episode.act(np.zeros(4))
            steps.add(client.step)
            return len(steps) > 4

        trainer.until(has_seen_several)
        trainer.end()
        wait_for(lambda: server.process.send_signal(signal.SIGINT) or server.process.poll(), 30)
    assert server.wait() in (130, -signal.SIGINT)  # a further one may meet the exit
    assert "Traceback" not in server.stderr


def test_the_manuals_python_example_runs(pole, capsys):
    exec(blocks("serving.md", "python")[0].replace("runs/pole", pole), {})
    assert capsys.readouterr().out.split()[1] == str(a3c.load(pole).steps)


def grpcurl(*words):
    done = subprocess.run(["grpcurl", *map(str, words)], capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


@pytest.mark.slow
@needs_grpcurl
def test_the_manuals_grpcurl_lines_work(pole):
    lines = blocks("serving.md", "sh")[1].replace("\\\n", "").splitlines()
    with a3c.serve(pole) as server:
        words = [shlex.split(x.replace("127.0.0.1:50051", server.address))[1:] for x in lines]
        listed, described, one, batch, played, checked = (grpcurl(*each) for each in words)
        wrong = grpcurl("-plaintext", "-d", '{"observation": [1]}', *words[2][-2:])
    policy = a3c.load(pole)
    assert "a3c.v1.Policy" in listed.split()
    assert json.loads(described)["actionParts"][0]["space"] == "Discrete(2)"
    assert json.loads(one) == {"action": policy.act([0, 0, 0.1, 0]), "step": str(policy.steps)}
    assert json.loads(batch)["action"] == [policy.act([0, 0, 0.1, 0]), 0]
    assert played.count('"action"') == 2
    assert json.loads(checked) == {"status": "SERVING"}
    assert "InvalidArgument" in wrong and "shape (1,)" in wrong


@pytest.mark.slow
@needs_grpcurl
def test_grpcurl_gets_in_with_tls_and_the_token(pole, tmp_path):
    cert, key = certificate(tmp_path)
    (tmp_path / "token").write_text("sesame\n")
    with a3c.serve(pole, tls_cert=cert, tls_key=key, token_file=tmp_path / "token") as server:
        ask = "-cacert", cert, server.address, "describe", "a3c.v1.Policy"
        assert "rpc Play" in grpcurl("-H", "authorization: Bearer sesame", *ask)
        assert "Unauthenticated" in grpcurl(*ask)
