#!/bin/sh
# Succeeds if the server on this host, whose certificate is FILE, says that it is serving.
exec python - "$1" <<'PYTHON'
import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

trust = grpc.ssl_channel_credentials(open(sys.argv[1], "rb").read())
channel = grpc.secure_channel("127.0.0.1:50051", trust, [("grpc.enable_http_proxy", 0)])
reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=5)
sys.exit(reply.status != HealthCheckResponse.SERVING)
PYTHON
