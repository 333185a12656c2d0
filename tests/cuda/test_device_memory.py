"""Every kind of CUDA memory is counted for as long as it lives, on the stand-in driver."""
import pytest

from collecting import Collector
from harness import execute, findings_of, names, sites_in, wait_until
from stand_in import MIB, heap_of, held, text_of

EVERY_KIND = r"""
CUstream on_second;
CUmemoryPool pool(int type, int place, int id) {
  CUmemoryPool made;
  OK(cuMemPoolCreate(&made, &(CUmemPoolProps){.allocType = type, .location = {place, id}}));
  return made;
}
STEP(plain, OK(cuMemAlloc_v2(&p, 1001)))
STEP(pitched, size_t pitch; OK(cuMemAllocPitch_v2(&p, &pitch, 1000, 10, 4)))
STEP(managed, OK(cuMemAllocManaged(&p, 1002, 1)))
STEP(pinned, OK(cuMemHostAlloc(&h, MIB, 0)); OK(cuMemAllocHost_v2(&h, MIB)))
STEP(registered, OK(cuMemHostRegister_v2(malloc(9000), 8192, 0)))
STEP(ordered, OK(cuMemAllocAsync(&p, 1003, 0)); OK(cuMemAllocAsync_ptsz(&p, 1003, 0)))
STEP(by_stream, OK(cuMemAllocAsync(&p, 1004, on_second)))
STEP(by_own_pool, OK(cuMemAllocFromPoolAsync(&p, 1005, pool(1, CU_MEM_LOCATION_TYPE_DEVICE, 1), 0)))
STEP(by_host_pool, OK(cuMemAllocFromPoolAsync(&p, 1006, pool(1, CU_MEM_LOCATION_TYPE_HOST, 0), 0)))
STEP(by_default_pool, CUmemoryPool of; OK(cuDeviceGetDefaultMemPool(&of, 1));
     OK(cuMemAllocFromPoolAsync(&p, 1007, of, 0)))
STEP(by_unified_pool, CUmemoryPool of; CUmemLocation at = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
     OK(cuMemGetDefaultMemPool(&of, &at, CU_MEM_ALLOCATION_TYPE_MANAGED));
     OK(cuMemAllocFromPoolAsync(&p, 1008, of, 0)))
STEP(physical, CUmemAllocationProp on = physical_on(1); OK(cuMemCreate(&p, 2 * MIB, &on, 0)))
STEP(flat, CUarray a;
     OK(cuArrayCreate_v2(&a, &(CUDA_ARRAY_DESCRIPTOR){100, 10, CU_AD_FORMAT_HALF, 2})))
#define SHAPE(...) &(CUDA_ARRAY3D_DESCRIPTOR){__VA_ARGS__}
STEP(volume, CUarray a; OK(cuArray3DCreate_v2(&a, SHAPE(10, 10, 3, CU_AD_FORMAT_FLOAT, 4))))
STEP(packed, CUarray a; OK(cuArray3DCreate_v2(&a, SHAPE(64, 64, 0, CU_AD_FORMAT_BC1_UNORM, 4))))
STEP(sparse, CUarray a;
     OK(cuArray3DCreate_v2(&a, SHAPE(64, 64, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SPARSE))))
STEP(levels, CUmipmappedArray a; OK(cuMipmappedArrayCreate(
     &a, SHAPE(4, 2, 6, CU_AD_FORMAT_UNSIGNED_INT8, 1, CUDA_ARRAY3D_LAYERED), 99)))
STEP(given_back, CUarray a; CUmipmappedArray m; CUstream s; CUevent e;
     CUmemAllocationProp on = physical_on(0);
     OK(cuMemAlloc_v2(&p, 50)); OK(cuMemFreeAsync(p, 0));
     OK(cuMemAllocAsync(&p, 50, 0)); OK(cuMemFree_v2(p));
     OK(cuMemAllocManaged(&p, 50, 1)); OK(cuMemFree_v2(p));
     OK(cuMemHostAlloc(&h, 50, 0)); OK(cuMemFreeHost(h));
     OK(cuMemHostRegister_v2(&h, 8, 0)); OK(cuMemHostUnregister(&h));
     OK(cuMemCreate(&p, MIB, &on, 0)); OK(cuMemRelease(p));
     OK(cuArray3DCreate_v2(&a, SHAPE(9, 0, 0, CU_AD_FORMAT_FLOAT, 1))); OK(cuArrayDestroy(a));
     OK(cuMipmappedArrayCreate(&m, SHAPE(9, 0, 0, CU_AD_FORMAT_FLOAT, 1), 2));
     OK(cuMipmappedArrayDestroy(m));
     OK(cuStreamCreateWithPriority(&s, 0, 0)); OK(cuStreamDestroy_v2(s));
     OK(cuEventCreate(&e, 0)); OK(cuEventDestroy_v2(e)); OK(cuMemFree_v2(0)))
int main(void) {
  use_device(1);
  OK(cuStreamCreate(&on_second, 0));
  use_device(0);
  plain(), pitched(), managed(), pinned(), registered(), ordered(), by_stream(), by_own_pool();
  by_host_pool(), by_default_pool(), by_unified_pool(), physical(), flat(), volume(), packed();
  sparse(), levels(), given_back();
}
"""


@pytest.mark.parametrize("mode", ["full", "sample"])
def test_every_kind_is_counted_exactly_on_its_device(heapledger, typed_cuda, mode):
    processes = typed_cuda.record(heapledger, EVERY_KIND, options=[f"--mode={mode}"])
    found = {}
    for site in processes[0]["sites"]:
        if site["heap"].startswith("cuda") and site["outstanding"]["blocks"]:
            assert site["scope"] == "app"
            key = site["frames"][1]["function"], site["heap"], site.get("device")
            found[key] = found.get(key, 0) + site["outstanding"]["bytes"]
    assert found == {
        ("plain", "cuda", 0): 1001, ("pitched", "cuda", 0): 10240,
        ("managed", "cuda-managed", 0): 1002, ("pinned", "cuda-pinned", 0): 2 * MIB,
        ("registered", "cuda-pinned", 0): 8192, ("ordered", "cuda", 0): 2006,
        ("by_stream", "cuda", 1): 1004, ("by_own_pool", "cuda", 1): 1005,
        ("by_host_pool", "cuda-pinned", 0): 1006, ("by_default_pool", "cuda", 1): 1007,
        ("by_unified_pool", "cuda-managed", 1): 1008, ("physical", "cuda", 1): 2 * MIB,
        ("flat", "cuda", 0): 4000, ("volume", "cuda", 0): 4800, ("packed", "cuda", 0): 2048,
        ("sparse", "cuda", 0): 0, ("levels", "cuda", 0): (8 + 2 + 1) * 6,
        ("main", "cuda-handles", None): 0}
    assert held(processes, "given_back", key="allocated")[1] == 5
    assert sites_in(processes, "pinned", "mmap") == []
    assert findings_of(processes) == []


def test_the_program_sees_no_difference_and_the_driver_only_queries(heapledger, cuda):
    program = cuda.build(EVERY_KIND, heapledger.folder / "main")
    native = execute([program], env={"STAND_IN_TRACE": 1})
    watched = heapledger.run(program, env={"STAND_IN_TRACE": 1})
    queries = {"cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetUuid_v2", "cuStreamIsCapturing"}
    assert (native.status, watched.status) == (0, 0) and len(native.out.split()) > 40
    assert [call for call in watched.out.split() if call not in queries] == native.out.split()


PLUGIN = "void *work(void) { CUdeviceptr p; use_device(0); OK(cuMemAlloc_v2(&p, 4321)); return 0; }"
OPENER = r"""
#include <dlfcn.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  for (int round = 0; round < 12; round++) {
    void *plugin = dlopen("./plugin.so", atoi(argv[1]));
    ((void *(*)(void))dlsym(plugin, "work"))();
    dlclose(plugin);
  }
}
"""


@pytest.mark.parametrize("mode", ["track", "sample"])
@pytest.mark.parametrize("flags", [1, 2, 2 | 8], ids=["lazy", "now", "deep-bound"])
def test_a_driver_that_comes_and_goes_with_a_plugin(heapledger, cuda, flags, mode):
    cuda.build(PLUGIN, heapledger.folder / "plugin.so", "-shared", "-fPIC")
    program = cuda.build(OPENER, heapledger.folder / "main", linked=False)
    assert heapledger.run(program, flags, options=[f"--mode={mode}"]).status == 0
    assert held(heapledger.processes(options=["--all-sites"]), "work", key="allocated") == [
        12 * 4321, 12]


LOOK_UP = r"""
int main(int argc, char **argv) {
  int (*old_look_up)(const char *, void **, int, cuuint64_t) = dlsym(0, "cuGetProcAddress");
  int (*allocate)(CUdeviceptr *, size_t, CUstream);
  CUdeviceptr p;
  use_device(0);
  OK(old_look_up("cuMemAlloc", (void **)&allocate, atoi(argv[1]), 0));
  OK(allocate(&p, 100, 0));
  OK(cuGetProcAddress_v2("cuMemAllocAsync", (void **)&allocate, 12000, 2, 0));
  OK(allocate(&p, 20, 0));
  assert(cuGetProcAddress_v2("cuNothing", (void **)&allocate, 12000, 0, 0) == 500 && !allocate);
}
"""


def test_both_look_ups_lead_to_the_hooks(heapledger, cuda):
    processes = cuda.record(heapledger, LOOK_UP, 11030)
    assert {site["frames"][0]["function"]: site["outstanding"]["bytes"]
            for site in sites_in(processes, "main", "cuda")} == {
                "cuMemAlloc_v2": 100, "cuMemAllocAsync_ptsz": 20}


def test_a_later_version_of_a_function_gives_no_all_clear(heapledger, cuda):
    cuda.record(heapledger, LOOK_UP, 99000)
    report = heapledger.json("report", heapledger.ledger)
    assert not report["complete"] and not report["checks"]["leak"]["checked"]
    assert any("a version of cuMemAlloc that" in note for note in report["notes"])


def test_physical_memory_lives_until_it_is_released_and_unmapped(heapledger, typed_cuda):
    processes = typed_cuda.record(heapledger, r"""
CUdeviceptr range;
CUdeviceptr mapped_at(int place) {
  CUmemAllocationProp on = physical_on(0);
  CUdeviceptr handle;
  OK(cuMemCreate(&handle, MIB, &on, 0));
  OK(cuMemMap(range + place * MIB, MIB, 0, handle, 0));
  return handle;
}
STEP(only_released, OK(cuMemRelease(mapped_at(1))))
STEP(only_unmapped, mapped_at(2); OK(cuMemUnmap(range + 2 * MIB, MIB)))
STEP(both, OK(cuMemRelease(mapped_at(3))); OK(cuMemRelease(mapped_at(4)));
     OK(cuMemUnmap(range + 3 * MIB, 2 * MIB)))
STEP(twice_mapped, p = mapped_at(5); OK(cuMemMap(range + 6 * MIB, MIB, 0, p, 0));
     OK(cuMemRelease(p)); OK(cuMemUnmap(range + 5 * MIB, MIB)))
STEP(retained, OK(cuMemRelease(mapped_at(7)));
     OK(cuMemRetainAllocationHandle(&p, (void *)(range + 7 * MIB)));
     OK(cuMemUnmap(range + 7 * MIB, MIB)))
int main(void) {
  use_device(0);
  OK(cuMemAddressReserve(&range, 64 * MIB, 0, 0, 0));
  only_released(), only_unmapped(), both(), twice_mapped(), retained();
  assert(stand_in_bytes(0) == 4 * MIB);
}
""")
    assert held(processes, "both") == [0, 0]
    for function, fate in {"only_released": "still_reachable", "twice_mapped": "still_reachable",
                           "only_unmapped": "definitely_lost",
                           "retained": "definitely_lost"}.items():
        assert held(processes, function, key=fate) == [MIB, 1], function


def test_a_captured_allocation_is_the_graphs(heapledger, typed_cuda):
    processes = typed_cuda.record(heapledger, r"""
int main(void) {
  CUstream stream, per_thread = (CUstream)2;
  CUdeviceptr p;
  CUgraph graph;
  use_device(0);
  OK(cuStreamCreate(&stream, 0));
  OK(cuStreamBeginCapture_v2(stream, 0) || cuStreamBeginCapture_v2(per_thread, 0));
  OK(cuMemAllocAsync(&p, 1000, stream) || cuMemAllocAsync_ptsz(&p, 1000, 0));
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuMemFreeAsync(p, stream) || cuMemFreeAsync(p, stream));  /* After each launch. */
  OK(cuMemAllocAsync(&p, 77, stream));
}
""")
    assert held(processes, "main", key="allocated") == [77, 1] and findings_of(processes) == []


CONTEXTS = r"""
CUcontext own;
STEP(in_primary, OK(cuMemAlloc_v2(&p, 1000)); OK(cuMemHostAlloc(&h, 50, 0)))
STEP(in_own, OK(cuMemAlloc_v2(&p, 200)))
STEP(in_pool, OK(cuMemAllocAsync(&p, 30, 0)))
STEP(on_other, OK(cuMemAlloc_v2(&p, 4)))
STEP(later, OK(cuMemAlloc_v2(&p, 5)))
int main(int argc, char **argv) {
  use_device(1), on_other();
  use_device(0), in_primary(), in_pool();
  OK(cuCtxCreate_v4(&own, 0, 0, 0));
  in_own();
  for (char *step = argv[1]; *step; step++) {
    if (*step == 'd') OK(cuCtxDestroy_v2(own));
    if (*step == 't') OK(cuCtxDetach(own));
    if (*step == 'r') OK(cuDevicePrimaryCtxReset(0));
    if (*step == '+') use_device(0);
    if (*step == '-') OK(cuDevicePrimaryCtxRelease(0));
    if (*step == 'a') use_device(1), later();
    if (*step == 'w') fclose(fopen("waiting", "w")), getchar();
  }
}
"""


@pytest.mark.parametrize("steps, primary, own", [
    ("r", 1000, 200), ("-d", 1000, 200),  # The process ends with them.
    ("ra", 0, 200), ("-a", 0, 200), ("+-a", 1000, 200), ("da", 1000, 0), ("ta", 1000, 0)])
def test_the_end_of_a_context(heapledger, typed_cuda, steps, primary, own):
    processes = typed_cuda.record(heapledger, CONTEXTS, steps)
    assert [held(processes, function, key="definitely_lost")[0]
            for function in ("in_primary", "in_own", "in_pool")] == [primary, own, 30]
    assert held(processes, "in_primary", "cuda-pinned")[0] == primary // 20
    assert held(processes, "on_other", device=1) == [4, 1]
    if primary + own < 1200:
        before = heapledger.processes(options=["--at", "mark:CUDA context ended"])
        assert heap_of(before[0], "cuda")["outstanding"]["bytes"] == 1230


def test_a_process_that_outlives_its_context_stops_counting_its_blocks(heapledger, cuda, start):
    program = cuda.build(CONTEXTS, heapledger.folder / "main")
    start([program, "rw"], stdin=-1,
          env={"LD_PRELOAD": heapledger.library, "HEAPLEDGER_OUTPUT": heapledger.ledger})
    wait_until((heapledger.folder / "waiting").exists)
    for expected in (1000, 0):
        wait_until(lambda: held(heapledger.processes(options=["--all-sites"]), "in_primary")
                   == [expected, expected // 1000] and held(heapledger.processes(), "in_own")[0])


def test_threads_that_pass_addresses_around(heapledger, cuda):
    processes = cuda.record(heapledger, r"""
void *churn(void *seed) {
  CUdeviceptr blocks[64] = {0};
  use_device((long)seed % 2);
  for (int round = 0; round < 20000; round++) {
    CUdeviceptr *block = &blocks[rand_r((unsigned *)&seed) % 64];
    OK(cuMemFree_v2(*block));
    OK(cuMemAlloc_v2(block, 1 + rand_r((unsigned *)&seed) % 3));
    OK(cuMemcpyDtoD_v2(*block, *block, 1));
  }
  return 0;
}
int main(void) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, churn, (void *)i);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
  dprintf(creat("truth", 0600), "%zu %zu", stand_in_bytes(0), stand_in_bytes(1));
}
""")
    truth = (heapledger.folder / "truth").read_text().split()
    assert [held(processes, "churn", device=device) for device in (0, 1)] == [
        [int(size), 128] for size in truth]
    assert findings_of(processes) == []


def test_a_forked_child_has_none_of_its_parents_blocks(heapledger, cuda):
    parent, child = cuda.record(heapledger, r"""
CUdeviceptr kept;
int main(void) {
  use_device(0);
  OK(cuMemAlloc_v2(&kept, 1000));
  if (fork() == 0) exit(cuMemFree_v2(kept) + !malloc(1));
  wait(0);
}
""", options=["--fail-on=finding"])
    assert held([parent], "main", key="still_reachable") == [1000, 1]
    assert heap_of(child, "cuda")["allocated"]["blocks"] == 0


GROWER = r"""
CUdeviceptr kept[1000];
int main(int argc, char **argv) {
  use_device(0);
  stand_in_use_unseen(300 * MIB);
  OK(cuMemAlloc_v2(kept, 64 * MIB));
  for (int i = 1; i < atoi(argv[2]); i++, usleep(10000)) {
    if (*argv[1] == 'b') OK(cuMemAlloc_v2(&kept[i], 65536));
    if (*argv[1] == 'g') stand_in_use_unseen(MIB);
  }
}
"""


def test_growth_budgets_and_exports_in_sample_mode(heapledger, cuda):
    processes = cuda.record(heapledger, GROWER, "blocks", 150, options=["--mode=sample"])
    assert [site["trend"] for site in sites_in(processes, "main", "cuda")][1] == "growing"
    assert "/s in app (cuda heap on device 0)" in text_of(heapledger)
    for budget, status in (("app@cuda=74M", 0), ("app@cuda=73M", 1), ("app=1M", 0)):
        assert (heapledger("report", "--budget", budget, heapledger.ledger).status != 0) == status
    folded = heapledger("report", "--format=folded", "--heap=cuda", heapledger.ledger).out
    assert f"main;cuMemAlloc_v2 {149 * 65536}" in folded


def test_a_diff_names_the_heap_that_holds_more(heapledger, cuda):
    program = cuda.build(GROWER, heapledger.folder / "main")
    for ledger, count in (("old", 2), ("new", 12)):
        assert heapledger.run(program, "blocks", count, ledger=ledger).status == 0
    [site] = [site for site in heapledger.json("diff", "old", "new")["sites"]
              if site["heap"] == "cuda" and site["change"] != "same"]
    assert site["new"]["bytes"] - site["old"]["bytes"] == 655360 and names(site["frames"], "main")


def test_the_rest_of_nvmls_figure(heapledger, typed_cuda):
    [process] = typed_cuda.record(heapledger, GROWER, "idle", 250,
                                  env=typed_cuda.with_nvml(heapledger))
    rest = heap_of(process, "cuda-rest")
    assert (rest["outstanding"]["bytes"], rest["coverage"]) == (300 * MIB, "complete")
    said = text_of(heapledger)
    assert "300.0 MiB in CUDA (cuda-rest heap on device 0)" in said and "NVML gave no" not in said


def test_a_buffer_that_comes_and_goes_is_no_part_of_the_rest(heapledger, cuda):
    [process] = cuda.record(heapledger, r"""
int main(void) {
  CUdeviceptr p;
  use_device(0), stand_in_use_unseen(100 * MIB), cuMemAlloc_v2(&p, 1), sleep(2);
  for (int i = 0; i < 1500; i++, usleep(rand() % 2000))
    cuMemAlloc_v2(&p, 1024 * MIB), usleep(rand() % 2000), cuMemFree_v2(p);
}
""", env=cuda.with_nvml(heapledger))
    assert heap_of(process, "cuda-rest")["peak"]["bytes"] == 100 * MIB


def test_growth_that_no_call_shows(heapledger, cuda):
    cuda.record(heapledger, GROWER, "graphs", 600, env=cuda.with_nvml(heapledger))
    assert "/s in CUDA (cuda-rest heap on device 0)" in text_of(heapledger)


def test_without_nvml_the_report_says_what_is_missing(heapledger, cuda):
    cuda.record(heapledger, GROWER, "idle", 1, options=["--fail-on=leak,finding"])
    assert "NVML gave no figure, so CUDA's contexts" in text_of(heapledger)


def test_the_collector_exports_device_memory_and_failures(heapledger, cuda, start):
    collector = Collector(heapledger, start, "--listen", f"unix:{heapledger.folder}/s",
                          "--http", "127.0.0.1:0", env=cuda.with_nvml(heapledger))
    program = cuda.build(r"""
int main(void) {
  CUdeviceptr p;
  use_device(1), cuMemAlloc_v2(&p, 5000), cuMemAlloc_v2(&p, 1UL << 40);
  use_device(0), cuMemAlloc_v2(&p, 1), stand_in_use_unseen(MIB), pause();
}
""", heapledger.folder / "main")
    start([program], env=collector.env | cuda.with_nvml(heapledger) | {"HEAPLEDGER_MODE": "sample"})
    series = 'heap_outstanding_bytes{program="main",scope="%s",heap="%s",device="%d"}'
    expected = {series % ("app", "cuda", 1): 5000, series % ("CUDA", "cuda-rest", 0): MIB,
                'out_of_memory_total{program="main"}': 1}
    wait_until(lambda: expected.items() <= collector.metrics().items())


def test_doctor_makes_a_trial_allocation(heapledger, cuda):
    def examine(env):
        return " ".join(heapledger("doctor", env=env).out.split())

    said = examine(cuda.with_nvml(heapledger) | {"STAND_IN_UNSEEN": 200 * MIB})
    assert "A trial allocation on the GPU was seen. ok NVML gave its context as 200.0 MiB" in said
    assert "finds no usable GPU" in examine({"LD_LIBRARY_PATH": cuda.folder,
                                             "STAND_IN_NO_DEVICE": 1})
