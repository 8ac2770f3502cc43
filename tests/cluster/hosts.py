"""The services of docker-compose.yml, each on a host of its own made of Linux namespaces."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import uuid

import pytest
from ruamel.yaml import YAML

from tests.helpers import ROOT, Command

COMPOSE = YAML(typ="safe").load(ROOT / "docker-compose.yml")
HOSTS = "head", "worker", "worker2", "learner", "serve", "laptop"
OWN_VOLUMES = "runs", "ray-dashboards", "serving"
NEEDS_NAMESPACES = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and ip"
)
ENTER = """
hostname "$1" && mount --bind "$2/../hosts" /etc/hosts && mount --bind "$2/ray" /tmp/ray || exit
for other in "$2"/../*/runs/..; do [ "$other" -ef "$2" ] || mount -t tmpfs none "$other"; done
cd "$3" && shift 3 && "$@"
exit $?
"""


def ip(*words):
    subprocess.run(["ip", *words], check=True)


def interpolated(text, given):
    return re.sub(r"\$\{(\w+):-([^}]*)}", lambda m: given.get(m[1], m[2]), text)


def stop(service):
    """As `docker stop` does."""
    (main,) = (p for p in service.family() if p.name() == "a3c")
    main.send_signal(signal.SIGTERM)
    return service.wait(30)


class Hosts:
    """They reach each other and nothing else. Of their files, they share only the token."""

    def __init__(self, folder):
        self.folder, self._prefix, self._started = folder, f"a3c-{uuid.uuid4().hex[:6]}-", []
        switch = self._prefix + "switch"
        ip("netns", "add", switch)
        ip("-n", switch, "link", "add", "bridge", "up", "type", "bridge")
        names = ["127.0.0.1 localhost"]
        for number, host in enumerate(HOSTS, 2):
            space = self._prefix + host
            ip("netns", "add", space)
            peer = "type", "veth", "peer", "name", "eth0", "netns", space
            ip("-n", switch, "link", "add", "name", host, "up", "master", "bridge", *peer)
            ip("-n", space, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                ip("-n", space, "link", "set", link, "up")
            names.append(f"10.77.0.{number} {host}")
            for part in ("ray", *OWN_VOLUMES):
                (folder / host / part).mkdir(parents=True)
        (folder / "hosts").write_text("\n".join(names) + "\n")
        os.makedirs("/tmp/ray", exist_ok=True)

    def up(self, service, host=None, **given):
        """Start a service as compose would, with these variables in the shell."""
        host, spec = host or service, COMPOSE["services"][service]
        variables = {
            k: self._local(interpolated(v, given), host) for k, v in spec["environment"].items()
        }
        command = [self._local(word, host) for word in spec["command"]]
        cwd = given.get("A3C_PROJECT", ROOT / "examples") if "working_dir" in spec else None
        return self.run(host, *command, cwd=cwd, **variables)

    def healthy(self, service):
        _, *command = COMPOSE["services"][service]["healthcheck"]["test"]
        return self.run(service, *(self._local(word, service) for word in command)).wait() == 0

    def run(self, host, *words, cwd=None, **variables):
        home = self.folder / host
        enter = ["ip", "netns", "exec", self._prefix + host, "unshare", "--uts", "--pid"]
        enter += ["--mount-proc", "--kill-child", "sh", "-c", ENTER, "sh", host, home, cwd or home]
        env = {
            "HOME": str(home),
            "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN_PATH": str(self.token),
            "no_proxy": "*",
        }
        self._started.append(Command(*words, cwd=home, program=enter, env=env | variables))
        return self._started[-1]

    @property
    def token(self):
        return self.folder / "token/token"

    def cable(self, host, state):
        ip("-n", self._prefix + "switch", "link", "set", host, state)

    def close(self):
        for command in self._started:
            command.end()
        for name in ("switch", *HOSTS):
            ip("netns", "delete", self._prefix + name)

    def _local(self, text, host):
        """Put this host's folders in place of the container's."""
        places = {"/opt/a3c": ROOT, "/token": self.folder / "token"}
        places |= {f"/{part}": self.folder / host / part for part in OWN_VOLUMES}
        return next(
            (f"{to}{text[len(at) :]}" for at, to in places.items() if text.startswith(at)), text
        )
