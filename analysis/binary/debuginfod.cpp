#include "analysis/binary/debuginfod.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

namespace heapledger::analysis {

bool is_debuginfod_configured() {
  const char* urls = std::getenv("DEBUGINFOD_URLS");
  return urls != nullptr && *urls != '\0';
}

os::Descriptor fetch_from_debuginfod(std::string_view build_id, BuildPart part) {
  constexpr size_t kLongestBuildId = 64;
  if (!is_debuginfod_configured() || build_id.empty() || build_id.size() > kLongestBuildId)
    return {};
  // Loaded only now: it brings curl and some thirty further libraries.
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {};
  const auto begin = reinterpret_cast<void* (*)()>(dlsym(library, "debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(dlsym(library, "debuginfod_end"));
  const auto find = reinterpret_cast<int (*)(void*, const char*, int, char**)>(
      dlsym(library,
            part == BuildPart::kCode ? "debuginfod_find_executable" : "debuginfod_find_debuginfo"));
  void* client = begin != nullptr && end != nullptr && find != nullptr ? begin() : nullptr;
  if (client == nullptr) return {};
  const int fd = find(client, build_id.data(), static_cast<int>(build_id.size()), nullptr);
  end(client);
  return os::Descriptor(std::max(fd, -1));
}

}  // namespace heapledger::analysis
