"""A collector under test, a server for it to watch, and a client that makes up its stream."""
import re
import socket
import struct
import subprocess
import urllib.error
import urllib.request

from harness import finish, output_of, wait_until

# Does what each line of stdin says, and then answers "ok". libcache is a library that leaks.
SERVER = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *cache_insert(long size);
void *volatile kept[100000], *volatile sink;
long kept_count;
void keep_entry(void) { kept[kept_count++] = cache_insert(1000); }
void keep_buffer(long size) { kept[kept_count++] = malloc(size); }
void lose_block(void) { sink = malloc(1001); sink = NULL; }
void overflow_name(void) { char *name = sink = malloc(24); name[24] = 1; free(name); }
void branch(long bits, int depth) {
  if (depth == 0) free(sink = malloc(40));
  else if (bits & 1) branch(bits / 2, depth - 1);
  else branch(bits / 2, depth - 1);
}
void *grow(void *unused) { for (;; usleep(2000)) keep_entry(); }
void *churn(void *unused) { for (;; usleep(500)) free(sink = malloc(4000)); }
int main(void) {
  char verb[16];
  pthread_t thread;
  for (long count; scanf("%15s %ld", verb, &count) == 2; puts("ok"), fflush(stdout)) {
    if (!strcmp(verb, "buffer")) keep_buffer(count);
    else for (long i = 0; i < count; i++) {
      if (!strcmp(verb, "keep")) keep_entry();
      if (!strcmp(verb, "lose")) lose_block();
      if (!strcmp(verb, "overflow")) overflow_name();
      if (!strcmp(verb, "branch")) branch(i, 16);
      if (!strcmp(verb, "grow")) pthread_create(&thread, NULL, grow, NULL);
      if (!strcmp(verb, "churn")) pthread_create(&thread, NULL, churn, NULL);
    }
  }
}
"""
CACHE = "#include <stdlib.h>\nvoid *cache_insert(long size) { return malloc(size); }"


class Server:
    def __init__(self, child):
        self.child = child
        self.pid = child.pid
        self.do("nothing")

    def do(self, verb, count=1):
        self.child.stdin.write(f"{verb} {count}\n")
        self.child.stdin.flush()
        assert self.child.stdout.readline() == "ok\n"

    def stop(self):
        assert finish(self.child, "").status == 0


class Collector:
    def __init__(self, heapledger, start, *options, env=None, prefix=(), folder="new/ledgers"):
        self.heapledger = heapledger
        self.start = start
        self.folder = heapledger.folder / folder
        self.log = heapledger.folder / f"collector-{len(list(heapledger.folder.glob('*.log')))}.log"
        with self.log.open("w") as log:
            self.child = start([*prefix, heapledger.command, "collect", "--dir", self.folder,
                                *options], env=env, stderr=log)
        self.address = self.logs("listening on (.*)")[1]
        self.env = {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_COLLECTOR": self.address}
        self.prefix = ["env", *(f"{name}={value}" for name, value in self.env.items())]

    def logs(self, pattern):
        def look():
            has_ended = self.child.poll() is not None
            found = re.search(pattern, self.log.read_text())
            assert found or not has_ended, self.log.read_text()
            return found
        return wait_until(look)

    def watch(self, *command, **env):
        return Server(self.start(command, env=self.env | env, stdin=subprocess.PIPE))

    def ask(self, verb, *words, **arguments):
        return self.heapledger(verb, "--collector", self.address, *words, **arguments)

    def snapshot(self, pid, *words, ledger="snapshot.ledger"):
        """The process of the JSON report."""
        result = self.ask("snapshot", "--pid", pid, "-o", ledger, *words)
        assert result.status == 0, result.err
        [process] = self.heapledger.processes(ledger, ["--all-sites"])
        return process

    @property
    def url(self):
        return self.logs("serving (http.*)")[1]

    def metrics(self, by_service=False):
        """Usually without the service, whose derived name depends on where the tests run."""
        status, body = fetch(self.url + "/metrics")
        assert status == 200
        pairs = [line.rsplit(" ", 1) for line in body.decode().splitlines() if line[0] != "#"]
        unwanted = "$^" if by_service else r',service="(\\.|[^"])*"'
        return {re.sub(unwanted, "", series.removeprefix("heapledger_")): int(value)
                for series, value in pairs}

    def ledgers(self):
        return sorted(self.folder.glob("*.ledger"))

    def stop(self):
        self.child.terminate()
        assert finish(self.child).status == 0, self.log.read_text()
        return sorted(self.folder.iterdir())

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(30)
        client.connect(self.address.removeprefix("unix:"))
        return client


def fetch(url, method="GET", **headers):
    """The status and the body."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, None, headers, method=method)
    try:
        with direct.open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def build_id_of(path):
    return re.search(r"Build ID: (\w+)", output_of(["readelf", "-n", path]))[1]


def encoded(value):
    """A number, a string or a tuple of fields, as docs/ledger-format.md says."""
    if isinstance(value, tuple):
        return encoded(b"".join(encoded(number << 3 | (0 if isinstance(field, int) else 2))
                                + encoded(field) for number, field in enumerate(value, 1)))
    if isinstance(value, bytes):
        return encoded(len(value)) + value
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encoded(value >> 7)


def record(type_number, *fields):
    """With one item."""
    return encoded(type_number) + encoded(encoded(fields))


def chunk(payload, stream=77, length=None):
    rest = struct.pack("<IQII", length or len(payload), stream, length or len(payload), 0) + payload
    checksum = 0xffffffff
    for byte in rest:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ (0x82f63b78 if checksum & 1 else 0)
    return struct.pack("<I", checksum ^ 0xffffffff) + rest


GREETING = b"HEAPLDGR" + struct.pack("<IIQ", 2, 0, 0) + chunk(record(1, b""))


def made_up_process(command=b"app", module=b"/app", build_id=b"id", offset=0x100, frames=128,
                    origin=()):
    """The records of process 4242, which holds 50 bytes at one site."""
    return (record(2, 4242, 1, 0, 0, 0, frames, 0, b"glibc", command + b"\0", 0, 0, origin)
            + record(20, 1, b"malloc", 0, 0, 0, 1) + record(20, 2, b"mmap")
            + record(3, module, b"", build_id, 1, 0, 0) + record(4, 1, offset) + record(5, 0, 1)
            + record(6, 1, 1, 0, 1) + record(7, 1, (50, 1), (50, 1)) + record(8, 1000))
