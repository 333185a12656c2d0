#include "analysis/live/name_reader.h"

#include <array>

#include "collector/ledger/ledger_file.h"

// A job is one of the two letters below, and a ledger with one module. The answer is a ledger with
// only the names.
namespace heapledger::analysis {
namespace {

constexpr char kSearchThisHost = 'L';
constexpr char kAskDebuginfod = 'D';

std::string annotate_confined(SymbolOptions options, std::string_view job, os::Descriptor file) {
  absl::StatusOr<ledger::Ledger> ledger = ledger::ledger_from_bytes(job.substr(1));
  if (!ledger.ok()) return "";
  std::array<os::Descriptor, 2> fetched;
  if (job.front() == kAskDebuginfod) {
    const std::string& build_id = ledger->processes.at(0).modules.at(1).build_id;
    fetched = {fetch_from_debuginfod(build_id, BuildPart::kCode),
               fetch_from_debuginfod(build_id, BuildPart::kDebug)};
  }
  options.search.fetch = [&](std::string_view /*build_id*/, BuildPart part) {
    return std::move(fetched.at(static_cast<size_t>(part)));
  };
  options.open_kept_binary = [&](const ledger::Module& /*module*/) { return file.release(); };
  options.show_progress = false;

  std::vector<std::string> folders = options.search.debug_dirs;
  folders.insert(folders.end(), {"/usr", "/lib", "/lib64", options.search.sysroot});
  os::confine_to(folders);
  annotate(*ledger, options);
  ledger->processes.clear();
  return ledger::ledger_to_bytes(*ledger);
}

}  // namespace

absl::StatusOr<NameReader> NameReader::start(const SymbolOptions& options) {
  absl::StatusOr<std::unique_ptr<os::Sandbox>> sandbox =
      os::Sandbox::start([&](std::string_view job, os::Descriptor file) {
        return annotate_confined(options, job, std::move(file));
      });
  if (!sandbox.ok()) return sandbox.status();
  return NameReader(*std::move(sandbox));
}

absl::StatusOr<ModuleNames> NameReader::read(const ModuleRequest& request, const ModuleNames& known,
                                             const os::Descriptor& file) const {
  const std::string key = module_key(*request.module);
  ledger::Ledger job;
  ledger::Process& process = job.processes.emplace_back();
  process.stream = process.max_frames = 1;
  process.modules.push_back(*request.module);
  for (const uint64_t offset : request.offsets) process.locations.push_back({1, offset});
  store_names({{key, known}}, job);
  const std::string bytes = ledger::ledger_to_bytes(job);

  const auto run = [&](char where) -> absl::StatusOr<ModuleNames> {
    const absl::StatusOr<std::string> answer = sandbox_->run(where + bytes, file);
    if (!answer.ok()) return answer.status();
    absl::StatusOr<ledger::Ledger> named = ledger::ledger_from_bytes(*answer);
    if (!named.ok()) return named.status();
    return std::move(load_names(*named)[key]);
  };
  absl::StatusOr<ModuleNames> names = run(kSearchThisHost);
  const bool is_elsewhere = names.ok() && names->state != FileState::kRead;
  return is_elsewhere && is_debuginfod_configured() ? run(kAskDebuginfod) : names;
}

}  // namespace heapledger::analysis
