#include "analysis/cli/collector_subcommands.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "analysis/cli/collect.h"
#include "analysis/cli/live_commands.h"
#include "analysis/cli/option_adder.h"
#include "analysis/cli/selection_options.h"
#include "collector/wire/option_values.h"

namespace heapledger::cli {
namespace {

TakeValue positive_size(uint64_t& place) {
  return [&place](const std::string& text) { return wire::parse_size(text, place) && place != 0; };
}

// What s, m, h and d stand for.
constexpr std::array<uint64_t, 4> kSeconds = {1, 60, 3600, 86'400};

TakeValue positive_time(auto& place) {
  return [&place](const std::string& text) {
    uint64_t microseconds = 0;
    if (!wire::parse_duration(text, microseconds) || microseconds == 0) return false;
    place = std::chrono::ceil<std::remove_reference_t<decltype(place)>>(
        std::chrono::microseconds(microseconds));
    return true;
  };
}

// These two give what the parsers read, in the largest unit that is exact.
std::string age_text(std::chrono::seconds age) {
  size_t unit = kSeconds.size() - 1;
  while (age.count() % kSeconds[unit] != 0) --unit;
  return std::to_string(age.count() / kSeconds[unit]) + "smhd"[unit];
}

std::string size_text(uint64_t bytes) {
  const int unit = std::min(std::countr_zero(bytes) / 10, 3);
  return std::to_string(bytes >> (10 * unit)) + std::array{"", "K", "M", "G"}[unit];
}

void add_limit_options(const OptionAdder& adder, CollectOptions& collect) {
  daemon::DaemonOptions& options = collect.daemon;
  adder
      .add("--max-disk", "SIZE", "how much room the ledgers may take; the oldest are deleted first",
           positive_size(options.retention.max_bytes))
      ->default_str(size_text(options.retention.max_bytes));
  adder
      .add("--max-age", "TIME", "how long a ledger stays after its process has ended",
           [&options](const std::string& text) {
             // Nobody would guess that a number alone is of seconds here.
             return !absl::ascii_isdigit(text.empty() ? '0' : text.back()) &&
                    positive_time(options.retention.max_age)(text);
           })
      ->default_str(age_text(options.retention.max_age));
  adder
      .add("--max-memory", "SIZE",
           "how much memory all processes' tables may take; beyond it the largest is refused",
           positive_size(collect.max_memory_bytes))
      ->default_str(size_text(options.limits.max_memory_bytes) +
                    ", or a quarter of its cgroup's limit");
  adder
      .add("--max-processes", "N",
           "how many processes may be connected; at most a fifth of ulimit -Hn",
           positive_number(options.limits.max_processes, 1 << 20))
      ->default_str(std::to_string(options.limits.max_processes));
  adder
      .add("--max-sites", "N", "how many sites one process may have",
           positive_number(options.limits.max_sites, ledger::kMaxSites))
      ->default_str(std::to_string(options.limits.max_sites));
}

void add_collect_command(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand(
      "collect", "Receive the streams of preloaded programs, and write a ledger for each process");
  const auto options = std::make_shared<CollectOptions>();
  const OptionAdder adder(*command, "Options");
  command
      ->add_option("--listen", options->addresses,
                   "unix:PATH or tcp:HOST:PORT; may be repeated; defaults to HEAPLEDGER_COLLECTOR, "
                   "then to heapledger.sock in $XDG_RUNTIME_DIR (or /tmp/heapledger-UID)")
      ->type_name("ADDRESS");
  adder
      .add_path("--dir", "FOLDER", "where PROGRAM.PID.KEY.ledger files go", options->daemon.folder)
      ->required();
  adder.add_path("--http", "HOST:PORT",
                 "serve /metrics, /debug/pprof/allocs, /debug/pprof/heap, /healthz and the report "
                 "there; an empty host is 127.0.0.1",
                 options->http);
  adder.add_path("--group", "GROUP",
                 "let its members use the Unix sockets too, each for their own processes only, and "
                 "read every process's profile over HTTP",
                 options->group);
  adder.add_path(
      "--token-file", "FILE",
      "admit only clients whose HEAPLEDGER_TOKEN is the word in this file; defaults to the "
      "collector's own HEAPLEDGER_TOKEN; TCP and HTTP beyond loopback need one",
      options->token_file);
  adder.add_path("--http-token-file", "FILE", "another token for --http than the programs have",
                 options->http_token_file);
  adder.add_flag("--verbose", "also log each process as it connects", options->verbose);
  add_suppressions_option(adder, options->analysis);
  add_limit_options(OptionAdder(*command, "Limits"), *options);
  add_symbol_options(OptionAdder(*command, "Names"), options->analysis);
  command->footer("SIGTERM or Ctrl-C finishes every open ledger and stops the collector.");
  command->callback([options, &exit_code] { exit_code = collect(*options); });
}

// A command that asks a collector.
struct AskCommand {
  AskCommand(CLI::App& app, const char* name, const char* description,
             int (*run)(const AskOptions&), int& exit_code)
      : command(*app.add_subcommand(name, description)) {
    adder.add_path("--collector", "ADDRESS",
                   "unix:PATH or tcp:HOST:PORT; defaults as collect's --listen does",
                   options->address);
    adder.add_path("--token-file", "FILE",
                   "holds the collector's token; defaults to HEAPLEDGER_TOKEN",
                   options->token_file);
    add_process_options(adder, options->selection);
    command.callback([run, parsed = options, &exit_code] { exit_code = run(*parsed); });
  }

  void add_target(const std::string& usual_patience) const {
    adder.add_path("--host", "IP", "its host, if processes on several have that ID", options->host);
    adder
        .add("--timeout", "TIME", "how long to wait for the process to answer",
             positive_time(options->timeout))
        ->default_str(usual_patience);
  }

  CLI::App& command;
  OptionAdder adder{command, "Options"};
  std::shared_ptr<AskOptions> options = std::make_shared<AskOptions>();
};

void add_top_command(CLI::App& app, int& exit_code) {
  const AskCommand ask(app, "top", "Watch a collector's processes, scopes and sites", top,
                       exit_code);
  AskOptions& options = *ask.options;
  static const std::initializer_list<std::string_view> orders = {"bytes", "rate", "growth",
                                                                 "findings", "name"};
  ask.adder
      .add("--sort", "bytes|rate|growth|findings|name", "the order of the rows",
           [&options](const std::string& text) {
             return wire::parse_choice(text, orders, options.order);
           })
      ->default_str(std::string(orders.begin()[static_cast<size_t>(options.order)]));
  ask.adder.add_flag("--once", "print the tables and exit, as without a terminal", options.once);
}

void add_snapshot_command(CLI::App& app, int& exit_code) {
  const AskCommand ask(app, "snapshot", "Save the state of running processes as a ledger", snapshot,
                       exit_code);
  ask.add_target(analysis::cat(kUsualTimeoutSeconds, ", or ", kScanTimeoutSeconds, " with --scan"));
  ask.adder.add_path("-o,--output", "LEDGER", "the ledger to write", ask.options->output)
      ->required();
  ask.adder.add_flag("--scan", "add the leak scan, which pauses the program, and say for how long",
                     ask.options->command.scan);
}

void add_set_command(CLI::App& app, int& exit_code) {
  const AskCommand ask(app, "set", "Switch running processes to another mode", set_mode, exit_code);
  ask.add_target(std::to_string(kUsualTimeoutSeconds));
  wire::Mode& mode = ask.options->command.mode;
  ask.adder
      .add("--mode", "full|track|sample", "how it records from now on",
           [&mode](const std::string& text) {
             return wire::parse_choice(text, {"full", "track", "sample"}, mode);
           })
      ->required();
}

}  // namespace

void add_collector_commands(CLI::App& app, int& exit_code) {
  add_collect_command(app, exit_code);
  add_top_command(app, exit_code);
  add_snapshot_command(app, exit_code);
  add_set_command(app, exit_code);
}

}  // namespace heapledger::cli
