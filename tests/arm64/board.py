"""An emulated 64-bit ARM machine with a real kernel, on which tests run shell scripts.

Its files are copies from the sysroot, in memory. A folder travels there and back as a tar archive
on a disk, under its own path; the console only says when each side may read it.
"""
import os
import re
import select
import shlex
import stat
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from harness import ROOT, Result, kill_group, output_of

BUILD = ROOT / "build-arm64"
SYSROOT = BUILD / "sysroot"
LIBRARY_FOLDERS = ("lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu",
                   "usr/lib/aarch64-linux-gnu/systemd")
# What the cases run, load or link. Those that the sysroot lacks are left out.
PROGRAMS = ("bin/dash", "bin/true", "bin/echo")
LIBRARIES = ("libm.so.6", "libstdc++.so.6", "libmimalloc.so.2", "libunwind-aarch64.so.8",
             "libjemalloc.so.2", "libtcmalloc_minimal.so.4")
DRIVERS = ("virtio_ring", "virtio", "virtio_mmio", "virtio_blk")
# More than the host has would spin waiting for one another.
PROCESSORS = min(2, len(os.sched_getaffinity(0)))
DISK_BYTES = 1 << 30
TIME_LIMIT_S = int(os.environ.get("ARM64_TIME_LIMIT_S", 600))

INIT = f"""#!/bin/busybox sh
b=/bin/busybox
$b mount -t devtmpfs dev /dev
exec </dev/console >/dev/console 2>&1
$b mount -t proc proc /proc
$b stty -echo
for driver in {" ".join(DRIVERS)}; do [ ! -e /$driver.ko ] || $b insmod /$driver.ko; done
"""
SERVE = """b=/bin/busybox
while echo READY && read -r records folder; do
  $b mkdir -p "$folder" && cd "$folder"
  $b dd if=/dev/vda bs=10240 count=$records status=none | $b tar x
  PATH=/usr/bin:/bin $b setsid /bin/sh -c '/bin/sh .script' </dev/null >.out 2>.err
  echo $? >.status
  $b tar cf /dev/vda . && cd / && $b rm -rf "$folder"
done
"""


def find_library(name):
    paths = (SYSROOT / folder / name for folder in LIBRARY_FOLDERS)
    return next((path for path in paths if path.exists()), None)


def with_dependencies(paths):
    found, left = set(), [path for path in paths if path and path.exists()]
    while left:
        path = left.pop()
        if path not in found and path.read_bytes()[:4] == b"\x7fELF":
            names = re.findall(r"NEEDED.*\[(.*)\]", output_of(["readelf", "-d", path]))
            left += [find_library(name) for name in names]
        found.add(path)
    return found


def write_initramfs(path, files):
    """`files` maps paths to contents; a str is a link's target, and None a folder."""
    folders = {str(parent) for name in files for parent in Path(name).parents} - {"/"}
    entries = sorted((dict.fromkeys(folders) | files).items()) + [("TRAILER!!!", b"")]
    with open(path, "wb") as archive:
        for number, (name, content) in enumerate(entries):
            kind = {bytes: stat.S_IFREG, str: stat.S_IFLNK}.get(type(content), stat.S_IFDIR)
            body = content.encode() if kind == stat.S_IFLNK else content or b""
            label = name.lstrip("/").encode() + b"\0"
            mode = kind | (0o1777 if name == "/tmp" else 0o755)
            fields = (number, mode, 0, 0, 1, 0, len(body), 0, 0, 0, 0, len(label), 0)
            for part in (b"070701" + b"%08x" * len(fields) % fields + label, body):
                archive.write(part + bytes(-len(part) % 4))


class Board:
    files = {"/init": (INIT + SERVE).encode()}
    programs = PROGRAMS

    def __init__(self, folder, kernel, own_files):
        """`own_files` are put on the board under their paths here, with the libraries they need."""
        self.kernel = BUILD / "kernels" / kernel
        self.disk, self.initramfs = folder / "disk", folder / "initramfs"
        self.machine = None
        files = {"/dev": None, "/proc": None, "/tmp": None,
                 "/bin/sh": "dash", "/etc/passwd": b"root:x:0:0::/:/bin/sh\n",
                 "/lib/ld-linux-aarch64.so.1": "aarch64-linux-gnu/ld-linux-aarch64.so.1"}
        files |= self.files
        files |= {f"/{path.name}": path.read_bytes() for path in self.kernel.glob("*.ko")}
        wanted = [SYSROOT / name for name in ("bin/busybox", *self.programs)]
        for path in with_dependencies([*wanted, *map(find_library, LIBRARIES), *own_files]):
            files[str(path).removeprefix(str(SYSROOT))] = path.read_bytes()
        write_initramfs(self.initramfs, files)
        with open(self.disk, "wb") as disk:
            disk.truncate(DISK_BYTES)

    def boot(self):
        # The quick algorithm for pointer authentication; vector extensions only slow qemu down.
        vectors = "sve512=on" if "ARM64_SVE" in os.environ else "sve=off"
        self.machine = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL",
             "qemu-system-aarch64", "-M", "virt", "-cpu", f"max,pauth-impdef=on,{vectors},sme=off",
             "-smp", str(PROCESSORS), "-m", "4G", "-nodefaults", "-display", "none",
             "-serial", "stdio",
             "-no-reboot", "-kernel", self.kernel / "Image", "-initrd", self.initramfs,
             "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests",
             "-drive", f"file={self.disk},format=raw,if=none,id=disk,cache=unsafe",
             "-device", "virtio-blk-device,drive=disk"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0,
            start_new_session=True)
        self.wait_until_ready()

    def stop(self):
        if self.machine:
            kill_group(self.machine)
        self.machine = None

    def wait_until_ready(self):
        deadline, said = time.monotonic() + TIME_LIMIT_S, b""
        while b"READY" not in said:
            left = max(0, deadline - time.monotonic())
            has_spoken = select.select([self.machine.stdout], [], [], left)[0]
            more = os.read(self.machine.stdout.fileno(), 4096) if has_spoken else b""
            if not more:
                self.stop()
                pytest.fail(f"the board hangs or has stopped:\n{said.decode(errors='replace')}")
            said += more
        return said.decode(errors="replace")

    def execute(self, command, folder, env=None):
        """Runs a command in a copy of `folder`, and brings back the regular files that it made."""
        if not self.machine:
            self.boot()
        exports = [f"export {name}={shlex.quote(str(value))}\n" for name, value in
                   (env or {}).items()]
        (folder / ".script").write_text("".join(exports) + "exec " + shlex.join(map(str, command)))
        with open(self.disk, "r+b") as disk:
            with tarfile.open(fileobj=disk, mode="w") as archive:
                archive.add(folder, ".")
            # Busybox's tar would read on to the end of the disk.
            records = disk.tell() // tarfile.RECORDSIZE
        self.machine.stdin.write(f"{records} {folder}\n".encode())
        console = self.wait_until_ready()
        with tarfile.open(self.disk, "r:") as archive:
            archive.extractall(folder, [member for member in archive if member.isfile()])
        assert (folder / ".status").exists(), console
        out, err, status = ((folder / name).read_text(errors="backslashreplace")
                            for name in (".out", ".err", ".status"))
        return Result(int(status), out, err)


class SystemdBoard(Board):
    """Its first process is systemd, with no units but those that the scripts add."""

    # A service cannot have its own mounts on the initial file system.
    files = {"/init": (INIT + """$b mkdir /next && $b mount -t tmpfs -o mode=755 none /next
$b cp -a $($b ls -d /* | $b grep -vE '^/(next|proc|dev)$') /next
$b mkdir /next/proc /next/dev /next/sys /next/run /next/var
exec $b switch_root /next /lib/systemd/systemd --unit=board.service --log-target=console
""").encode(),
             "/serve": SERVE.encode(), "/etc/machine-id": b"1" * 32 + b"\n",
             "/etc/os-release": b"ID=debian\n", "/etc/group": b"root:x:0:\nnogroup:x:65534:\n",
             "/etc/passwd": b"root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
             "/lib/systemd/system/sysinit.target": b"[Unit]\nDefaultDependencies=no\n",
             "/lib/systemd/system/board.service":
             b"[Service]\nExecStart=/bin/sh /serve\nStandardInput=tty\nStandardOutput=tty\n"
             b"ExecStartPre=/bin/busybox stty -echo\n"}
    programs = (*PROGRAMS, "lib/systemd/systemd", "bin/systemctl", "bin/systemd-sysusers")
