"""The recipes of docs/ci.md, word for word, on projects that then change."""
import os
import re
import sys
from xml.etree import ElementTree

import pytest

from harness import ROOT, RUNTIMES, execute, output_of

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(tests CXX)
enable_testing()
find_package(GTest REQUIRED)
include(GoogleTest)
add_executable(tests tests.cpp)
target_compile_options(tests PRIVATE -g)
target_link_libraries(tests GTest::gtest_main ${CMAKE_SOURCE_DIR}/libruntime.so)
gtest_discover_tests(tests)
"""
GOOGLE_TESTS = """
#include <gtest/gtest.h>
#include <cstdlib>
extern "C" int infer();
void* volatile buffer;
void convert() { buffer = std::getenv("PLANT") ? std::malloc(1024) : nullptr; buffer = nullptr; }
TEST(Added, IsHarmless) { if (std::getenv("ADD")) { EXPECT_EQ(infer(), 32); } }
TEST(Model, Infers) { EXPECT_EQ(infer(), 32); }
TEST(Model, Converts) { EXPECT_EQ(infer(), 32); convert(); }
"""
PYTHON_TESTS = """
import ctypes, os
%s
def convert():
    if "PLANT" in os.environ:
        ctypes.CDLL(None).malloc(1024)
def test_added():
    assert "ADD" not in os.environ or infer() == 32
def test_infers():
    assert infer() == 32
def test_converts():
    assert infer() == 32
    convert()
"""
# It loses 96 bytes when it is first called, in a function that each version names differently.
RUNTIME = """
#include <stdlib.h>
void *volatile table;
static void detect_%s(void) { table = malloc(96); table = NULL; }
int infer(void) { static int calls; if (!calls++) detect_%s(); return 32; }
"""
ONNX_RUNTIME = f"""
#define main run_model
#include "{ROOT}/tests/runtimes/ort_infer.cpp"
extern "C" int infer() {{ return run_model(1, nullptr) == 0 ? 32 : 0; }}
"""
PYTHON_ONNX_RUNTIME = """
import numpy, onnxruntime
def field(number, value):
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value
def row(name):
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, field(1, field(1, 1)))))
GRAPH = (field(1, field(1, b"x") + field(2, b"y") + field(4, b"Relu")) + field(2, b"g")
         + field(11, row(b"x")) + field(12, row(b"y")))
def infer():
    session = onnxruntime.InferenceSession(field(1, 7) + field(7, GRAPH) + field(8, field(2, 13)),
                                           providers=["CPUExecutionProvider"])
    return session.run(None, {"x": numpy.array([32], numpy.float32)})[0][0]
"""


def recipe(title):
    [section] = re.findall(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)",
                           (ROOT / "docs/ci.md").read_text())
    version = re.search(r"(\d+)\.(\d+)", output_of(["cmake", "--version"])).groups()
    if tuple(map(int, version)) < (3, 29):
        section = section.replace("-DCMAKE_TEST_LAUNCHER", "-DCMAKE_CROSSCOMPILING_EMULATOR")
    return re.findall(r"(?s)```sh\n(.*?)```", section)


def follow(heapledger, title, upgrade, culprit, first_path=""):
    """`upgrade` may return a folder for the front of PATH."""
    once, job = recipe(title)

    def run(script, path, **env):
        return execute(["bash", "-ec", script], heapledger.folder, env | {
            "PATH": f"{heapledger.command.parent}:{path or ''}:{os.environ['PATH']}"})

    assert run(once, first_path).status == 0
    path = upgrade()
    result = run(job, path, ADD=1)
    assert result.status == 0, (heapledger.folder / "heap.xml").read_text()
    assert run(job, path, ADD=1, PLANT=1).status != 0
    failed = {case.get("name"): "".join(case.itertext())
              for case in ElementTree.parse(heapledger.folder / "heap.xml").iter("testcase")
              if case.find("failure") is not None}
    assert set(failed) - {"leak"} == {culprit}
    assert "1,024 B" in failed[culprit] and "convert" in failed[culprit]
    assert culprit in failed.get("leak", culprit)
    return (heapledger.folder / "heap.baseline").read_text()


def build_project(folder):
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "tests.cpp").write_text(GOOGLE_TESTS)
    output_of(["sh", "-c", "cmake -B build && cmake --build build"], folder)


@pytest.mark.parametrize("title", ["GoogleTest", "ctest", "ctest, with a launcher", "pytest"])
def test_a_recipe_outlives_an_upgrade_and_names_the_test(heapledger, build, tmp_path, title):
    def build_runtime(name):
        build(RUNTIME % (name, name), "-shared", "-fPIC", "-Wl,-soname,libruntime.so",
              name="libruntime.so")

    build_runtime("cores")
    if title == "pytest":
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/python").symlink_to(sys.executable)
        (tmp_path / "test_it.py").write_text(
            PYTHON_TESTS % 'infer = ctypes.CDLL("./libruntime.so").infer')
    else:
        build_project(tmp_path)
    baseline = follow(heapledger, title, lambda: build_runtime("caches") or tmp_path / "bin",
                      "test_it.py::test_converts" if title == "pytest" else "Model.Converts",
                      tmp_path / "bin")
    assert "lost | 96 B | libruntime | infer | " in baseline and "detect" not in baseline


def installed(name):
    return RUNTIMES / name if (RUNTIMES / name).exists() else pytest.skip(
        "needs tests/runtimes/setup")


def test_ctest_over_an_upgrade_of_onnx_runtime(heapledger, build, tmp_path):
    def link(version):
        prefix = installed(f"onnxruntime-{version}")
        # The tests' RUNPATH has this folder, and the runtime needs a newer one than Debian's.
        (tmp_path / "libstdc++.so.6").unlink(missing_ok=True)
        (tmp_path / "libstdc++.so.6").symlink_to(prefix / "lib/libstdc++.so.6")
        build(ONNX_RUNTIME, "-shared", "-fPIC", "-Wl,-soname,libruntime.so", f"-L{prefix}/lib",
              f"-I{prefix}/include/onnxruntime/core/session", f"-Wl,-rpath,{prefix}/lib",
              "-lonnxruntime", name="libruntime.so", compiler="c++")

    link("1.16.3")
    build_project(tmp_path)
    assert "cpuinfo" in follow(heapledger, "ctest", lambda: link("1.24.2"), "Model.Converts")


def test_pytest_over_an_upgrade_of_onnx_runtime(heapledger, tmp_path):
    (tmp_path / "test_it.py").write_text(PYTHON_TESTS % PYTHON_ONNX_RUNTIME)
    follow(heapledger, "pytest", lambda: installed("python-ml") / "bin",
           "test_it.py::test_converts", installed("python-old-onnxruntime") / "bin")
