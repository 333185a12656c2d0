import pytest

from attaching import build_busy, build_server, serve, skip_unless_tracing_is_allowed


@pytest.fixture(autouse=True)
def may_trace():
    skip_unless_tracing_is_allowed()


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    return build_busy(tmp_path_factory.mktemp("busy"))


@pytest.fixture
def server(start, tmp_path):
    """One that has been running without heapledger."""
    running = serve(start, build_server(tmp_path))
    running.do("keep", 500)
    return running
