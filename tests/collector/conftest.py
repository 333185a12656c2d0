"""Fixtures for the tests of collect, top, snapshot and set."""
import pytest

from collecting import CACHE, SERVER, Collector


@pytest.fixture
def collect(heapledger, start, tmp_path):
    """collect(*options) starts a collector on loopback, by default on a socket of the test's."""
    def start_one(*options, **arguments):
        listen = () if "--listen" in options else ("--listen", f"unix:{tmp_path}/s")
        return Collector(heapledger, start, *listen, *options, **arguments)
    return start_one


@pytest.fixture
def server(build):
    """The program of collecting.Server."""
    build(CACHE, "-shared", "-fPIC", name="libcache.so")
    return build(SERVER, "-w", "-pthread", "-L.", "-lcache", "-Wl,-rpath,$ORIGIN", name="server")
