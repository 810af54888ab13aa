"""The nodes of a cluster, compared with the dataset and with one another."""

from collections.abc import Iterator

from preflight import Cluster, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.analysis.robust import commonest
from preflight_checks.environment.state import dotted


@environment_check("node-data", subject=Cluster)
def data_visible(cluster: Cluster) -> Iterator[Finding]:
    """Every node of the cluster sees the dataset at the same path.

    A job that lands on a node without the mount fails at its first file. The scan leaves such a node out.

    Fix: Mount the dataset at the same path there, or keep jobs off that node.
    """
    for node in cluster.nodes:
        if node.blind:
            yield Finding(f"the node {node.name} cannot see the dataset: {node.blind}")


@environment_check("node-probes", subject=Cluster)
def probed(cluster: Cluster) -> Iterator[Finding]:
    """The environment probes finished on every node.

    Nothing is known about a node that was lost before they did.

    Fix: Look at the log of that node's worker, and scan again.
    """
    if not any(node.environment or node.failure for node in cluster.nodes):
        raise Skip("the nodes were not probed")
    for node in cluster.nodes:
        if node.failure:
            yield Finding(f"the probes did not finish on the node {node.name}: {node.failure}")


@environment_check("node-differs", subject=Cluster, severity=Severity.WARNING)
def differs(cluster: Cluster) -> Iterator[Finding]:
    """The nodes of the cluster have the same Python, packages, driver and GPUs.

    A job that fails on one node only is the hardest kind to explain.

    Fix: Install the same versions on that node as on the others, or keep jobs off it.
    """
    traits = {node.name: _traits(node.environment) for node in cluster.nodes if node.environment}
    if len(traits) < 2:
        raise Skip("fewer than two nodes were probed")
    names = dict.fromkeys(name for own in traits.values() for name in own)
    usual = {name: commonest(own.get(name, "none") for own in traits.values())[0] for name in names}
    for node, own in traits.items():
        odd = [
            f"{name} is {own.get(name, 'none')}, but {value} on {_holder(traits, name, value)}"
            for name, value in usual.items()
            if own.get(name, "none") != value
        ]
        if odd:
            yield Finding(f"the node {node} differs: {'; '.join(odd)}")


def _holder(traits: dict[str, dict[str, str]], name: str, value: str) -> str:
    nodes = [node for node, own in traits.items() if own.get(name, "none") == value]
    return nodes[0] if len(nodes) == 1 else f"{len(nodes)} other nodes"


def _traits(environment: Environment) -> dict[str, str]:
    variables = ("HDF5_USE_FILE_LOCKING", "LD_PRELOAD")
    traits = {
        "Python": dotted(environment.python_version),
        **environment.packages,
        "the GPU": ", ".join(sorted({device.name for device in environment.devices})),
        "the NVIDIA driver": environment.nvml and environment.nvml.driver_version,
        **{name: environment.variables.get(name) for name in variables},
    }
    return {name: str(value) for name, value in traits.items() if value}
