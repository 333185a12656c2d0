#include "analysis/cli/collect.h"

#include <cstdlib>
#include <fstream>

#include "analysis/cli/exit_status.h"
#include "analysis/symbols/annotate.h"
#include "collector/server/daemon.h"
#include "collector/server/log.h"
#include "collector/wire/options.h"

namespace heapledger::cli {
namespace {

absl::StatusOr<std::string> read_token(const std::string& path) {
  if (path.empty()) {
    const char* inherited = std::getenv(wire::kTokenVariable.data());
    return inherited != nullptr ? inherited : "";
  }
  std::ifstream file(path);
  if (!file) return os::system_error("cannot read " + path);
  std::string token;
  std::string extra;
  if (!(file >> token) || file >> extra) {
    return absl::InvalidArgumentError(path + " must hold one word, the token");
  }
  return token;
}

absl::StatusOr<std::vector<server::Address>> parse_addresses(std::vector<std::string> texts) {
  if (texts.empty()) texts.emplace_back();
  std::vector<server::Address> addresses;
  for (const std::string& text : texts) {
    const absl::StatusOr<server::Address> address =
        text.empty() ? server::default_address() : server::parse_address(text);
    if (!address.ok()) return address.status();
    addresses.push_back(*address);
  }
  return addresses;
}

void store_names(ledger::Ledger& ledger, const server::KeptBinaries& binaries) {
  analysis::SymbolOptions symbols;
  symbols.open_kept_binary = [&](const ledger::Module& module) { return binaries.open(module); };
  annotate(ledger, symbols);
}

}  // namespace

int collect(const CollectOptions& options) {
  const absl::StatusOr<std::string> token = read_token(options.token_file);
  if (!token.ok()) return fail(kExitBadCall, token.status());
  const auto addresses = parse_addresses(options.addresses);
  if (!addresses.ok()) return fail(kExitBadCall, addresses.status());
  server::set_log_level(options.verbose ? server::LogLevel::kDebug : server::LogLevel::kInfo);
  const absl::Status status = server::run_daemon({*addresses, options.folder, *token, store_names});
  return status.ok() ? EXIT_SUCCESS : fail(kExitBadCall, status);
}

}  // namespace heapledger::cli
