// The options that run, report and diff share.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile/gates.h"
#include "analysis/profile/selection.h"
#include "analysis/profile/summary.h"
#include "analysis/symbols/annotate.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace heapledger::cli {

enum class Format : uint8_t { kText, kJson, kHtml, kPprof, kFolded, kJunit, kMarkdown };

struct AnalysisOptions {
  bool quiet = false;
  Format format = Format::kText;
  std::string out;
  std::string generated_suppressions;
  std::string written_baseline;
  bool wants_private = false;
  analysis::SymbolOptions symbols;
  analysis::ProfileOptions profile;
  std::optional<analysis::MomentChoice> since;
  analysis::Selection selection;
  analysis::View view;
  analysis::Gates gates;
  std::optional<std::array<double, 2>> work;  // For a diff: how much each run did.
  std::vector<std::string> rule_files;        // Of scopes, suppressions and baselines.
  std::vector<std::string> scope_rule_texts;
  // Rule files may be pipes, so they are read once, while parsing. This is the first failure.
  absl::Status file_status;

  // Whether the report is made to be passed on, and so lacks arguments and heap contents.
  [[nodiscard]] bool is_for_others() const {
    return format >= Format::kHtml &&
           (format == Format::kPprof || format == Format::kFolded || !wants_private);
  }
};

class OptionAdder;

void add_debug_dir_option(const OptionAdder& adder, AnalysisOptions& options);

void add_suppressions_option(const OptionAdder& adder, AnalysisOptions& options);

// Only --scopes, --sysroot and --debug-dir.
void add_symbol_options(const OptionAdder& adder, AnalysisOptions& options);

void add_analysis_options(CLI::App& command, AnalysisOptions& options);

// The further options of diff and compare.
void add_diff_options(CLI::App& command, AnalysisOptions& options);

// Whatever would otherwise fail only after the program has run.
absl::Status check_analysis_options(const AnalysisOptions& options);

// Takes the scope rules that the ledgers were recorded with, unless the options have their own.
absl::Status inherit_scope_rules(std::span<const ledger::Ledger* const> ledgers,
                                 AnalysisOptions& options);

// What cannot be checked before the run, since a library without a rule is named after its file.
absl::Status check_typed_names(const AnalysisOptions& options,
                               std::span<const analysis::Profile* const> profiles);

}  // namespace heapledger::cli
