"""Both packages are installed in a folder of the test's, and the demo runs from there."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import Heapledger, newest_glibc_needed, output_of, total
from manual import broken_links, run_demo

CONTENTS = (
    "bin/heapledger", "lib/libheapledger.so", "lib/systemd/system/heapledger.service",
    "share/bash-completion/completions/heapledger", "share/doc/heapledger/copyright",
    "share/doc/heapledger/NOTICES.md", "share/doc/heapledger/licences/libabsl-dev",
    "share/doc/heapledger/README.md", "share/doc/heapledger/docs/options.md")


def make_package(heapledger, generator):
    configuration = heapledger.command.parents[1] / "CPackConfig.cmake"
    if not configuration.exists() or not shutil.which("dpkg"):
        pytest.skip("needs a build folder, and Debian")
    folder = heapledger.folder / "packages"
    output_of(["cpack", "--config", configuration, "-G", generator, "-B", folder], timeout=300)
    [package] = folder.glob("heapledger*")
    return package


def check_installation(prefix, build, folder, further_contents):
    assert [name for name in CONTENTS + further_contents if not (prefix / name).is_file()] == []
    installed = Heapledger(prefix / "bin/heapledger", folder)
    assert re.fullmatch(r"heapledger [\d.]+ \(ledger format \d+\)\n", installed("--version").out)
    assert broken_links(prefix / "share/doc/heapledger") == []
    result = run_demo(installed, build)
    assert result.status == 0 and "hwloc" in result.err.splitlines()[0]
    [process] = installed.processes()
    assert total([scope for scope in process["scopes"] if scope["name"] == "hwloc"]) == [3760, 40]
    assert installed("doctor").status == 0
    maps = installed.run("sh", "-c", "cat /proc/$$/maps /proc/$PPID/maps").out
    mapped = set(map(Path, re.findall(r"(?m) (/.*\.so[.\d]*)$", maps)))
    assert prefix / "lib/libheapledger.so" in mapped
    # The HTTP server is loaded on demand.
    served = output_of(["ldd", prefix / "lib/heapledger/http.so"])
    mapped |= {Path(path).resolve() for path in re.findall(r"=> (/\S+)", served)}
    return {path for path in mapped if prefix not in path.parents}


def brought_in_by(package):
    """The installed packages that it depends on, directly or not."""
    def names_in(field):
        return set(re.findall(r"(?:^|[,|] )([a-z0-9][\w.+-]+)", field))

    fields = "${Package};${Provides};${Depends}, ${Pre-Depends}\n"
    installed = [line.split(";") for line in output_of(["dpkg-query", "-Wf", fields]).splitlines()]
    wanted, known = names_in(output_of(["dpkg-deb", "--field", package, "Depends"])), None
    while wanted != known:
        known = set(wanted)
        for name, provides, depends in installed:
            if known & {name, *names_in(provides)}:
                wanted |= {name, *names_in(depends)}
    return wanted


def test_deb(heapledger, build, tmp_path):
    package = make_package(heapledger, "DEB")
    # With this system's record of packages, dpkg checks the dependencies for real.
    root = tmp_path / "root"
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    (root / "var/lib/dpkg/info").mkdir()
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    dpkg = ["dpkg", f"--root={root}", "--force-not-root,script-chrootless", f"--log={tmp_path}/log"]
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    output_of([*dpkg, "--install", package], env=env)
    outside = check_installation(root / "usr", build, tmp_path, (
        "share/man/man1/heapledger.1.gz", "share/zsh/vendor-completions/_heapledger"))
    changelog = root / "usr/share/doc/heapledger/changelog.gz"
    assert (output_of(["dpkg-parsechangelog", "-l", changelog, "-S", "Version"])
            == output_of(["dpkg-deb", "--field", package, "Version"]))
    owners = output_of(["dpkg-query", "-S", *(f"*-linux-gnu/{path.name}" for path in outside)])
    assert {line.split(":")[0] for line in owners.splitlines()} <= brought_in_by(package)
    output_of([*dpkg, "--purge", "heapledger"], env=env)
    assert not (root / "usr").exists()


def test_tarball(heapledger, build, tmp_path):
    output_of(["tar", "-xf", make_package(heapledger, "TGZ")], tmp_path)
    [unpacked] = tmp_path.glob("heapledger-*-linux-*")
    outside = check_installation(unpacked.rename(tmp_path / "moved"), build, tmp_path, (
        "share/man/man1/heapledger.1", "share/zsh/site-functions/_heapledger",
        "share/doc/heapledger/licences/libdw1", "share/doc/heapledger/licences/SOURCES",
        "share/doc/heapledger/licences/common-licenses/LGPL-3"))
    assert {path.name.split(".")[0] for path in outside
            if not path.name.startswith("ld-linux")} <= {"libc", "libm", "libgcc_s", "libstdc++"}
    binaries = [tmp_path / "moved/bin/heapledger", *(tmp_path / "moved/lib/heapledger").iterdir()]
    assert max(map(newest_glibc_needed, binaries)) <= (2, 34), "docs/install.md promises this"
