#include "analysis/cli/live_commands.h"

#include <unistd.h>

#include <cstdlib>

#include "analysis/base/text.h"
#include "analysis/cli/collect.h"
#include "analysis/cli/exit_status.h"
#include "analysis/top/printout.h"
#include "analysis/top/screen.h"
#include "collector/ledger/item_bytes.h"
#include "collector/wire/option_values.h"

namespace heapledger::cli {
namespace {

absl::StatusOr<daemon::Collector> collector_of(const AskOptions& options) {
  const absl::StatusOr<server::Address> address = address_or_default(options.address);
  if (!address.ok()) return address.status();
  const absl::StatusOr<std::string> token = read_token(options.token_file);
  if (!token.ok()) return token.status();
  return daemon::Collector{*address, *token};
}

std::string zero_ended(const auto& items) {
  std::string list;
  for (const auto& item : items) list += analysis::cat(item) + '\0';
  return list;
}

void for_each_remark(const daemon::Answer& answer, auto&& say) {
  for (std::string_view rest = answer.remark; !rest.empty();)
    say(analysis::printable(wire::take_until(rest, '\n')));
}

absl::StatusOr<daemon::Answer> ask(const AskOptions& options, daemon::Verb verb) {
  if (options.selection.pids.empty() && options.selection.services.empty())
    return absl::InvalidArgumentError("--pid or --service is required");
  const std::string pids = zero_ended(options.selection.pids);
  const std::string services = zero_ended(options.selection.services);
  const absl::StatusOr<daemon::Collector> collector = collector_of(options);
  if (!collector.ok()) return collector.status();
  daemon::Command command = options.command;
  command.verb = verb;
  command.pids = pids;
  command.services = services;
  command.host = options.host;
  command.patience_ms =
      static_cast<uint32_t>(std::min<int64_t>(options.timeout.count(), 3'600'000));
  if (command.patience_ms == 0) {
    command.patience_ms = 1000 * (command.scan ? kScanTimeoutSeconds : kUsualTimeoutSeconds);
  }
  return send_command(*collector, command);
}

}  // namespace

int top(const AskOptions& options) {
  const absl::StatusOr<daemon::Collector> collector = collector_of(options);
  if (!collector.ok()) return fail(kExitBadCall, collector.status());
  const analysis::TopOptions view = {*collector, zero_ended(options.selection.pids),
                                     zero_ended(options.selection.services), options.order};
  const bool is_watched =
      !options.once && analysis::is_terminal(STDOUT_FILENO) && isatty(STDIN_FILENO) != 0;
  absl::Status status = is_watched ? show_top(view) : absl::OkStatus();
  if (!is_watched || absl::IsUnimplemented(status)) {
    analysis::Output out(STDOUT_FILENO);
    status = print_top(view, out);
    status.Update(out.finish("stdout"));
  }
  return status.ok() ? EXIT_SUCCESS : fail(kExitBadCall, status);
}

int snapshot(const AskOptions& options) {
  // First, so that no program is paused for nothing.
  absl::StatusOr<os::ReplacementFile> file = os::ReplacementFile::begin(options.output);
  if (!file.ok()) return fail(kExitBadCall, file.status());
  const absl::StatusOr<daemon::Answer> answer = ask(options, daemon::Verb::kSnapshot);
  if (!answer.ok()) return fail(kExitBadCall, answer.status());
  for_each_remark(*answer, tell);
  if (answer->body.empty()) return kExitBadCall;
  absl::Status status = file->append(ledger::as_bytes(answer->body));
  if (status.ok()) status = file->publish();
  if (!status.ok()) return fail(kExitBadCall, status);
  tell("the ledger is " + options.output);
  return answer->is_partial ? kExitBadCall : EXIT_SUCCESS;
}

int set_mode(const AskOptions& options) {
  const absl::StatusOr<daemon::Answer> answer = ask(options, daemon::Verb::kSetMode);
  if (!answer.ok()) return fail(kExitBadCall, answer.status());
  for_each_remark(*answer, [](const std::string& line) { std::puts(line.c_str()); });
  return answer->is_partial ? kExitBadCall : EXIT_SUCCESS;
}

}  // namespace heapledger::cli
