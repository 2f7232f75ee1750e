"""A cluster of the tests' own, which listens on loopback and contacts nothing else."""

import os
import tempfile
from unittest import mock

import pytest

# Ray reads these as it is imported, and its processes inherit them.
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On Linux too, this keeps a node on loopback, and from looking for its outward address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
# Ray would refuse the cluster's pretended GPU if this hid the real ones.
os.environ.pop("CUDA_VISIBLE_DEVICES", None)


def pytest_configure(config):
    """Hides the warnings that Ray's own code causes."""
    for module in ("ray.data.context", "ray.serve._private.config"):
        config.addinivalue_line("filterwarnings", f"ignore::DeprecationWarning:{module}")


@pytest.fixture(scope="session")
def cluster():
    """The address of a cluster with four CPUs and a GPU, whatever the machine has."""
    import ray

    # pytest's folders have names too long for the sockets that Ray puts here.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        try:
            # Even with the dashboard and usage statistics off, the dashboard's process starts and
            # asks the clouds' metadata servers where it is. No option prevents that.
            with mock.patch("ray._private.node.Node.start_api_server"):
                context = ray.init(
                    address="local",
                    num_cpus=4,
                    num_gpus=1,
                    resources={"TPU": 0},  # Finding one also leads to a metadata server.
                    object_store_memory=200 << 20,
                    include_dashboard=False,
                    log_to_driver=False,
                    _temp_dir=folder,
                )
            assert context.address_info["node_ip_address"] in ("127.0.0.1", "::1")
            yield context.address_info["gcs_address"]
        finally:
            ray.shutdown()


@pytest.fixture(scope="session")
def t5(tiny_model):
    return tiny_model("t5")


@pytest.fixture(scope="session")
def whisper(real_model):
    return real_model("whisper-tiny")
