// The command line. Each command's work is in a file of its own.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>

#include "analysis/base/text.h"
#include "analysis/cli/analysis_subcommands.h"
#include "analysis/cli/attach_command.h"
#include "analysis/cli/collector_subcommands.h"
#include "analysis/cli/diff_command.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/help.h"
#include "analysis/cli/logging.h"
#include "analysis/cli/option_adder.h"
#include "analysis/cli/run.h"
#include "analysis/doctor/gpu.h"
#include "analysis/doctor/machine.h"
#include "collector/wire/format.h"
#include "collector/wire/options.h"

namespace heapledger::cli {
namespace {

using Arguments = std::vector<std::string>;

// Hidden flags, for the build and for docs/options.md.
constexpr std::array kManualForms = {std::pair("--options-page", &manual::options_page),
                                     std::pair("--man-page", &manual::man_page),
                                     std::pair("--bash-completion", &manual::bash_completion),
                                     std::pair("--zsh-completion", &manual::zsh_completion)};

CLI::Option* add_recording_option(CLI::App& command, const wire::OptionSpec& spec,
                                  Settings& settings) {
  const auto remember = [&settings, &spec](const Arguments& values) {
    settings[std::string(spec.variable)] =
        spec.flag == "guard" ? CLI::detail::join(values, ",") : values.back();
    return true;
  };
  return command
      .add_option((spec.flag == "output" ? "-o,--" : "--") + std::string(spec.flag), remember,
                  std::string(spec.help))
      ->type_name(std::string(spec.values))
      ->default_str(std::string(spec.default_value))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->group("Recording");
}

void add_recording_options(CLI::App& command, RunOptions& options) {
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    add_recording_option(command, spec, options.recording)
        ->description(analysis::cat(spec.help, " (", spec.variable, ")"));
  }
}

void add_verbose_flag(CLI::App& command) {
  command
      .add_flag_callback(
          "--verbose", [] { log_to_stderr(/*verbose=*/true); },
          "log on stderr what was found, bound and skipped: processes, heaps and binaries")
      ->group("Recording");
}

// The program starts after "--" or at the first word that is not an option, whichever comes first.
// The parser has seen what precedes `separator`, and left `unparsed` over.
void take_program(const Arguments& all, Arguments::const_iterator separator,
                  const Arguments& unparsed, RunOptions& options) {
  if (!unparsed.empty() && unparsed.front().starts_with('-')) {
    throw CLI::ValidationError("unknown option " + unparsed.front());
  }
  auto program = separator - static_cast<ptrdiff_t>(unparsed.size());
  if (unparsed.empty() && separator != all.end()) ++program;
  if (program == all.end()) throw CLI::ValidationError("no program to run");
  options.command.assign(program, all.end());
  options.uses_inherited_descriptors = std::any_of(all.begin(), program, [](const auto& word) {
    return word.find("/dev/std") != std::string::npos || word.find("/fd/") != std::string::npos ||
           word == "-" || word.ends_with("=-");
  });
}

Arguments::const_iterator find_separator(const Arguments& all) {
  const bool is_run = !all.empty() && (all.front() == "run" || all.front() == "compare");
  return is_run ? std::find(all.begin(), all.end(), "--") : all.end();
}

CLI::App* add_run_command(CLI::App& app, const Arguments& all, int& exit_code) {
  CLI::App* command =
      app.add_subcommand("run", "Record a program and its children, and print the report");
  const auto options = std::make_shared<RunOptions>();
  add_recording_options(*command, *options);
  command
      ->add_flag("--pinpoint", options->pinpoint,
                 "if a block was damaged, run the program again with guard pages on its site to "
                 "name the instruction; the output of further runs is discarded, and they get "
                 "stdin only if it is a file")
      ->group("Recording");
  OptionAdder(*command, "Recording")
      .add("--linger", "TIME",
           "how long to go on recording descendants that outlive the program; Ctrl-C ends the wait",
           [options](const std::string& text) {
             return wire::parse_duration(text, options->linger_us);
           })
      ->default_str(analysis::cat(options->linger_us / 1'000'000, "s"));
  add_verbose_flag(*command);
  add_analysis_options(*command, options->analysis);
  command->prefix_command();
  command->footer(
      "The exit status is the program's (128 + the signal if one ended it), 126 or 127 if it\n"
      "cannot be started, 125 if heapledger itself fails, and 23 in place of 0 if a gate fails.\n"
      "A flag overrides the variable in its description, which a bare preload reads too.");
  command->callback([command, options, &all, &exit_code] {
    take_program(all, find_separator(all), command->remaining(), *options);
    exit_code = run_program(*options);
  });
  return command;
}

void add_late_recording_options(CLI::App& command, Settings& settings) {
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    if (spec.applies_late()) add_recording_option(command, spec, settings);
  }
  command.get_option("--mode")->default_str("track")->description(
      "track records every allocation, and sample a few; only a process with the preload can have "
      "full, and it keeps that unless this is given");
  command.get_option("--leak-scan")
      ->default_str("off")
      ->description(
          "whether blocks are classified as lost or reachable at the end, and their holders found; "
          "this stops all of the program while its memory is read");
  add_verbose_flag(command);
}

void add_attach_command(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand(
      "attach", "Record a running process, print the report, and leave it running");
  const auto options = std::make_shared<AttachOptions>();
  const OptionAdder adder(*command, "Options");
  adder.add("--pid", "PID", "the process", positive_number(options->pid, INT32_MAX))->required();
  adder.add("--duration", "TIME",
            "how long to record; without it, until Ctrl-C or the end of the process",
            [options](const std::string& text) {
              uint64_t microseconds = 0;
              if (!wire::parse_duration(text, microseconds)) return false;
              options->duration = std::chrono::milliseconds(microseconds / 1000);
              return true;
            });
  adder.add_path(
      "--collector", "ADDRESS",
      "stream to the collector at unix:PATH or tcp:HOST:PORT instead, and print no report",
      options->collector);
  adder.add_path("--token-file", "FILE",
                 "holds that collector's token; defaults to HEAPLEDGER_TOKEN", options->token_file);
  add_trust_seccomp_flag(adder, options->trusts_seccomp);
  add_late_recording_options(*command, options->recording);
  add_analysis_options(*command, options->analysis);
  command->footer(
      "The report goes to stdout. The exit status is 1 if the process cannot be recorded.");
  command->callback([options, &exit_code] { exit_code = attach_to_process(*options); });
}

void add_compare_command(CLI::App& app, const Arguments& all, int& exit_code) {
  CLI::App* command =
      app.add_subcommand("compare", "Record a program in two environments, and show what changed");
  const auto options = std::make_shared<RunOptions>();
  const auto settings = std::make_shared<std::array<Arguments, 2>>();
  const auto check = [](const std::string& setting) {
    return setting.find('=') != std::string::npos && setting[0] != '=' ? "" : "expected NAME=VALUE";
  };
  for (const auto& [run, list] :
       {std::pair("old", &settings->front()), {"new", &settings->back()}}) {
    command
        ->add_option(std::string("--") + run + "-env", *list,
                     std::string("a variable of the ") + run + " run; may be repeated")
        ->check(check)
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
  }
  add_recording_options(*command, *options);
  add_diff_options(*command, options->analysis);
  command->prefix_command();
  command->footer(
      command->get_footer() +
      "\nThe program's output goes to stderr. The ledgers end in .old.ledger and .new.ledger.");
  command->callback([command, options, settings, &all, &exit_code] {
    take_program(all, find_separator(all), command->remaining(), *options);
    exit_code = compare(*settings, *options);
  });
}

// The parser's own words, except for the mistakes that first-time users make.
std::string explain_bad_call(const CLI::App& app, const Arguments& all,
                             const CLI::ParseError& error) {
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr) return error.what();
  if (!app.get_subcommands().empty()) {
    const bool means_out = std::ranges::count(app.remaining(/*recurse=*/true), "-o") != 0 &&
                           app.get_subcommands().front()->get_option_no_throw("--out") != nullptr;
    return means_out ? "this command has no -o; the report goes to --out FILE" : error.what();
  }
  const std::string word = analysis::printable(all[all.size() > 1 && all[0] == "--" ? 1 : 0]);
  if (word.starts_with('-')) return error.what();
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return analysis::cat("'", word, "' is not a command; the commands are ",
                       analysis::join_words(names),
                       ".\nTo record a program: heapledger run -- PROGRAM [ARG]...");
}

int dispatch(const Arguments& all) {
  if (all.size() == 1 && all.front() == doctor::kGpuTrialArgument)
    return doctor::act_as_gpu_trial();
  if (all.size() == 1 && all.front() == doctor::kTrialArgument) {
    doctor::act_as_trial();
    return 0;
  }
  CLI::App app(
      "Finds leaks and heap corruption in unmodified programs, and says which library "
      "they belong to.",
      "heapledger");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "heapledger " HEAPLEDGER_VERSION " (ledger format " +
                                        std::to_string(wire::kFormatVersion) + ")");
  for (const auto& [flag, write] : kManualForms) app.add_flag(flag)->group("");
  app.require_subcommand(0, 1);
  int exit_code = 0;
  const CLI::App* run = add_run_command(app, all, exit_code);
  add_attach_command(app, exit_code);
  add_analysis_commands(app, exit_code);
  add_compare_command(app, all, exit_code);
  add_collector_commands(app, exit_code);
  app.footer(
      "Commands other than run exit with 2 for a bad call or unreadable input, and with 23\n"
      "if a gate fails. A SIZE is like 64K, 10MB or 1.5 GiB, always in powers of 1024. A TIME is\n"
      "like 40ms, 2s or 1h30m; a number alone is of seconds.");

  try {
    app.parse(Arguments(std::make_reverse_iterator(find_separator(all)), all.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    tell(explain_bad_call(app, all, error) + "\nSee 'heapledger " +
         (chosen.empty() ? "" : chosen.front()->get_name() + " ") + "--help'.");
    return run->parsed() ? kExitRunFailed : kExitBadCall;
  }
  if (!app.get_subcommands().empty()) return exit_code;
  for (const auto& [flag, write] : kManualForms) {
    if (app.count(flag) == 0) continue;
    std::fputs(write(describe(app, HEAPLEDGER_VERSION)).c_str(), stdout);
    return 0;
  }
  std::fputs(app.help().c_str(), stderr);
  return kExitBadCall;
}

}  // namespace
}  // namespace heapledger::cli

int main(int argc, char** argv) {
  return heapledger::cli::dispatch({argv + std::min(argc, 1), argv + argc});
}
