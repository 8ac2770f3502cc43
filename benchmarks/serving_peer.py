"""Ray Serve hosting a run's policy: `python -m benchmarks.serving_peer RUN default|tuned`.

It answers our gRPC messages, so one client measures both, and also bare bytes over HTTP.
It leaves out the checks of dtypes and limits that `a3c serve` makes.
"""

import json
import os
import signal
import socket
import sys
from types import SimpleNamespace

import grpc
import numpy as np

import a3c
from a3c.runtime import local_ray
from a3c.serving.limits import Limits
from a3c.serving.protocol import SERVICE, ActReply, ActRequest, add_tensor, array_of
from a3c.serving.responder import Responder
from benchmarks.workloads import CORES

MODULE = "benchmarks.serving_peer"


def serialized(data):
    """Serve calls this method on every reply."""
    return SimpleNamespace(SerializeToString=lambda: data)


class Hosted:
    """The methods are async, which spares Serve a thread."""

    def __init__(self, run):
        self.policy = a3c.load(run)
        self.space = self.policy.observation_space

    async def Describe(self, _request):
        return serialized(Responder(self.policy).describe(Limits()))

    async def Act(self, request):
        observation = array_of(ActRequest.FromString(request).tensors[0], "observation")
        reply = ActReply(step=self.policy.steps)
        add_tensor(reply, np.asarray(self.policy.act(observation)))
        return serialized(reply.SerializeToString())

    async def Play(self, requests):
        async for request in requests:
            yield await self.Act(request)

    async def __call__(self, request):
        observation = np.frombuffer(await request.body(), self.space.dtype)
        return self.policy.act(observation.reshape(self.space.shape)).tobytes()


def add_methods(servicer, server):
    methods = {
        "Describe": grpc.unary_unary_rpc_method_handler(servicer.Describe),
        "Act": grpc.unary_unary_rpc_method_handler(servicer.Act),
        "Play": grpc.stream_stream_rpc_method_handler(servicer.Play),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])


def stay_on_loopback():
    """Serve opens its gRPC ports on every interface, and has no option for that."""
    server = grpc.aio._server.Server
    add = server.add_insecure_port
    server.add_insecure_port = lambda self, address: add(self, address.replace("[::]", "127.0.0.1"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def main(run, mode):
    """Print the ports of each protocol, then serve until SIGTERM."""
    tuned = mode == "tuned"
    # Among other things, clients then call each replica directly, with no proxy between.
    os.environ["RAY_SERVE_THROUGHPUT_OPTIMIZED"] = str(int(tuned))
    hook = {"worker_process_setup_hook": f"{MODULE}.stay_on_loopback"}
    with local_ray.started(1, runtime_env=hook):
        from ray import serve

        from benchmarks import serving_peer  # by its name, for the replicas to import

        methods = {"grpc_servicer_functions": [f"{MODULE}.add_methods"]}
        quiet = {"enable_access_log": False, "log_level": "ERROR"}
        serve.start(
            http_options={"host": "127.0.0.1", "port": free_port()},
            grpc_options={"port": free_port(), **methods},
            logging_config=quiet,
        )
        deployment = serve.deployment(
            serving_peer.Hosted,
            num_replicas=CORES if tuned else 1,
            max_ongoing_requests=1000,
            ray_actor_options={"num_cpus": 0},
            logging_config=quiet,
        )
        serve.run(deployment.bind(run))
        groups = serve.context._get_global_client().get_serve_details()["target_groups"]
        ports = {
            group["protocol"].lower(): [target["port"] for target in group["targets"]]
            for group in groups
        }
        print(f"ports {json.dumps(ports)}", flush=True)
        signal.signal(signal.SIGTERM, lambda *_: None)  # Ray's would print a crash report
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
