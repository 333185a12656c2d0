#include "analysis/cli/attach_command.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "analysis/base/text.h"
#include "analysis/cli/collect.h"
#include "analysis/cli/exit_status.h"
#include "collector/attach/attachment.h"

namespace heapledger::cli {
namespace {

using analysis::cat;

absl::Status refuse_report_options(const AttachOptions& options) {
  const analysis::Gates& gates = options.analysis.gates;
  const bool wants_result = options.recording.contains("HEAPLEDGER_OUTPUT") ||
                            !options.analysis.out.empty() || gates.finding || gates.growth ||
                            gates.leak || !gates.budgets.empty();
  return wants_result ? absl::InvalidArgumentError(
                            "with --collector the ledger is the collector's, so -o, --out and "
                            "gates belong to heapledger report")
                      : absl::OkStatus();
}

// Inherited variables are meant for programs that are started from here, and not for this one.
absl::StatusOr<attach::Request> request_for(const AttachOptions& options,
                                            const wire::Options& recording) {
  attach::Request request;
  request.settings = options.recording;
  request.settings.erase("HEAPLEDGER_OUTPUT");
  request.scans = request.settings.erase("HEAPLEDGER_LEAK_SCAN") != 0 && recording.leak_scan;
  request.duration = options.duration;
  request.trusts_seccomp = options.trusts_seccomp;
  if (options.collector.empty()) return request;
  const absl::StatusOr<server::Address> address = server::parse_address(options.collector);
  const absl::StatusOr<std::string> token = read_token(options.token_file);
  for (const absl::Status& status :
       {address.status(), token.status(), refuse_report_options(options)}) {
    if (!status.ok()) return status;
  }
  request.collector = *address;
  request.token = *token;
  return request;
}

std::string announcement(const attach::Target& target, const attach::Accepted& accepted,
                         const AttachOptions& options) {
  const auto duration_us =
      static_cast<uint64_t>(options.duration.value_or(std::chrono::milliseconds(0)).count() * 1000);
  return cat(accepted.library == attach::Code::Library::kPreloaded ? "reading the preloaded "
                                                                   : "recording ",
             analysis::printable(target.name()), " (pid ", target.pid(), ") ",
             options.duration ? "for " + analysis::format_seconds(duration_us) : "until Ctrl-C",
             "; one thread was paused for ",
             std::chrono::ceil<std::chrono::milliseconds>(accepted.pause).count(), " ms");
}

}  // namespace

int attach_to_process(AttachOptions& options) {
  AnalysisOptions& analysis = options.analysis;
  const absl::StatusOr<wire::Options> recording =
      parse_recording_options(options.recording, analysis);
  if (!recording.ok()) return fail(kExitBadCall, recording.status());
  absl::StatusOr<attach::Request> request = request_for(options, *recording);
  if (!request.ok()) return fail(kExitBadCall, request.status());
  const absl::StatusOr<attach::Target> target = attach::Target::open(options.pid);
  if (!target.ok()) return fail(kExitCannotRecord, target.status());
  LedgerOutput output(recording->output, target->name());
  if (const absl::Status status =
          request->collector ? absl::OkStatus() : output.prepare(target->pid(), analysis);
      !status.ok())
    return fail(kExitBadCall, status);

  // A container's packages and debug files are read from within it, even after it has ended.
  const os::Descriptor root(open(target->path("/root").c_str(), O_PATH | O_CLOEXEC));
  if (std::error_code error;
      analysis.symbols.search.sysroot.empty() && root &&
      (!std::filesystem::equivalent(target->path("/root"), "/", error) ||
       !std::filesystem::equivalent(target->path("/ns/mnt"), "/proc/self/ns/mnt", error))) {
    analysis.symbols.search.sysroot = cat("/proc/self/fd/", root.get());
  }

  request->after_start = [&](const attach::Accepted& accepted, session::Recording& live) {
    output.start_journal(live);
    if (!analysis.quiet) tell(announcement(*target, accepted, options));
  };
  attach::Attachment attachment(*target);
  absl::StatusOr<ledger::Ledger> ledger = attachment.record(*request);
  if (!ledger.ok()) return fail(kExitCannotRecord, ledger.status());
  if (request->collector) return EXIT_SUCCESS;
  analysis.symbols.open_kept_binary = [&](const ledger::Module& module) {
    return attachment.binaries().open(module);
  };
  const absl::StatusOr<bool> gates_passed =
      output.save_and_report(*ledger, analysis, STDOUT_FILENO);
  if (!gates_passed.ok()) return fail(kExitBadCall, gates_passed.status());
  return *gates_passed ? EXIT_SUCCESS : kExitGateFailed;
}

}  // namespace heapledger::cli
