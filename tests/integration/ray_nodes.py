"""A two-node Ray cluster on loopback, which prints its address and runs until stdin closes."""

import os
import sys
from unittest.mock import patch

from ray._private.node import Node
from ray.cluster_utils import Cluster

# The GPU is only declared, which suffices to test scheduling.
NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "num_gpus": 1, "include_dashboard": False}

cluster = Cluster()
# Ray's API server queries cloud metadata addresses and sends a usage report, even
# with the dashboard and usage statistics off. Jobs do not need it.
with patch.object(Node, "start_api_server"):
    cluster.add_node(**NODE, _system_config={"health_check_period_ms": 500})
second = cluster.add_node(**NODE)
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
sys.stdin.read()
cluster.shutdown()
