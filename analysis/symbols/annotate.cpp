#include "analysis/symbols/annotate.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>

#include "analysis/base/output.h"
#include "analysis/base/parallel.h"
#include "analysis/base/text.h"
#include "analysis/symbols/module_reader.h"

namespace heapledger::analysis {
namespace {

// One line on the terminal, which appears only when the wait is noticeable and is wiped at the end.
class Progress {
 public:
  Progress(bool wanted, size_t total)
      : enabled_(wanted && is_terminal(STDERR_FILENO)), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputs("\r\x1b[K", stderr);
  }

  void start(const ledger::Module& module) {
    constexpr uint64_t kSlowFileBytes = uint64_t{128} << 20;
    ++started_;
    const bool is_slow = shown_ || module.file_bytes > kSlowFileBytes ||
                         std::chrono::steady_clock::now() - begin_ > std::chrono::milliseconds(300);
    if (!enabled_ || !is_slow) return;
    shown_ = true;
    const std::string name = truncated(printable(base_name(module.path)), 36);
    std::fprintf(stderr, "\r\x1b[Kheapledger: reading names, %zu of %zu: %s", started_, total_,
                 name.c_str());
  }

 private:
  bool enabled_;
  bool shown_ = false;
  size_t total_;
  size_t started_ = 0;
  std::chrono::steady_clock::time_point begin_ = std::chrono::steady_clock::now();
};

bool may_learn_more(const ModuleRequest& request, const ModuleNames& known,
                    const SymbolOptions& options, uint64_t rules_digest) {
  const bool has_other_places =
      !options.search.sysroot.empty() || !options.search.debug_dirs.empty();
  const bool has_lines = std::ranges::any_of(known.addresses, [](const AddressNames& address) {
    return !address.calls.empty() && address.calls[0].file != 0;
  });
  return known.state != FileState::kRead || known.rules_digest != rules_digest ||
         (request.wants_lines && !known.sought_lines) || (has_other_places && !has_lines) ||
         !std::ranges::includes(known.addresses, request.offsets, {}, &AddressNames::offset);
}

}  // namespace

std::map<std::string, ModuleRequest> gather_requests(const ledger::Ledger& ledger,
                                                     const SymbolOptions& options) {
  std::map<std::string, ModuleRequest> requests;
  for (const ledger::Process& process : ledger.processes) {
    std::vector<ModuleRequest*> by_number(process.modules.size());
    for (const wire::Location& location : process.locations) {
      const ledger::Module& module = process.modules[location.module];
      if (location.module == 0 || module.role == wire::ModuleRole::kInterposer) continue;
      ModuleRequest*& request = by_number[location.module];
      if (request == nullptr) request = &requests[module_key(module)];
      request->module = &module;
      request->offsets.push_back(location.offset);
    }
  }
  for (auto& [key, request] : requests) {
    std::vector<uint64_t>& offsets = request.offsets;
    std::ranges::sort(offsets);
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
    request.wants_lines = options.system_lines || !options.rules.is_system_module(
                                                      request.module->soname, request.module->path);
  }
  return requests;
}

Names resolve_names(ledger::Ledger& ledger, const SymbolOptions& options) {
  Names names = load_names(ledger);
  const uint64_t rules_digest = options.rules.evidence_digest();
  std::vector<std::pair<ModuleRequest, ModuleNames*>> jobs;
  for (auto& [key, request] : gather_requests(ledger, options)) {
    ModuleNames& known = names[key];
    if (may_learn_more(request, known, options, rules_digest)) {
      jobs.emplace_back(std::move(request), &known);
    }
  }
  std::ranges::sort(jobs, std::greater(),
                    [](const auto& job) { return job.first.module->file_bytes; });

  Progress progress(options.show_progress, jobs.size());
  std::mutex mutex;
  parallel_for(jobs.size(), [&](size_t index) {
    const auto& [request, known] = jobs[index];
    os::Descriptor kept;
    {
      const std::lock_guard lock(mutex);
      progress.start(*request.module);
      if (options.open_kept_binary) kept.reset(options.open_kept_binary(*request.module));
    }
    const Binary binary = open_binary(*request.module, std::move(kept), options.search);
    read_module(request, binary, options.rules, options.search, *known);
  });
  return names;
}

void annotate(ledger::Ledger& ledger, const SymbolOptions& options) {
  store_names(resolve_names(ledger, options), ledger);
}

}  // namespace heapledger::analysis
