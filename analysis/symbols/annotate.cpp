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
#include "analysis/symbols/packages.h"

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

bool is_settled(const ModuleRequest& request, const ModuleNames& known, uint64_t rules_digest) {
  return known.state == FileState::kRead && known.rules_digest == rules_digest &&
         (known.sought_lines || !request.wants_lines) &&
         std::ranges::includes(known.addresses, request.offsets, {}, &AddressNames::offset);
}

// Whether a debug file may be within reach now that was not when the names were stored.
bool may_find_debug_file(const ModuleRequest& request, const ModuleNames& known,
                         const SearchPath& search) {
  const bool has_lines = std::ranges::any_of(known.addresses, [](const AddressNames& address) {
    return !address.calls.empty() && address.calls[0].file != 0;
  });
  return !has_lines && (!search.sysroot.empty() || !search.debug_dirs.empty() ||
                        (request.wants_lines && is_debuginfod_configured()));
}

void warn_once(std::vector<std::string>& warnings, const std::string& warning) {
  if (warning.empty() || std::ranges::count(warnings, warning) != 0) return;
  warnings.push_back(warning);
}

}  // namespace

std::map<std::string, ModuleRequest> gather_requests(std::span<const ledger::Stacks* const> all,
                                                     const SymbolOptions& options) {
  std::map<std::string, ModuleRequest> requests;
  bool has_python_frames = false;
  for (const ledger::Stacks* stacks : all) {
    has_python_frames |= std::ranges::any_of(stacks->modules, &ledger::Module::is_python);
    std::vector<ModuleRequest*> by_number(stacks->modules.size());
    const auto ask_for = [&](const wire::Location& location) {
      const ledger::Module& module = stacks->modules[location.module];
      if (location.module == 0 || module.role == wire::ModuleRole::kInterposer ||
          module.is_python())
        return;
      ModuleRequest*& request = by_number[location.module];
      if (request == nullptr) request = &requests[module_key(module)];
      request->module = &module;
      request->offsets.push_back(location.offset);
    };
    std::ranges::for_each(stacks->locations, ask_for);
    for (const wire::Holder& holder : stacks->holders)
      ask_for({holder.module, offset_of_variable(holder)});
  }
  for (auto& [key, request] : requests) {
    std::vector<uint64_t>& offsets = request.offsets;
    std::ranges::sort(offsets);
    offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
    const ledger::Module& module = *request.module;
    // Beside Python's lines, the interpreter's own say as little as libc's.
    const bool is_plumbing = options.rules.is_system_module(module.soname, module.path) ||
                             (has_python_frames && is_interpreter(module));
    request.wants_lines = options.system_lines || !is_plumbing;
  }
  return requests;
}

void complete_names(const std::map<std::string, ModuleRequest>& requests,
                    const SymbolOptions& options, Names& names,
                    std::vector<std::string>& warnings) {
  const uint64_t rules_digest = options.rules.evidence_digest();
  std::vector<std::pair<ModuleRequest, ModuleNames*>> jobs;
  for (const auto& [key, request] : requests) {
    ModuleNames& known = names[key];
    if (!is_settled(request, known, rules_digest) ||
        may_find_debug_file(request, known, options.search)) {
      jobs.emplace_back(request, &known);
    }
  }
  std::ranges::sort(jobs, std::greater(),
                    [](const auto& job) { return job.first.module->file_bytes; });

  Progress progress(options.show_progress, jobs.size());
  std::mutex mutex;
  std::vector<std::string> missing_files(jobs.size());
  parallel_for(jobs.size(), [&](size_t index) {
    const auto& [request, known] = jobs[index];
    os::Descriptor kept;
    {
      const std::lock_guard lock(mutex);
      progress.start(*request.module);
      if (options.open_kept_binary) kept.reset(options.open_kept_binary(*request.module));
    }
    const Binary binary =
        open_binary(*request.module, std::move(kept), options.search, request.purpose());
    const bool has_found_more = binary.debug != nullptr || binary.file_with_dwarf() != nullptr;
    if (is_settled(request, *known, rules_digest) && !has_found_more) return;
    missing_files[index] = read_module(request, binary, options.rules, options.search, *known);
  });
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (missing_files[index].empty()) continue;
    warn_once(warnings,
              cat("inlined calls in ", printable(base_name(jobs[index].first.module->path)),
                  " are missing or nameless, because no ", printable(missing_files[index]),
                  " of its build was found (see --debug-dir)"));
  }
  warn_once(warnings, debuginfod_trouble());
}

Names resolve_names(ledger::Ledger& ledger, const SymbolOptions& options) {
  Names names = load_names(ledger);
  complete_names(gather_requests(stacks_in(ledger), options), options, names, ledger.warnings);
  add_packages(stacks_in(ledger), options.search.sysroot, names);
  return names;
}

void annotate(ledger::Ledger& ledger, const SymbolOptions& options) {
  store_names(resolve_names(ledger, options), ledger);
}

}  // namespace heapledger::analysis
