"""Bad frees and copies are named at the call, and good ones are not."""
import pytest

from harness import findings_of, names
from stand_in import text_of

BLOCKS = r"""
CUdeviceptr device, roomy;
void *host, *pinned, *registered;
STEP(make_device, OK(cuMemAlloc_v2(&device, 1000)))
STEP(make_host, host = malloc(1000))
STEP(make_pinned, OK(cuMemHostAlloc(&pinned, 1000, 0)))
STEP(make_registered, OK(cuMemHostRegister_v2(registered = malloc(4096), 1000, 0)))
STEP(free_first, OK(cuMemFree_v2(device)))
void misuse(size_t n);
int main(int argc, char **argv) {
  use_device(0);
  OK(cuMemAlloc_v2(&roomy, MIB));
  make_device(), make_host(), make_pinned(), make_registered();
  misuse(argc > 1 ? atol(argv[1]) : 0);
}
"""


def record(heapledger, cuda, body, *arguments, **more):
    source = BLOCKS + f"void misuse(size_t n) {{ {body}; }}"
    return findings_of(cuda.record(heapledger, source, *arguments, **more))


@pytest.mark.parametrize("body, kind, allocated, words", [
    ("free_first(); cuMemFree_v2(device)", "double_free", "make_device", "First freed by app"),
    ("free_first(); cuMemFreeAsync(device, 0)", "double_free", "make_device", "was freed again"),
    ("cuDevicePrimaryCtxReset(0); cuMemFree_v2(device)", "double_free", "make_device",
     "First freed by app cuDevicePrimaryCtxReset"),
    ("cuMemFreeHost(pinned); cuMemFreeHost(pinned)", "double_free", "make_pinned", "freed again"),
    ("cuMemFree_v2(device + 16)", "invalid_free", "make_device", "16 bytes inside a block"),
    ("cuMemFree_v2((CUdeviceptr)host)", "invalid_free", "make_host", "1,000 bytes from malloc"),
    ("cuMemFree_v2(0x123400000000)", "invalid_free", None, "which is in no known block"),
    ("cuMemFree_v2((CUdeviceptr)pinned)", "mismatched_free", "make_pinned", "another kind"),
    ("cuMemFreeHost((void *)device)", "mismatched_free", "make_device", "another kind"),
    ("cuMemFreeHost(registered)", "mismatched_free", "make_registered", "another kind")])
def test_bad_frees(heapledger, cuda, body, kind, allocated, words):
    [finding] = record(heapledger, cuda, body, options=["--mode=track"])
    assert finding["kind"] == kind and names(finding["accessed"], "misuse")
    assert names(finding["allocated"], allocated) if allocated else finding["size"] is None
    assert words in text_of(heapledger)


def test_a_block_from_elsewhere_may_lie_where_a_freed_one_did(heapledger, cuda):
    body = "free_first(); assert(stand_in_import() == device); OK(cuMemFree_v2(device))"
    assert record(heapledger, cuda, body) == []


def test_a_double_free_that_the_driver_lets_pass(heapledger, cuda):
    [finding] = record(heapledger, cuda, "free_first(); OK(cuMemFreeAsync(device, 0))",
                       env={"STAND_IN_LENIENT": 1})
    assert finding["kind"] == "double_free"


def box(kind, side, place, call):
    """A copy that ends `n` bytes into the block."""
    other = {"src": "dst", "dst": "src"}[side]
    rows = {"2D": f".{side}Y = 2, .Height = 8",
            "3D": f".{side}Z = 1, .{side}Y = 1, .{side}Height = 4, .Height = 1, .Depth = 2"}
    return (f"CUDA_MEMCPY{kind} copy = {{.{side}MemoryType = CU_MEMORYTYPE_{place.upper()}, "
            f".{side}{place.title()} = {place}, .{side}Pitch = 100, .{side}XInBytes = 10, "
            f".{other}MemoryType = CU_MEMORYTYPE_DEVICE, .{other}Device = roomy, "
            f".{other}Pitch = 100, .WidthInBytes = n - 910, {rows[kind[:2]]}}}; {call}")


COPIES = [  # The side and the block that are too short.
    ("to", "device", "cuMemcpy(device + 8, roomy, n - 8)"),
    ("from", "host", "cuMemcpyAsync(roomy, (CUdeviceptr)host + 8, n - 8, 0)"),
    ("to", "device", "cuMemcpyHtoD_v2(device, registered, n)"),
    ("from", "pinned", "cuMemcpyHtoDAsync_v2(roomy, pinned, n, 0)"),
    ("to", "host", "cuMemcpyDtoH_v2(host, roomy, n)"),
    ("from", "device", "cuMemcpyDtoHAsync_v2(registered, device, n, 0)"),
    ("to", "device", "cuMemcpyDtoD_v2(device, roomy, n)"),
    ("from", "device", "cuMemcpyDtoDAsync_v2(roomy, device, n, 0)"),
    ("to", "device", "cuMemcpyPeer(device, 0, roomy, 0, n)"),
    ("from", "device", "cuMemcpyPeerAsync(roomy, 0, device, 0, n, 0)"),
    ("from", "host", "cuMemcpyHtoA_v2(0, 5, host, n)"),
    ("from", "host", "cuMemcpyHtoAAsync_v2(0, 5, host, n, 0)"),
    ("to", "host", "cuMemcpyAtoH_v2(host, 0, 5, n)"),
    ("to", "pinned", "cuMemcpyAtoHAsync_v2(pinned, 0, 5, n, 0)"),
    ("from", "device", "cuMemcpyDtoA_v2(0, 5, device, n)"),
    ("to", "device", "cuMemcpyAtoD_v2(device, 0, 5, n)"),
    ("to", "host", box("2D", "dst", "host", "cuMemcpy2D_v2(&copy)")),
    ("from", "device", box("2D", "src", "device", "cuMemcpy2DUnaligned_v2(&copy)")),
    ("from", "host", box("2D", "src", "host", "cuMemcpy2DAsync_v2(&copy, 0)")),
    ("to", "device", box("3D", "dst", "device", "cuMemcpy3D_v2(&copy)")),
    ("from", "host", box("3D", "src", "host", "cuMemcpy3DAsync_v2(&copy, 0)")),
    ("to", "host", box("3D_PEER", "dst", "host", "cuMemcpy3DPeer(&copy)")),
    ("from", "device", box("3D_PEER", "src", "device", "cuMemcpy3DPeerAsync(&copy, 0)"))]


def test_each_copy_may_reach_the_last_byte_and_no_further(heapledger, typed_cuda):
    cases = "".join(f"if (n >> 16 == {index}) {{ n &= 0xffff; {call}; }}"
                    for index, (_, _, call) in enumerate(COPIES))
    program = typed_cuda.build(BLOCKS + f"void misuse(size_t n) {{ {cases} cuMemcpy2D_v2(0); }}",
                               heapledger.folder / "main")
    for index, (side, block, call) in enumerate(COPIES):
        gate = heapledger.run(program, index << 16 | 1000, options=["--fail-on=finding"])
        assert gate.status == 0, call
        heapledger.run(program, index << 16 | 1003)
        [finding] = findings_of(heapledger.processes())
        assert [finding[key] for key in ("kind", "size", "offset", "extent", "noticed")] == [
            "overflow", 1000, 1000, 3, f"copy_{side}"], call
        assert names(finding["allocated"], f"make_{block}") and names(finding["accessed"], "misuse")


def test_the_damage_of_a_copy_is_the_same_finding(heapledger, cuda):
    body = "cuMemcpyDtoH_v2(host, roomy, 1004); memset(host, 1, 1004)"
    [finding] = record(heapledger, cuda, body)
    assert finding["count"] == 1
    assert ("Overflow: a copy into a block of 1,000 bytes runs 4 bytes past its end"
            in text_of(heapledger))


def test_device_blocks_are_checked_in_sample_mode(heapledger, cuda):
    [finding] = record(heapledger, cuda, "cuMemcpyDtoD_v2(device, roomy, 1001)",
                       options=["--mode=sample"])
    assert finding["kind"] == "overflow"


def test_a_child_that_starts_cuda_itself_is_checked(heapledger, cuda):
    [finding] = findings_of(cuda.record(heapledger, r"""
int main(void) {
  CUdeviceptr p;
  if (fork() != 0) return wait(0) < 0;
  use_device(0), cuMemAlloc_v2(&p, 9), cuMemFree_v2(p), cuMemFree_v2(p);
}
"""))
    assert finding["kind"] == "double_free"
