"""The emulated board, which scripts/arm64 prepares."""
import os

import pytest

from board import BUILD, SYSROOT, Board
from cases import compilers_in

collect_ignore_glob = [] if "ARM64_KERNEL" in os.environ else ["*"]

OWN_FILES = ("lib/libheapledger.so", "bin/heapledger", "tests/libunwinder_oracle.so")


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    machine = Board(tmp_path_factory.mktemp("board"), os.environ["ARM64_KERNEL"],
                    [BUILD / name for name in OWN_FILES])
    yield machine
    machine.stop()


@pytest.fixture(scope="session")
def cross_compilers(tmp_path_factory):
    """An environment in which cc and c++ build for the board, with signed return addresses."""
    return compilers_in(tmp_path_factory.mktemp("compilers"), "aarch64-linux-gnu-gcc",
                        "aarch64-linux-gnu-g++",
                        f'--sysroot="{SYSROOT}" -mbranch-protection=standard')
