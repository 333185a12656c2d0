#include "analysis/cli/collect.h"

#include <grp.h>

#include <cstdlib>

#include "analysis/base/text_file.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/logging.h"
#include "analysis/live/monitor.h"
#include "collector/os/cgroup.h"
#include "collector/wire/options.h"

namespace heapledger::cli {
namespace {

absl::StatusOr<gid_t> find_group(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  uint64_t number = 0;
  if (wire::parse_number(name, 10, number) && number < UINT32_MAX)
    return static_cast<gid_t>(number);
  return absl::NotFoundError("there is no group called " + name);
}

absl::StatusOr<server::Address> http_address(const std::string& text) {
  absl::StatusOr<server::Address> address = server::parse_address("tcp:" + text);
  return address.ok()
             ? address
             : absl::InvalidArgumentError("--http takes HOST:PORT or :PORT, not '" + text + "'");
}

// Fills in the rest of options.daemon.
absl::Status complete(CollectOptions& options) {
  absl::Status status = check_analysis_options(options.analysis);
  const auto take = [&status](auto&& result, auto& place) {
    status.Update(result.status());
    if (result.ok()) place = *result;
  };
  daemon::DaemonOptions& settings = options.daemon;
  // Finished ledgers may wait in as much again, and names and reports need the rest.
  if (const auto limit = os::Cgroup(os::cgroup_membership("self")).tightest_limit())
    settings.limits.max_memory_bytes = std::min(settings.limits.max_memory_bytes, limit->bytes / 4);
  if (options.max_memory_bytes != 0) settings.limits.max_memory_bytes = options.max_memory_bytes;
  take(read_token(options.token_file), settings.token);
  settings.http_token = settings.token;
  if (!options.http_token_file.empty())
    take(read_token(options.http_token_file), settings.http_token);
  if (options.addresses.empty()) options.addresses.emplace_back();
  for (const std::string& text : options.addresses) {
    take(address_or_default(text), settings.addresses.emplace_back());
  }
  if (!options.http.empty()) take(http_address(options.http), settings.http);
  if (!options.group.empty()) take(find_group(options.group), settings.group);
  return status;
}

}  // namespace

absl::StatusOr<std::string> read_token(const std::string& path) {
  if (path.empty()) {
    const char* inherited = std::getenv(wire::kTokenVariable.data());
    return inherited != nullptr ? std::string(wire::bare(inherited)) : "";
  }
  const absl::StatusOr<std::string> text = analysis::read_text_file(path);
  if (!text.ok()) return text.status();
  std::string token(wire::bare(*text));
  if (token.empty() || token.find_first_of(" \t\r\n") != std::string::npos) {
    return absl::InvalidArgumentError(path + " must hold one word, the token");
  }
  return token;
}

absl::StatusOr<server::Address> address_or_default(const std::string& text) {
  return text.empty() ? server::default_address() : server::parse_address(text);
}

int collect(CollectOptions& options) {
  daemon::block_stop_signals();
  // First, so that the processes which read binaries never hold a token file's word.
  absl::StatusOr<analysis::NameReader> reader =
      analysis::NameReader::start(options.analysis.symbols);
  if (!reader.ok()) return fail(kExitBadCall, reader.status());
  if (const absl::Status status = complete(options); !status.ok())
    return fail(kExitBadCall, status);
  log_to_stderr(options.verbose);
  analysis::Monitor monitor(*std::move(reader), options.analysis.symbols, options.analysis.profile);
  const absl::Status status = run_daemon(options.daemon, monitor.roster, monitor.services());
  return status.ok() ? EXIT_SUCCESS : fail(kExitBadCall, status);
}

}  // namespace heapledger::cli
