"""One cluster, started by the containers' own scripts, serves these tests in turn."""

import json
import re
import shutil
import signal
import urllib.parse
import zipfile
from types import SimpleNamespace

import pytest

import a3c
from tests.cluster.hosts import NEEDS_NAMESPACES, Hosts, stop
from tests.helpers import ROOT, lines, newest, summary, wait_for

pytestmark = [pytest.mark.slow, NEEDS_NAMESPACES]
ENDLESS = "env=warehouse:Warehouse-v0 steps=null metrics_seconds=0.5 evaluation.episodes=2"
FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    hosts = Hosts(tmp_path_factory.mktemp("cluster"))
    yield hosts
    hosts.close()


@pytest.fixture(scope="module")
def nodes(hosts):
    nodes = SimpleNamespace(head=hosts.up("head"))
    nodes.head.until(lambda: hosts.healthy("head"))
    nodes.worker = hosts.up("worker")
    nodes.worker.until(lambda: hosts.healthy("worker"))
    return nodes


@pytest.fixture
def learner(hosts, nodes, request):
    """Start the learner service; each test has a run of its own."""
    name, started = re.sub(r"\W", "_", request.node.name), []

    def start(words=None):
        started.append(hosts.up("learner", A3C_RUN=name, **({"A3C_TRAIN": words} if words else {})))
        return started[-1]

    start.out = hosts.folder / "learner/runs" / name
    yield start
    for each in started:
        if each.process.poll() is None:
            stop(each)


def trains_with(run, out, workers, seconds=90):
    def so():
        last = lines(out)[seen:][-2:]
        return [(line["workers"], line["steps_per_second"] > 0) for line in last] == [
            (workers, True)
        ] * 2

    seen = len(lines(out))
    run.until(so, seconds)


def test_compose_up_solves_cartpole_and_only_the_learner_writes(hosts, nodes, learner):
    run = learner()
    assert run.wait() == 0, run.stderr
    assert run.stdout.startswith("solved")
    assert a3c.evaluate(learner.out).return_mean >= 450
    assert not [*(hosts.folder / "head/runs").iterdir(), *(hosts.folder / "worker/runs").iterdir()]
    assert hosts.token.stat().st_mode & 0o777 == 0o600
    assert "/dev/shm" not in nodes.head.stderr + nodes.worker.stderr
    assert "<html" in fetch(hosts, "laptop", "http://head:8265")
    assert learner().wait() == 0  # as a restart policy would


def fetch(hosts, host, url):
    run = hosts.run(host, "python", "-c", FETCH, url)
    run.wait()
    return run.stdout


@pytest.mark.parametrize("algo", ["a3c", "a2c"])
def test_workers_follow_nodes_that_join_die_and_are_cut_off(hosts, learner, algo):
    run, out = learner(f"{ENDLESS} algo={algo} env_timeout=5"), learner.out
    trains_with(run, out, 1)
    second = hosts.up("worker", "worker2")
    trains_with(run, out, 2)
    second.end()
    trains_with(run, out, 1)
    second = hosts.up("worker", "worker2")
    trains_with(run, out, 2)
    hosts.cable("worker2", "down")
    trains_with(run, out, 1)
    second.end()
    hosts.cable("worker2", "up")
    assert stop(run) == 128 + signal.SIGTERM, run.stderr
    assert summary(out)["worker_restarts"] >= 2
    assert summary(out)["server_restarts"] == 0


def test_prometheus_has_data_for_every_panel(hosts, learner):
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")
    config = hosts.folder / "laptop/prometheus.yml"
    shipped = (ROOT / "cluster/prometheus.yml").read_text()
    config.write_text(shipped.replace("/token/token", str(hosts.token)))
    run = learner(ENDLESS)
    server = hosts.run("laptop", "prometheus", f"--config.file={config}")

    def values(query):
        url = f"http://127.0.0.1:9090/api/v1/query?query={urllib.parse.quote(query)}"
        answer = json.loads(fetch(hosts, "laptop", url) or '{"data": {"result": []}}')
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    run.until(lambda: values("ray_a3c_steps"))
    for panel in json.loads((ROOT / "cluster/grafana/a3c.json").read_text())["panels"]:
        for target in panel["targets"]:
            assert run.until(lambda query=target["expr"]: values(query), 30)
    run.until(lambda: len(up := values("up")) >= 5 and all(up))  # three nodes; the head has three
    server.end()


def test_a_job_brings_its_modules_and_its_run_outlasts_it(hosts, nodes, tmp_path):
    shutil.copy(ROOT / "examples/warehouse.py", tmp_path / "shop.py")
    submit = "a3c", "submit", "--address", "http://head:8265"
    words = "env=shop:Warehouse-v0", "steps=2e4", "env_args.storage_cost=1e-1"
    job = hosts.run("laptop", *submit, *words, "--out", "it's $mine", cwd=tmp_path)
    assert job.wait() == 0, job.stderr
    assert "steps/s" in job.stderr
    assert summary(hosts.folder / "head/runs/it's $mine")["status"] == "finished"
    mistake = hosts.run("laptop", *submit, "env=shop:Warehous-v0", cwd=tmp_path)
    assert (mistake.wait(), "'Warehouse-v0'" in mistake.stderr) == (2, True)


def test_a_tabular_job_gives_on_the_cluster_what_it_gives_here(hosts, nodes, train, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    where = "--address", "http://head:8265", "--out", "cliff"
    job = hosts.run("laptop", "a3c", "submit", "cliff-walking", "runs=6", *where, cwd=empty)
    assert job.wait(240) == 0, job.stderr
    assert "Ray task" in job.stderr
    here = train("cliff-walking", runs=6, steps=1_000_000).summary
    assert summary(hosts.folder / "head/runs/cliff")["return_mean"] == here["return_mean"]


def test_a_job_gets_its_packages_and_variables(hosts, nodes, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "runtime.yaml").write_text("env_vars: {LENGTH: '7', PIP_NO_INDEX: '1'}")
    module = "import os; from tests.toys import Counter as C\n"
    module += "make = lambda: C(int(os.environ['LENGTH']))"
    with zipfile.ZipFile(wheel := tmp_path / "depot-1-py3-none-any.whl", "w") as files:
        files.writestr("depot.py", module)
        files.writestr(
            "depot-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: depot\nVersion: 1"
        )
        files.writestr("depot-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        files.writestr("depot-1.dist-info/RECORD", "")
    words = "env=depot:make", "steps=500", "--pip", wheel, "--runtime-env", "runtime.yaml"
    where = "--address", "http://head:8265", "--out", "depot"
    job = hosts.run("laptop", "a3c", "submit", *words, *where, cwd=project)
    assert job.wait(400) == 0, job.stderr  # Ray copies the whole virtual environment first
    assert summary(hosts.folder / "head/runs/depot")["return_mean"] == 7


def test_joining_brings_modules_that_the_nodes_lack_and_leaves_the_cluster_up(
    hosts, nodes, tmp_path
):
    (package := hosts.folder / "laptop/sims").mkdir()
    shutil.copy(ROOT / "examples/warehouse.py", package / "store.py")
    words = "env=sims.store:Warehouse-v0", "steps=2e4", "shards=2", "--address", "head:6379"
    run = hosts.run("laptop", "a3c", "train", *words)
    assert run.wait() == 0, run.stderr
    assert hosts.healthy("head") and hosts.healthy("worker")


def test_non_ascii_names_reach_a_job_and_a_joined_cluster(hosts, nodes, tmp_path):
    text = "é 東京 🚀"
    (project := tmp_path / text).mkdir()
    shutil.copy(ROOT / "tests/unicode_env.py", project / "dépôt_東.py")
    settings = "env=dépôt_東:東京/Entrepôt-v0", f"env_args.libellé={text}", "steps=500"
    for subcommand, address in ("submit", "http://head:8265"), ("train", "head:6379"):
        arguments = subcommand, *settings, "--address", address, "--out", text
        process = hosts.run("laptop", "a3c", *arguments, cwd=project, LC_ALL="C")
        assert process.wait() == 0, process.stderr
    for run_directory in (hosts.folder / "head/runs" / text, project / text):
        assert summary(run_directory)["status"] == "finished"


def test_logs_on_a_joined_cluster_are_bounded_and_kept(hosts, nodes):
    settings = "env=tests.runtime.printing_env:PrintingEnv", "steps=300", "envs_per_worker=1"
    process = hosts.run("laptop", "a3c", "train", *settings, "workers=1", "--address", "head:6379")
    assert process.wait() == 0, process.stderr
    assert any((hosts.folder / "worker/ray").glob("session_2*/logs/worker-*.out.1"))


def test_the_head_hosts_no_simulator_and_each_store_fits_its_shared_memory(nodes, learner):
    run = learner(ENDLESS)
    trains_with(run, learner.out, 1)
    assert not nodes.head.actors("Evaluator") + nodes.head.actors("Worker")
    for service in (run, nodes.head, nodes.worker):
        (raylet,) = (process for process in service.family() if process.name() == "raylet")
        assert "--object_store_memory=500000000" in raylet.cmdline()


OTHER_VERSION = "import ray; ray.__version__ = '2.0.1'; from a3c.cli.main import main; main()"


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ("a3c train cartpole --address head:6000", {}, "No Ray head answers at head:6000"),
        ("a3c train cartpole --address hed:6379", {}, "No Ray head answers at hed:6379"),
        ("a3c train cartpole --address head:8265", {}, "Cannot join"),
        ("a3c train cartpole --address head:6379", {"RAY_AUTH_TOKEN": "wrong"}, "token"),
        ("a3c train cartpole --address head:6379 resources.cpus=9", {}, "CPU 9 needed, 1 avail"),
        ("python -c OTHER train cartpole --address head:6379", {}, r"(?s)Ray: 2\.6.*Ray: 2\.0\.1"),
        ("a3c submit cartpole --address http://head:8000", {}, "No Ray dashboard answers"),
        ("a3c submit cartpole --address http://head:8265", {"RAY_AUTH_TOKEN": "wrong"}, "token"),
    ],
)
def test_a_cluster_that_will_not_do_is_refused_within_a_minute(
    hosts, nodes, words, variables, message
):
    words = [OTHER_VERSION if word == "OTHER" else word for word in words.split()]
    run = hosts.run("laptop", *words, **variables)
    assert run.wait(60) == 2, run.stderr
    assert re.search(message, run.stderr), run.stderr
    assert "Traceback" not in run.stderr


def test_the_same_command_resumes_after_the_learner_and_then_the_head_die(hosts, nodes, learner):
    words, out = f"{ENDLESS} checkpoint_seconds=1", learner.out
    run = learner(words)
    run.until(lambda: lines(out) and lines(out)[-1]["seconds"] > 3)
    run.end()
    saved = newest(out)
    assert saved.history.train_seconds > lines(out)[-1]["seconds"] - 1.5

    run = learner(words)
    trains_with(run, out, 1)
    assert f"step {saved.snapshot.counters.steps:,}" in run.stderr
    nodes.head.end()
    assert run.wait(120) == 1, run.stderr
    assert "head has not answered" in run.stderr
    saved = newest(out).snapshot.counters.steps
    assert saved >= lines(out)[-1]["steps"]

    token = hosts.token.read_text()
    nodes.head = hosts.up("head")
    wait_for(lambda: nodes.worker.process.poll() is not None)  # so its restart policy acts
    nodes.worker = hosts.up("worker")
    run = learner(words)
    trains_with(run, out, 1)
    stop(run)
    assert (summary(out)["resumed_from_step"], hosts.token.read_text()) == (saved, token)


def test_a_head_that_comes_back_at_once_costs_little(hosts, nodes, learner):
    run, out = learner(ENDLESS), learner.out
    trains_with(run, out, 1)
    reached = lines(out)[-1]["steps"]
    nodes.head.end()
    nodes.head = hosts.up("head")
    assert run.wait(120) != 0
    assert newest(out).snapshot.counters.steps >= reached, run.stderr
