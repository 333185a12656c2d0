// fuzzer CORPUS [LIBFUZZER_FLAG]...
//
// The corpus folder's name chooses the target, and the seeds are added to it.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {

const heapledger::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using heapledger::fuzz::targets;
  const std::filesystem::path corpus = *argc > 1 ? (*argv)[1] : "";
  chosen = std::ranges::find(targets, corpus.filename().native(), &heapledger::fuzz::Target::name);
  if (chosen == targets.end()) {
    std::fputs("the first argument is a folder named after a target\n", stderr);
    std::exit(2);
  }
  std::filesystem::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
