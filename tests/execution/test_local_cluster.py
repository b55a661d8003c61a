"""The local Dask cluster stays on the loopback interface, and leaves no trace in its caller."""

import os
from typing import NamedTuple

import psutil
import pytest

from shelfcast.execution.local_cluster import start_local_cluster


class ClusterRecord(NamedTuple):
    """The sockets, child processes and environment state observed for a local cluster."""

    listening_hosts: set[str]
    child_processes: list[psutil.Process]
    is_environment_unchanged: bool


def list_listening_sockets(processes):
    """Return the set of local addresses on which `processes` listen."""
    connections = [connection for process in processes for connection in process.net_connections()]
    return {connection.laddr for connection in connections if connection.status == "LISTEN"}


@pytest.fixture(scope="module")
def record():
    """Start a cluster of two workers, inspect it, and stop it."""
    current_process = psutil.Process()
    existing_children = set(current_process.children(recursive=True))
    existing_sockets = list_listening_sockets([current_process])
    environment = dict(os.environ)
    with start_local_cluster(2):
        children = list(set(current_process.children(recursive=True)) - existing_children)
        sockets = list_listening_sockets([current_process, *children]) - existing_sockets
    return ClusterRecord({socket.ip for socket in sockets}, children, os.environ == environment)


def test_local_cluster_listens_only_on_loopback(record):
    assert record.listening_hosts == {"127.0.0.1"}


def test_local_cluster_stops_its_processes(record):
    assert len(record.child_processes) > 2
    _, running_processes = psutil.wait_procs(record.child_processes, timeout=5)
    assert [process for process in running_processes if process.status() != "zombie"] == []


def test_local_cluster_leaves_the_environment_unchanged(record):
    assert record.is_environment_unchanged
