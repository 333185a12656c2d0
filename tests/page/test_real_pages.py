"""Pages of real runtimes."""
import pytest

from harness import ROOT, RUNTIMES


def installed(path):
    return RUNTIMES / path if (RUNTIMES / path).exists() else pytest.skip(f"needs {path}")


def test_openvino_and_its_fix(page, heapledger):
    for version in ("2023.0.1", "2023.3.0"):
        heapledger.run(installed(f"bin/openvino-{version}"), 1500, "thread", ledger=version)
    page.open_output(heapledger, "report", "2023.0.1")
    assert page.texts(".chart h3")[0] == "malloc heap"
    assert page.texts(".legend > span")[0].startswith("OpenVINO +")
    assert "(ov_infer.cpp:115)" in page.sites()[0]["Your code"]
    page.open_output(heapledger, "diff", "2023.0.1", "2023.3.0")
    [total] = page.rows("#scopes tfoot tr")
    assert total["Old"] == page.total("before") > total["New"] == page.total()
    modules = [row for row in page.rows("#facts tbody tr") if "Module" in row]
    assert modules and all(row["Old"] != row["New"] for row in modules)


def test_all_sites_of_pytorch_fit(chromium, heapledger):
    heapledger.run(installed("python-ml/bin/python"), ROOT / "bench/workloads/train.py", 100)
    chromium.open_output(heapledger, "report", heapledger.ledger)
    assert (heapledger.folder / "page.html").stat().st_size < 8 << 20
    chromium.choose("measure", "Outstanding")
    chromium.choose("heap", "malloc")
    lines = heapledger("report", "--format=folded", heapledger.ledger).out.splitlines()
    for word in ("alloc_cpu", "PyObject_Malloc", "__kmp_"):
        chromium.search(word)
        assert chromium.total() == sum(
            int(line.rpartition(" ")[2]) for line in lines if word.lower() in line.lower()) > 0
    assert len(heapledger("report", "--format=json", "--max-sites=200",
                          heapledger.ledger).out) < 5 << 20
