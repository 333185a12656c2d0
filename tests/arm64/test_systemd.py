"""The unit and the drop-in under Debian's systemd, with the kernel's own memory limits."""
import os
import re
import shutil

import pytest

from board import BUILD, SystemdBoard
from harness import ROOT, compile_text, sites_in

# Prints its preloads, and keeps as many KiB every 50 ms as it is told.
SERVICE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *volatile kept;
void keep_entry(long bytes) { memset(kept = malloc(bytes), 1, bytes); }
int main(int argc, char **argv) {
  printf("%s\n", getenv("LD_PRELOAD"));
  fflush(stdout);
  for (;; usleep(50000)) keep_entry(atol(argv[1]) << 10);
}
"""
SET_UP = f"""
set -e
await() {{
  tries=0
  until eval "$1"; do
    busybox sleep 0.5; [ $((tries += 1)) -lt 200 ] || {{ busybox cat log; exit 1; }}
  done
}}
for tool in cp ln mkdir rm cat grep ls sleep wget unshare; do
  busybox ln -sf busybox /bin/$tool
done
mkdir -p /usr/bin /usr/lib/sysusers.d /etc/systemd/system/heapledger.service.d
ln -sf {BUILD}/bin/heapledger /usr/bin
ln -sf {BUILD}/lib/libheapledger.so /lib/aarch64-linux-gnu
cp service /usr/bin
cp deploy/heapledger.sysusers /usr/lib/sysusers.d/heapledger.conf
systemd-sysusers
cp deploy/heapledger.service /etc/systemd/system
printf '[Service]\\nStandardError=append:%s/log\\n' $PWD \\
  >/etc/systemd/system/heapledger.service.d/log.conf
record() {{ # NAME KIB LINE...
  unit=/etc/systemd/system/$1.service
  printf '[Service]\\nExecStart=/usr/bin/service %s\\nStandardOutput=append:%s/%s.out\\n' \\
    $2 $PWD $1 >$unit
  shift 2
  printf '%s\\n' "$@" >>$unit
  mkdir -p $unit.d && cp deploy/preload.conf $unit.d
  systemctl daemon-reload
}}
metrics() {{ wget -qO metrics http://127.0.0.1:9771/metrics; grep -q "$1" metrics; }}
save() {{
  systemctl stop heapledger; cp /var/lib/heapledger/*service.*.ledger .; rm /var/lib/heapledger/*
}}
systemctl daemon-reload
systemctl start heapledger
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    board = SystemdBoard(tmp_path_factory.mktemp("systemd"), os.environ["ARM64_KERNEL"],
                         [BUILD / "lib/libheapledger.so", BUILD / "bin/heapledger"])
    yield board
    board.stop()


@pytest.fixture
def session(machine, cross_compilers, tmp_path):
    """session(script) runs it after SET_UP."""
    shutil.copytree(ROOT / "collector/deploy", tmp_path / "deploy")
    compile_text(SERVICE, tmp_path / "service",
                 compiler=shutil.which("cc", path=cross_compilers["PATH"]))

    def run(script):
        result = machine.execute(["sh", "-c", SET_UP + script], tmp_path)
        assert result.status == 0, result.out + result.err
    return run


def test_command_records_units_that_keep_their_own_preloads(session, heapledger, tmp_path):
    session("""
        echo LD_PRELOAD=libjemalloc.so.2 >/etc/own
        record plain 64
        record inline 64 Environment=LD_PRELOAD=libjemalloc.so.2
        record filed 64 EnvironmentFile=/etc/own User=nobody SystemCallFilter=@system-service \\
          ProtectSystem=strict NoNewPrivileges=yes
        systemctl start plain inline filed
        await '[ -s inline.out ]'
        systemctl restart inline
        for name in plain inline filed; do
          await "metrics 'outstanding_bytes.*service=\\"$name\\",scope=\\"app\\"} [1-9]'"
        done
        systemctl stop plain inline filed
        [ ! -e /run/heapledger-preload.plain.service ]
        save""")
    assert [(tmp_path / f"{name}.out").read_text().split() for name in ("plain", "inline", "filed")
            ] == [["libheapledger.so"], ["libheapledger.so", "libjemalloc.so.2"] * 2,
                  ["libheapledger.so", "libjemalloc.so.2"]]
    for name in ("plain", "inline", "filed"):
        processes = heapledger.processes(tmp_path, ["--service", name])
        assert sites_in(processes, "keep_entry") and processes[-1]["end"]["status"] == 15
        assert processes[-1]["coverage"]["allocations"] == "checked"


def test_command_sees_a_kill_coming_and_explains_it(session, heapledger, tmp_path):
    session("""
        record hog 160 MemoryMax=80M
        systemctl start hog
        await 'metrics ^heapledger_memory_left_seconds'
        cp metrics rising
        await 'metrics "^heapledger_memory_kills_total.*hog.* 1"'
        save""")
    rising = dict(re.findall(r'(?m)^heapledger_memory_(\w+){.*"hog"} (\d+)',
                             (tmp_path / "rising").read_text()))
    assert int(rising["limit_bytes"]) == 80 << 20 and 0 < int(rising["left_seconds"]) < 90
    [snapshot] = tmp_path.glob("near-limit.service.*.ledger")
    assert sites_in(heapledger.processes(snapshot), "keep_entry")
    assert re.match(r"The program was (probably )?killed for lack of memory, at a limit of 80.0 "
                    r"MiB; it last held [\d.]+ MiB in app",
                    heapledger.json("report", tmp_path)["verdict"])


def test_command_in_a_sidecar_is_handed_the_cgroup(session, heapledger, tmp_path):
    """That collector sees neither the process nor /sys/fs/cgroup."""
    session("""
        export HEAPLEDGER_COLLECTOR=unix:/tmp/sidecar
        unshare -pfm --mount-proc sh -c 'busybox mount -t tmpfs none /sys/fs/cgroup
          exec heapledger collect --dir /tmp/sidecar.d --http :9772' & await '[ -e /tmp/sidecar ]'
        echo HEAPLEDGER_COLLECTOR=$HEAPLEDGER_COLLECTOR >/etc/sidecar
        record app 16 MemoryMax=300M EnvironmentFile=/etc/sidecar
        systemctl start app
        await 'wget -qO- http://127.0.0.1:9772/metrics | grep -q ^heapledger_memory_limit'
        heapledger snapshot --service app -o app.ledger
        systemctl stop app heapledger""")
    [process] = heapledger.processes(tmp_path / "app.ledger")
    assert process["memory_limit"]["bytes"] == 300 << 20
