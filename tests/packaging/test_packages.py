"""Each way to install, in a folder of the test's. The demo then runs from there."""
import json
import os
import platform
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import (ROOT, RUNTIMES, Heapledger, execute, newest_glibc_needed, output_of,
                     program_or_skip, total)
from manual import DEMO, DEMO_ENV, broken_links, run_demo

CONTENTS = (
    "bin/heapledger", "lib/libheapledger.so", "lib/systemd/system/heapledger.service",
    "share/bash-completion/completions/heapledger", "share/doc/heapledger/copyright",
    "share/heapledger/heapledger_pytest/__init__.py", "share/doc/heapledger/README.md",
    "share/doc/heapledger/docs/options.md")
GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|rt)\.so\.\d+")
PACKAGING = ROOT / "build-payload"


def package(pattern):
    [found] = (ROOT / "build/packages").glob(pattern)
    return found


def lost_in_hwloc(installed):
    [process] = installed.processes()
    return total([scope for scope in process["scopes"] if scope["name"] == "hwloc"])


def check_installation(prefix, build, folder):
    assert [name for name in CONTENTS if not (prefix / name).is_file()] == []
    installed = Heapledger(prefix / "bin/heapledger", folder)
    assert re.fullmatch(r"heapledger [\d.]+ \(ledger format \d+\)\n", installed("--version").out)
    assert broken_links(prefix / "share/doc/heapledger") == []
    result = run_demo(installed, build)
    assert result.status == 0 and "hwloc" in result.err.splitlines()[0]
    # Ten bitmaps, each of two blocks.
    assert lost_in_hwloc(installed) == ([880, 20] if "on purpose" in result.out else [3760, 40])
    return installed


def check_payload(prefix, build, folder):
    """It is the payload itself, and takes nothing but glibc from the system."""
    payload = PACKAGING / "payload"
    for path in [*payload.glob("bin/*"), *payload.glob("lib/**/*.so*"),
                 *payload.glob("share/doc/heapledger/licences/*/*")]:
        assert (prefix / path.relative_to(payload)).read_bytes() == path.read_bytes(), path
    installed = check_installation(prefix, build, folder)
    maps = installed.run("sh", "-c", "cat /proc/$$/maps /proc/$PPID/maps").out
    mapped = set(map(Path, re.findall(r"(?m) (/.*\.so[.\d]*)$", maps)))
    assert prefix / "lib/libheapledger.so" in mapped
    assert [path for path in mapped
            if prefix not in path.parents and not GLIBC.fullmatch(path.name)] == []


def new_venv(folder, *options):
    output_of([PACKAGING / "tools/bin/python", "-m", "venv", *options, folder / "venv"])
    return folder / "venv"


def check_python_program(venv, folder):
    (folder / "x.py").write_text("import ctypes, sys\nfor _ in range(100):\n"
                                 "    ctypes.CDLL(None).malloc(100_003)\nprint(sys.prefix)\n")
    output = output_of(["heapledger", "run", "-o", "test.ledger", "--", "python", "x.py"], folder,
                       env={"PATH": f"{venv}/bin:/usr/bin:/bin"})
    assert output == f"{venv}\n"
    plugin = ("from importlib.metadata import entry_points\n"
              "entry_points(group='pytest11')['heapledger_pytest'].load().mark('loaded')")
    installed = Heapledger(venv / "bin/heapledger", folder)
    [process] = installed.processes()
    installed.run(venv / "bin/python", "-B", "-c", plugin)
    assert installed.processes()[0]["marks"][0]["name"] == "loaded"
    amounts = [total([site]) for site in process["sites"]]
    assert sum(blocks for size, blocks in amounts if size == blocks * 100_003) == 100


@pytest.fixture
def unpacked(tmp_path):
    with tarfile.open(package("*.tar.gz")) as archive:
        [top] = {name.split("/")[0] for name in archive.getnames()}
    output_of(["tar", "-xf", package("*.tar.gz")], tmp_path)
    return (tmp_path / top).rename(tmp_path / "moved")


def test_cmake_install(heapledger, build, tmp_path):
    folder = heapledger.command.parents[1]
    if not os.access(folder / "cmake_install.cmake", os.W_OK):
        pytest.skip("needs a build folder of the user's own")
    # Naming the component spares the manifest of the user's real install.
    output_of(["cmake", "--install", folder, "--prefix", tmp_path / "prefix",
               "--component", "Unspecified"])
    assert check_installation(tmp_path / "prefix", build, tmp_path)("doctor").status == 0


@pytest.mark.packages
def test_tarball(unpacked, build, tmp_path):
    check_payload(unpacked, build, tmp_path)
    assert (unpacked / "share/man/man1/heapledger.1").is_file()
    assert "blocks from mimalloc" in output_of([unpacked / "bin/heapledger", "doctor"])


@pytest.mark.packages
def test_the_payloads_ncurses_knows_the_systems_terminals(unpacked, build):
    [library] = unpacked.glob("lib/heapledger/libtinfo*")
    source = 'int setupterm(char *, int, int *);\nint main() { return setupterm("xterm", 1, 0); }'
    output_of([build(source, library, f"-Wl,-rpath,{library.parent}")],
              env={"TERMINFO": None, "TERMINFO_DIRS": None})


@pytest.mark.packages
def test_the_payload_is_free_of_its_build(unpacked):
    binaries = [unpacked / "bin/heapledger", *unpacked.glob("lib/**/*.so*")]
    assert max(map(newest_glibc_needed, binaries)) <= (2, 28)
    assert newest_glibc_needed(unpacked / "lib/libheapledger.so") <= (2, 27)
    for binary in binaries:
        paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", output_of(["readelf", "-d", binary]))
        assert set(paths) <= {"$ORIGIN", "$ORIGIN/../lib/heapledger"}, binary
    for library in unpacked.glob("lib/heapledger/*"):
        assert bytes(PACKAGING) not in library.read_bytes(), library


@pytest.mark.packages
def test_every_bundled_library_has_its_licence(unpacked):
    licences = unpacked / "share/doc/heapledger/licences"
    records = [json.loads(path.read_text()) for path in PACKAGING.glob("conda/conda-meta/*.json")]
    owners = {name: record["name"] for record in records for name in record["files"]}
    bundled = {owners[f"lib/{path.name}"] for path in unpacked.glob("lib/heapledger/*")}
    assert {"elfutils", "libunwind", "mimalloc"} <= bundled
    for name in bundled | {"cli11", "d3", "libboost-headers", "nlohmann_json"}:
        assert any(path.stat().st_size > 200 for path in (licences / name).iterdir()), name
        assert f"conda-forge {name} " in (licences / "SOURCES").read_text()


@pytest.mark.packages
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the compiler is for x86-64")
def test_the_tarball_on_glibc_2_28(unpacked, tmp_path):
    """In a root that has only that glibc, the tarball, and the demo with its libraries."""
    old = RUNTIMES / "glibc-2.28"
    root = tmp_path / "root"
    shutil.copytree(old / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True,
                    ignore=shutil.ignore_patterns("*.a", "gconv", "locale"))
    for folder in ("dev", "opt", "proc", "sys", "tmp"):
        (root / folder).mkdir()
    unpacked.rename(root / "heapledger")
    output_of([old / "bin/x86_64-conda-linux-gnu-g++", "-O1", "-g", DEMO, f"-I{old}/include",
               f"-L{old}/lib", "-lhwloc", "-ltbb", "-pthread", "-Wl,-rpath,/opt",
               "-o", root / "demo"])
    enter = ["unshare", "--map-root-user", "--mount", "sh", "-ec",
             f'mount --bind "{old}/lib" opt; for f in dev proc sys; do mount --rbind /$f $f; done; '
             'PATH=$PATH:/usr/sbin exec chroot . "$@"', "-"]
    if execute([*enter[:3], "true"]).status != 0:
        pytest.skip("needs the right to make a user namespace")
    env = DEMO_ENV | {"TMPDIR": None}
    said = output_of([*enter, "/heapledger/bin/heapledger", "doctor"], root, env=env)
    assert "glibc 2.28" in said and "its leak was found" in said
    result = execute([*enter, "/heapledger/bin/heapledger", "run", "-o", "test.ledger", "/demo"],
                     root, env=env)
    assert result.status == 0 and "hwloc_leak.cpp:20" in result.err, result.err
    assert lost_in_hwloc(Heapledger(root / "heapledger/bin/heapledger", root)) == [3760, 40]


@pytest.mark.packages
def test_deb(build, tmp_path):
    program_or_skip("dpkg")
    deb = package("*.deb")
    depends, maintainer = (output_of(["dpkg-deb", "--field", deb, field]).strip()
                           for field in ("Depends", "Maintainer"))
    assert int(re.fullmatch(r"libc6 \(>= 2\.(\d+)\)", depends)[1]) <= 28
    assert re.fullmatch(r".+ <.+@.+\..+>", maintainer)
    # With this system's record of packages, dpkg checks the dependencies for real.
    root = tmp_path / "root"
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    (root / "var/lib/dpkg/info").mkdir()
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    dpkg = ["dpkg", f"--root={root}", "--force-not-root,script-chrootless", f"--log={tmp_path}/log"]
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    output_of([*dpkg, "--install", deb], env=env)
    check_payload(root / "usr", build, tmp_path)
    for name in ("man/man1/heapledger.1.gz", "zsh/vendor-completions/_heapledger"):
        assert (root / "usr/share" / name).is_file()
    assert maintainer in output_of(["zcat", root / "usr/share/doc/heapledger/changelog.gz"])
    output_of([*dpkg, "--purge", "heapledger"], env=env)
    assert not (root / "usr").exists()


@pytest.mark.packages
def test_wheel(build, tmp_path):
    venv = new_venv(tmp_path)
    output_of([venv / "bin/pip", "install", "--no-index", package("*-py3-none-manylinux_*.whl")])
    check_payload(venv, build, tmp_path)
    check_python_program(venv, tmp_path)
    output_of([venv / "bin/pip", "uninstall", "--yes", "heapledger"])
    assert [path for path in venv.rglob("*heapledger*") if path.is_file()] == []


@pytest.mark.packages
def test_conda_package(build, tmp_path):
    tool = output_of(["bash", "-c", "source scripts/sources/conda.sh; conda_tool"], ROOT).strip()
    # A cache of its own, or an earlier package of this name would stand in for it.
    output_of([tool, "create", "--yes", "--offline", "--prefix", tmp_path / "env",
               package("*.conda")], env={"CONDA_PKGS_DIRS": tmp_path / "cache"})
    check_payload(tmp_path / "env", build, tmp_path)


@pytest.mark.packages
def test_pip_builds_the_last_commit(build, tmp_path):
    venv = new_venv(tmp_path, "--system-site-packages")
    output_of([venv / "bin/pip", "install", "--no-index", "--no-build-isolation",
               f"git+file://{ROOT}"], timeout=3600)
    check_installation(venv, build, tmp_path)
    check_python_program(venv, tmp_path)
