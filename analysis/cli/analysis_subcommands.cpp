#include "analysis/cli/analysis_subcommands.h"

#include <array>
#include <memory>

#include "analysis/cli/diff_command.h"
#include "analysis/cli/doctor_command.h"
#include "analysis/cli/exit_status.h"
#include "analysis/cli/option_adder.h"
#include "analysis/cli/report_command.h"
#include "analysis/cli/scopes_command.h"
#include "analysis/cli/selection_options.h"

namespace heapledger::cli {
namespace {

void add_report_command(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("report", "Report on saved runs");
  const auto options = std::make_shared<AnalysisOptions>();
  const auto ledgers = std::make_shared<std::vector<std::string>>();
  command->add_option("LEDGER", *ledgers, "ledger files, or folders of them")
      ->type_name("")
      ->required();
  add_selection_options(*command, options->selection);
  add_analysis_options(*command, *options);
  command->callback([options, ledgers, &exit_code] { exit_code = report(*ledgers, *options); });
}

void add_diff_command(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand("diff", "Show what changed between two runs");
  const auto options = std::make_shared<AnalysisOptions>();
  const auto paths = std::make_shared<std::array<std::string, 2>>();
  command->add_option("OLD", (*paths)[0], "a ledger, or a folder of them")
      ->type_name("")
      ->required();
  command->add_option("NEW", (*paths)[1], "the same for the other run")->type_name("")->required();
  add_selection_options(*command, options->selection);
  add_diff_options(*command, *options);
  command->callback([options, paths, &exit_code] { exit_code = diff(*paths, *options); });
}

void add_scopes_command(CLI::App& app, int& exit_code) {
  CLI::App* command =
      app.add_subcommand("scopes", "Show which libraries are recognised inside a binary, and why");
  const auto options = std::make_shared<AnalysisOptions>();
  const auto binaries = std::make_shared<std::vector<std::string>>();
  command
      ->add_option("BINARY", *binaries,
                   "executables or shared libraries; without any, the built-in rules are printed")
      ->type_name("");
  add_symbol_options(OptionAdder(*command, "Options"), *options);
  command->callback(
      [options, binaries, &exit_code] { exit_code = show_scopes(*binaries, *options); });
}

void add_doctor_command(CLI::App& app, int& exit_code) {
  CLI::App* command = app.add_subcommand(
      "doctor", "Say whether recording will work here, and what will be missing");
  const auto options = std::make_shared<AnalysisOptions>();
  const auto subject = std::make_shared<DoctorSubject>();
  command
      ->add_option("PROGRAM", subject->program,
                   "is read, with the libraries that it needs, but not run")
      ->type_name("");
  const OptionAdder adder(*command, "Options");
  adder.add(
      "--pid", "PID",
      "say whether attach will work on this process, one of whose threads is stopped for a moment",
      positive_number(subject->pid, INT32_MAX));
  add_trust_seccomp_flag(adder, subject->trusts_seccomp);
  add_debug_dir_option(adder, *options);
  command->footer("The exit status is 1 if recording will not work; warnings leave it at 0.");
  command->callback([options, subject, &exit_code] {
    const absl::Status status = check_analysis_options(*options);
    exit_code =
        status.ok() ? run_doctor(*subject, options->symbols.search) : fail(kExitBadCall, status);
  });
}

}  // namespace

void add_analysis_commands(CLI::App& app, int& exit_code) {
  add_report_command(app, exit_code);
  add_diff_command(app, exit_code);
  add_scopes_command(app, exit_code);
  add_doctor_command(app, exit_code);
}

}  // namespace heapledger::cli
