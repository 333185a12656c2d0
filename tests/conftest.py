"""Options and fixtures for every pytest file under tests/."""
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("attaching", "browser", "harness", "cases", "pages")

import attaching  # noqa: E402
import harness  # noqa: E402
import pages  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--heapledger", default=str(harness.ROOT / "build/bin/heapledger"),
                     help="the command under test")
    parser.addoption("--run-option", action="append", default=[], metavar="FLAG",
                     help="a further flag for `heapledger run` in the cases of tests/cases")
    parser.addoption("--repeat", type=int, default=1, metavar="N",
                     help="record each case of tests/cases this many times")
    parser.addoption("--behaviour-only", action="store_true",
                     help="compare only the cases' stdout and exit status with a native run's")
    parser.addoption("--real-software", action="store_true",
                     help="also run Node.js, a JVM, ripgrep, nginx and Redis")
    parser.addoption("--old-glibc", action="store_true",
                     help="also run the cases on glibc 2.17 and 2.28, from conda-forge")
    parser.addoption("--packages", action="store_true",
                     help="also install and try what scripts/package left in build/packages")
    parser.addoption("--cpython", action="store_true",
                     help="also run CPython's own test suite under the preload")
    parser.addoption("--attach-rounds", type=int, default=0, metavar="N",
                     help="attach to each busy program this many times, and not just a few")
    parser.addoption("--valgrind", action="store_true",
                     help="also compare lost bytes with Valgrind's, which takes minutes")


def pytest_configure(config):
    # The user's own settings must not steer the tests.
    for name in [name for name in os.environ if name.startswith("HEAPLEDGER_")]:
        del os.environ[name]
    os.environ.pop("DEBUGINFOD_URLS", None)


def pytest_collection_modifyitems(config, items):
    # Hundreds of skips would hide the few that matter.
    if not config.getoption("old_glibc"):
        items[:] = [item for item in items if not item.get_closest_marker("old_glibc")]


def pytest_runtest_setup(item):
    for tier in ("cpython", "packages", "real_software", "valgrind"):
        if item.get_closest_marker(tier) and not item.config.getoption(tier):
            pytest.skip(f"runs with scripts/test --{tier.replace('_', '-')}")


@pytest.fixture
def heapledger(request, tmp_path):
    """The command, working in the test's own folder."""
    command = Path(request.config.getoption("heapledger")).resolve()
    assert command.exists(), f"{command} is not built; scripts/test builds it"
    return harness.Heapledger(command, tmp_path)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    harness.program_or_skip("chromium")
    opened = pages.Page(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()


@pytest.fixture(params=[(1280, "light"), (400, "dark")], ids=["wide-light", "narrow-dark"])
def page(request, chromium):
    """A browser's window. What a test leaves in it must fit, and must have raised no error."""
    chromium.set_window(*request.param)
    yield chromium
    errors, overflows = chromium.seen("Runtime.exceptionThrown"), chromium.overflows()
    chromium.open("about:blank")
    assert not errors and not overflows


@pytest.fixture
def public_folder():
    """One that another user can work in."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.fixture
def build(tmp_path):
    """build(source, *flags, name="main", compiler="cc") compiles text and returns the file."""
    def compile_text(source, *flags, name="main", compiler="cc"):
        return harness.compile_text(source, tmp_path / name, flags, compiler)
    return compile_text


@pytest.fixture
def start(tmp_path):
    """start(command, **popen_arguments) runs it in a session that ends with the test."""
    children = []

    def start_one(command, **arguments):
        children.append(harness.start(command, **{"cwd": tmp_path} | arguments))
        return children[-1]

    yield start_one
    for child in children:
        harness.kill_group(child)


@pytest.fixture
def attach(heapledger, start):
    """attach(pid, *options) returns once the process is being recorded."""
    attaching.skip_unless_tracing_is_allowed()
    return lambda pid, *options, **more: attaching.Attached(heapledger, start, pid, *options,
                                                            **more)
