"""Ledger files: what they outlive, how large they are, and how bad ones are met."""
import json
import os
import struct
import subprocess
import sys

import pytest

from collecting import Collector, chunk
from harness import ROOT, execute, finish, sites_in, total, wait_until
from programs import LEAKER, LOST

STORED = ROOT / "tests/ledgers"
LIBRARY = "#include <stdlib.h>\nvoid *%s(void) { return malloc(77); }"


def test_names_outlive_the_binaries(heapledger, build, tmp_path):
    library = build(LIBRARY % "make_model", "-shared", "-fPIC", name="libmodel.so")
    program = build("void *make_model(void); int main(void) { return !make_model(); }", library)
    heapledger.run(program)
    build(LIBRARY % "something_else", "-shared", "-fPIC", name="libmodel.so")
    program.unlink()
    [site] = sites_in(heapledger.processes(), "make_model")
    assert [(frame["function"], frame["line"]) for frame in site["frames"][:2]] == [
        ("make_model", 2), ("main", 1)]


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_program_that_is_deleted_during_the_run_keeps_its_names(heapledger, build, start, flags):
    program = build(LEAKER, *flags)
    child = start(heapledger.run_line(program, "wait"), stdin=subprocess.PIPE)
    child.stdout.readline()
    wait_until(lambda: "lose_block" in heapledger("report", "--all-sites", heapledger.ledger).out)
    program.unlink()
    finish(child, "\n")
    assert total(sites_in(heapledger.processes(), "lose_block")) == LOST


def test_size_does_not_follow_the_number_of_allocations(heapledger, build):
    program = build(LEAKER)
    sizes = []
    for count in (1000, 5_000_000):
        heapledger.run(program, "churn", count)
        [process] = heapledger.processes()
        assert process["totals"]["allocated"]["blocks"] > count
        sizes.append(heapledger.ledger.stat().st_size)
    assert sizes[1] < sizes[0] + 2048


def test_killing_run_leaves_a_ledger_and_spares_the_program(heapledger, build, start, tmp_path):
    child = start(heapledger.run_line(build(LEAKER), "wait"), stdin=subprocess.PIPE,
                  env={"TMPDIR": tmp_path})
    child.stdout.readline()
    wait_until(lambda: "lose_block" in heapledger("report", "--all-sites", heapledger.ledger).out)
    child.kill()
    assert finish(child, "\n").out == "done\n"
    assert total(sites_in(heapledger.processes(), "lose_block")) == LOST


def test_a_device_or_pipe_is_written_not_replaced(heapledger, build, start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = start(["sh", "-c", "cat pipe > copy.ledger"])
    assert heapledger.run(build(LEAKER), ledger="pipe").status == 0
    finish(reader)
    assert (tmp_path / "pipe").is_fifo()
    assert total(sites_in(heapledger.processes("copy.ledger"), "lose_block")) == LOST


def test_only_regular_files_in_a_folder_are_read(heapledger, build, tmp_path):
    (tmp_path / "saved/folder.ledger").mkdir(parents=True)
    os.mkfifo(tmp_path / "saved/pipe.ledger")
    result = heapledger("report", "saved", timeout=30)
    assert result.status == 2 and "holds no regular file" in result.err
    heapledger.run(build(LEAKER), ledger="saved/a.ledger")
    report = heapledger.json("report", "saved")
    assert total(sites_in(report["processes"], "lose_block")) == LOST
    assert sorted(note.split(":")[0] for note in report["notes"]) == [
        "saved/folder.ledger was skipped", "saved/pipe.ledger was skipped"]


def test_a_process_in_two_ledgers_counts_once_as_it_was_last(heapledger, build, start, tmp_path):
    child = start(heapledger.run_line(build(LEAKER), "wait"), stdin=subprocess.PIPE)
    child.stdout.readline()
    wait_until(lambda: "lose_block" in heapledger("report", "--all-sites", heapledger.ledger).out)
    (tmp_path / "early").write_bytes(heapledger.ledger.read_bytes())
    finish(child, "\n")
    for ledgers in (["early", heapledger.ledger], [heapledger.ledger, "early"]):
        report = heapledger.json("report", *ledgers)
        assert total(sites_in(report["processes"], "lose_block"), "definitely_lost") == LOST
        assert len(report["processes"]) == 1
        assert any("1 process more than once" in note for note in report["notes"])


def test_a_ledger_that_cannot_be_saved_still_gives_the_report(heapledger, build, tmp_path):
    build(LEAKER)
    (tmp_path / "out").mkdir()
    result = heapledger.run("sh", "-c", "rm -r out; ./main", ledger="out/x.ledger", quiet=False)
    assert result.status == 125 and "lose_block" in result.err and "out/x.ledger" in result.err


def test_cut_damaged_and_newer_ledgers_are_named_as_such(heapledger, build):
    heapledger.run(build(LEAKER))
    whole = heapledger.ledger.read_bytes()
    for content, status, words in [
            (whole[:-5], 0, "cut short"),
            (whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], 2, "damaged"),
            (whole[:8] + b"\x63" + whole[9:], 2, "newer heapledger")]:
        heapledger.ledger.write_bytes(content)
        result = heapledger("report", heapledger.ledger)
        assert result.status == status and words in result.out + result.err


def test_a_bare_preload_writes_a_file_for_each_process(heapledger, build, tmp_path):
    program = build(LEAKER)
    env = {"LD_PRELOAD": heapledger.library, "HEAPLEDGER_OUTPUT": "app.%p.ledger"}
    assert execute([program, "exec", program], tmp_path, env).out == "done\n"
    [ledger] = tmp_path.glob("app.*.ledger")
    processes = heapledger.processes(ledger)
    assert [process["end"]["how"] for process in processes] == ["exec", "exit"]
    assert total(sites_in(processes, "lose_block")) == [2002, 2]


def as_far_as(released, value):
    """The value without the keys that were added since the release."""
    if isinstance(released, dict) and isinstance(value, dict):
        return {key: as_far_as(released[key], value[key]) for key in value if key in released}
    if isinstance(released, list) and isinstance(value, list) and len(released) == len(value):
        return [as_far_as(*pair) for pair in zip(released, value)]
    return value


def test_a_released_ledger_gives_the_released_figures(heapledger):
    released = json.loads((STORED / "version-1.json").read_text())["processes"]
    assert as_far_as(released, heapledger.processes(STORED / "version-1.ledger")) == released


@pytest.mark.parametrize("way", ["file", "socket"])
def test_a_stream_of_the_released_library_is_read(heapledger, start, tmp_path, way):
    ledger = STORED / "version-1.stream"
    if way == "socket":
        stream = ledger.read_bytes()
        collector = Collector(heapledger, start, "--listen", f"unix:{tmp_path}/s")
        with collector.connect() as client:
            hello_without_token = chunk(bytes([1, 1, 0]))
            client.sendall(stream[:24] + hello_without_token + stream[24:])
        [ledger] = collector.stop()
    report = heapledger.json("report", ledger)
    [process] = report["processes"]
    assert process["end"] == {"how": "exit", "status": 3}
    assert total(process["sites"], "definitely_lost") == [48, 1]
    assert [finding["kind"] for finding in process["findings"]] == ["overflow"]
    assert "Incomplete" not in heapledger("report", ledger).out


def test_a_bare_preload_leaves_an_earlier_image_of_version_1_alone(heapledger, build, tmp_path):
    # The first image stands in for the released library: it signs the file as that does.
    first_image = f"""
import os, struct
ticks = int(open("/proc/self/stat").read().rsplit(")")[-1].split()[19])
open("app.ledger", "wb").write(b"HEAPLDGR" + struct.pack("<IIQ", 1, os.getpid(), ticks))
os.execve("{build(LEAKER)}", ["main"],
          dict(LD_PRELOAD="{heapledger.library}", HEAPLEDGER_OUTPUT="app.ledger"))"""
    assert execute([sys.executable, "-c", first_image], tmp_path).status == 0
    assert struct.unpack("<8sIIQ", (tmp_path / "app.ledger").read_bytes())[1] == 1
    assert total(sites_in(heapledger.processes("app.v2.ledger"), "lose_block")) == LOST


@pytest.mark.parametrize("version", [1, 2])
def test_a_ledger_of_every_format_version_reads(heapledger, version):
    processes = heapledger.processes(STORED / f"version-{version}.ledger")
    assert [process["end"] for process in processes] == [
        {"how": "exit", "status": 3}, {"how": "exit", "status": 0}]
    assert total(sites_in(processes[:1], "lose_list"), "definitely_lost") == [48, 1]
    assert total(sites_in(processes[:1], "lose_list"), "indirectly_lost") == [96, 2]
    assert total(sites_in(processes[1:], "keep_table"), "still_reachable") == [4000, 1]
    [finding] = processes[0]["findings"]
    assert (finding["kind"], finding["size"], finding["offset"]) == ("overflow", 5, 5)
    assert finding["allocated"][0]["function"] == "copy_name"


def test_a_stored_ledger_keeps_its_pools_marks_holders_and_pages(heapledger):
    [process] = processes = heapledger.processes(STORED / "version-2-heaps.ledger")
    [tile] = sites_in(processes, "keep_tile", "tiles")
    assert (total([tile], "still_reachable"), tile["held_by"][0]["name"]) == ([100, 1], "kept_tile")
    assert [mark["name"] for mark in process["marks"]] == ["ready"]
    [chunk] = sites_in(processes, "reserve", "mmap")
    assert (chunk["resident_bytes"], chunk["trend"]) == (100 << 16, "growing")
    assert process["memory"]["parts"]["mmap"] == 100 << 16


def test_a_stored_ledger_keeps_its_python_frames_and_variables(heapledger):
    processes = heapledger.processes(STORED / "version-2-python.ledger")
    [site] = [site for site in sites_in(processes, "make_row", "pymalloc")
              if site["outstanding"]["blocks"] == 100]
    assert [(frame["language"], frame["function"], frame["line"])
            for frame in site["frames"][:2]] == [("python", "make_row", 6),
                                                 ("python", "<module>", 11)]
    assert (total([site], "still_reachable"), site["held_by"][0]["name"]) == ([20_000, 100], "rows")


def test_a_stored_ledger_keeps_its_devices_and_failed_requests(heapledger):
    report = heapledger.json("report", STORED / "version-2-cuda.ledger")
    [process], [failure] = report["processes"], report["out_of_memory"]
    assert [(heap["name"], heap["device"], heap["outstanding"]["bytes"])
            for heap in process["heaps"][2:]] == [("cuda", 0, 1 << 20), ("cuda-rest", 0, 300 << 20)]
    assert (failure["bytes"], failure["held"][1]["scopes"][0]["name"]) == (1 << 40, "app")
    assert [finding["noticed"] for finding in process["findings"]] == ["copy_to"]
