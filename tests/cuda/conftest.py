import pytest

from stand_in import StandIn


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("cuda"), with_toolkit=False)


@pytest.fixture(scope="session", params=["own types", "the toolkit's types"])
def typed_cuda(request, cuda, tmp_path_factory):
    """For tests that show how the hooks read arguments and structures."""
    if request.param == "own types":
        return cuda
    return StandIn(tmp_path_factory.mktemp("toolkit"), with_toolkit=True)
