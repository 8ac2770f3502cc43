# For `ray up`, on AWS. Push the image of cluster/Dockerfile first. See docs/cluster.md.
cluster_name: a3c
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/a3c:latest
  container_name: a3c

# Every node needs the same token: `ray get-auth-token --generate` makes one.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: {InstanceType: m7i.xlarge}
  workers:
    min_workers: 1
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}

setup_commands: []
head_setup_commands: [pip install --user boto3] # for the autoscaler
head_start_ray_commands:
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
