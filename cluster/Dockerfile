FROM python:3.14-slim

# The cluster launcher needs ssh and rsync, KubeRay's health checks wget, and serve.sh openssl.
RUN apt-get update && apt-get install --yes --no-install-recommends openssh-client openssl rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 a3c \
    && install --directory --owner a3c /runs /token /ray-dashboards /project /serving

# Without this file, Ray's dashboard asks the cloud metadata addresses where it runs.
COPY --chown=a3c a3c/runtime/dashboard_home/ray_bootstrap_config.yaml /home/a3c/
COPY . /opt/a3c

# Further packages for your simulator, such as "gymnasium[mujoco]".
ARG PACKAGES=""
RUN /opt/a3c/cluster/install.sh $PACKAGES

ENV RAY_USAGE_STATS_ENABLED=0 NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER a3c
WORKDIR /home/a3c
