"""What can be checked of the cluster's files with no container engine and no cloud."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import ray
from ruamel.yaml import YAML

from tests.cluster.hosts import COMPOSE
from tests.helpers import ROOT


def load(name):
    return YAML(typ="safe").load(ROOT / "cluster" / name)


def test_ports_are_on_loopback_and_shared_memory_holds_the_object_store():
    services = COMPOSE["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)
    for name in ("head", "worker", "learner"):
        store = int(services[name]["environment"]["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"])
        assert int(services[name]["shm_size"].removesuffix("gb")) * 2**30 > store


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_its_file():
    words = "docker-compose", "--profile", "*", "config", "--services"
    services = subprocess.check_output(words, cwd=ROOT, text=True).split()
    assert set(services) == {"head", "worker", "learner", "serve", "prometheus", "grafana"}


def test_the_launcher_file_fits_rays_schema():
    schema = Path(ray.__file__).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(load("ray-cluster.yaml"), json.loads(schema.read_text()))


def test_the_ray_job_has_valid_pods_and_the_pinned_ray():
    import kubernetes_validate

    cluster = load("rayjob.yaml")["spec"]["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "any"}, **group["template"]}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.slow
def test_the_images_install_steps_work_in_a_clean_environment(command, tmp_path):
    """Only what .dockerignore lets in is there. PyTorch comes from pip's own index."""
    source = tmp_path / "source"
    source.mkdir()
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            path = ROOT / line[1:]
            (shutil.copytree if path.is_dir() else shutil.copy)(path, source / path.name)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    env = {"PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin", "TORCH_SOURCE": "", "PYTHONPATH": ""}
    install = command(program=[source / "cluster/install.sh"], env=env)
    assert install.wait(900) == 0, install.stderr
    shutil.rmtree(source)
    run = command("train", "cartpole", program=[tmp_path / "venv/bin/a3c"], env=env)
    assert (run.wait(), run.stdout[:6]) == (0, "solved"), run.stderr
