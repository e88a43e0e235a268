import pytest

from tctest import paths
from tctest.tools import call


@pytest.fixture(scope="session")
def installed():
    script = 'source "$0" && install_python_packages export'
    call("bash", "-c", script, paths.ROOT / "tools/setup.sh")


@pytest.fixture
def torch(installed):
    import torch

    torch.compiler.reset()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return torch
