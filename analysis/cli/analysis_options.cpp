#include "analysis/cli/analysis_options.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <optional>

#include "analysis/base/text.h"
#include "analysis/base/text_file.h"
#include "analysis/cli/delivery.h"
#include "analysis/cli/option_adder.h"
#include "analysis/profile/scope_names.h"
#include "analysis/rules/stored_rules.h"
#include "collector/os/descriptor.h"
#include "collector/wire/option_values.h"

namespace heapledger::cli {
namespace {

using analysis::cat;

std::optional<double> parse_decimal(std::string_view text) {
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  if (error != std::errc() || end != text.end() || !(value >= 0 && value < 1e12))
    return std::nullopt;
  return value;
}

bool parse_moment(std::string_view text, analysis::MomentChoice& moment) {
  constexpr std::string_view kMarkPrefix = "mark:";
  moment.mark = wire::is_word(text.substr(0, kMarkPrefix.size()), kMarkPrefix)
                    ? text.substr(kMarkPrefix.size())
                    : "";
  moment.kind = analysis::MomentChoice::Kind::kLastMark;
  if (!moment.mark.empty() || wire::parse_choice(text, {"end", "peak"}, moment.kind)) return true;
  moment.kind = analysis::MomentChoice::Kind::kTime;
  return wire::parse_duration(text, moment.time_us);
}

// Up to a comma, unless that lies within a number, as in "app=3,760 B".
std::string_view take_entry(std::string_view& list) {
  const auto is_digit = [&](size_t place) {
    return place < list.size() && absl::ascii_isdigit(list[place]);
  };
  size_t end = list.find(',');
  while (end != std::string_view::npos && is_digit(end - 1) && is_digit(end + 1) &&
         is_digit(end + 2) && is_digit(end + 3))
    end = list.find(',', end + 1);
  const std::string_view entry = list.substr(0, end);
  list.remove_prefix(std::min(entry.size() + 1, list.size()));
  return entry;
}

// A later gate of a kind replaces an earlier one.
bool parse_gates(std::string_view list, analysis::Gates& gates) {
  do {
    std::string_view size = take_entry(list);
    std::optional<uint64_t> floor;
    if (size.find('=') != std::string_view::npos) floor = 0;
    const std::string_view name = analysis::trimmed(wire::take_until(size, '='));
    if (floor && !wire::parse_size(analysis::trimmed(size), *floor)) return false;
    if (wire::is_word(name, "leak")) {
      gates.leak = true;
      gates.leak_floor = floor;
    } else if (wire::is_word(name, "growth")) {
      gates.growth = true;
      gates.growth_floor = floor;
    } else if (wire::is_word(name, "finding") && !floor) {
      gates.finding = true;
    } else {
      return false;
    }
  } while (!list.empty());
  return true;
}

// A later budget for a scope and heap replaces an earlier one.
bool parse_budgets(std::string_view list, std::vector<analysis::Budget>& budgets) {
  do {
    std::string_view size = take_entry(list);
    const std::string_view owner = wire::take_until(size, '=');
    const size_t at = owner.rfind('@');
    analysis::Budget budget = {std::string(analysis::trimmed(owner.substr(0, at)))};
    if (at != std::string_view::npos) {
      budget.heap = analysis::trimmed(owner.substr(at + 1));
      if (budget.heap.empty()) return false;
    }
    if (budget.scope.empty() || !wire::parse_size(analysis::trimmed(size), budget.bytes))
      return false;
    std::erase_if(budgets, [&](const analysis::Budget& other) {
      return other.scope == budget.scope && other.heap == budget.heap;
    });
    budgets.push_back(budget);
  } while (!list.empty());
  return true;
}

void add_suppressions(const std::string& path, AnalysisOptions& options) {
  std::vector<analysis::Suppression>& rules = options.profile.suppressions;
  const absl::StatusOr<std::string> text = analysis::read_text_file(path);
  options.file_status.Update(text.ok() ? analysis::parse_suppressions(*text, path, rules)
                                       : text.status());
  // A file without a rule yet may be filled by --generate-suppressions.
  if (!rules.empty() && rules.back().file == path) options.rule_files.push_back(path);
  // Valgrind's entries may name calls that are inlined within libc.
  options.symbols.system_lines |= std::ranges::any_of(
      rules, [](const analysis::Suppression& rule) { return !rule.frames.empty(); });
}

void add_baseline(const std::string& path, AnalysisOptions& options) {
  const absl::StatusOr<std::string> text = analysis::read_text_file(path);
  const auto entries = text.ok() ? analysis::parse_baseline(*text, path) : text.status();
  options.file_status.Update(entries.status());
  std::optional<std::vector<analysis::BaselineEntry>>& all = options.profile.baseline;
  if (!all) all.emplace();
  if (entries.ok()) all->insert(all->end(), entries->begin(), entries->end());
  options.rule_files.push_back(path);
}

absl::Status check_folder(const std::string& flag, const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return os::system_error(cat(flag, " ", path));
  return S_ISDIR(status.st_mode) ? absl::OkStatus()
                                 : os::system_error(cat(flag, " ", path), ENOTDIR);
}

absl::Status check_writable(const std::string& path) {
  if (path.empty() || path == "-") return absl::OkStatus();
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode)) return os::system_error("cannot write " + path, EISDIR);
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  return access((exists ? path : folder).c_str(), W_OK) == 0
             ? absl::OkStatus()
             : os::system_error("cannot write " + path);
}

}  // namespace

void add_debug_dir_option(const OptionAdder& adder, AnalysisOptions& options) {
  adder.add(
      "--debug-dir", "DIR",
      "a folder of debug files or unstripped binaries, by name or under .build-id; may be repeated",
      [&options](const std::string& path) {
        return !options.symbols.search.debug_dirs.emplace_back(path).empty();
      });
}

void add_suppressions_option(const OptionAdder& adder, AnalysisOptions& options) {
  adder.add("--suppressions", "FILE",
            "LeakSanitizer or Valgrind suppressions, and scope:NAME lines; may be repeated",
            [&options](const std::string& path) {
              add_suppressions(path, options);
              return true;
            });
}

void add_symbol_options(const OptionAdder& adder, AnalysisOptions& options) {
  adder.add("--scopes", "FILE",
            "more scope rules, which come before the built-in ones and replace those that the "
            "ledger was recorded with; may be repeated",
            [&options](const std::string& path) {
              const absl::StatusOr<std::string> text = analysis::read_text_file(path);
              options.file_status.Update(text.ok() ? options.symbols.rules.add(*text, path)
                                                   : text.status());
              if (text.ok()) options.scope_rule_texts.push_back(*text);
              options.rule_files.push_back(path);
              return true;
            });
  adder.add_path("--sysroot", "DIR",
                 "a copy of the recorded machine's files, searched before this machine's",
                 options.symbols.search.sysroot);
  add_debug_dir_option(adder, options);
}

void add_analysis_options(CLI::App& command, AnalysisOptions& options) {
  const OptionAdder adder(command, "Analysis");
  adder.add("--format", "text|json|html|pprof|folded|junit|markdown", "the form of the report",
            [&options](const std::string& value) {
              return wire::parse_choice(
                  value, {"text", "json", "html", "pprof", "folded", "junit", "markdown"},
                  options.format);
            });
  adder.add_path("--out", "FILE", "write the report there; - is stdout", options.out);
  adder.add_flag("--private",
                 "keep arguments and heap contents in HTML, JUnit and Markdown; only you can then "
                 "read the file",
                 options.wants_private);
  adder.add_flag("-q,--quiet", "write no report, except to --out", options.quiet);
  adder.add(
      "--at", "end|peak|TIME|mark:NAME", "the moment from which outstanding bytes are taken",
      [&options](const std::string& value) { return parse_moment(value, options.profile.at); });
  adder.add("--since", "peak|TIME|mark:NAME",
            "show what was gained from that moment until --at, as a diff",
            [&options](const std::string& value) {
              using Kind = analysis::MomentChoice::Kind;
              analysis::MomentChoice& since = options.since.emplace();
              if (!parse_moment(value, since)) return false;
              if (since.kind == Kind::kLastMark) since.kind = Kind::kFirstMark;
              return since.kind != Kind::kEnd;
            });
  adder.add("--scope", "NAME", "list only the sites that this scope owns; may be repeated",
            [&options](const std::string& name) {
              return !options.view.scopes.emplace_back(name).empty();
            });
  adder.add("--heap", "NAME",
            "list only this heap; also the one that pprof, folded, the flame graph and --at peak "
            "are about, which is otherwise malloc",
            [&options](const std::string& name) {
              options.view.heap = options.profile.at.heap = name;
              return !name.empty();
            });
  adder.add("--top", "N", "how many entries each list has at most",
            [&options](const std::string& value) {
              return wire::parse_number(value, 10, options.view.top.emplace());
            });
  adder.add_flag("--all-sites",
                 "list every site by itself with its whole stack, also those that hold nothing",
                 options.view.all_sites);
  adder.add("--max-sites", "N",
            "in JSON, keep each process's N most important sites: those with findings, growth, "
            "lost bytes, and then the largest",
            [&options](const std::string& value) {
              return wire::parse_number(value, 10, options.view.max_sites.emplace());
            });
  adder.add_flag("--shared-frames", "in JSON, write each frame once, and a stack as a number",
                 options.view.shares_frames);
  add_suppressions_option(adder, options);
  adder.add_path(
      "--generate-suppressions", "FILE",
      "write rules for the leaks, growth and bad frees that are not suppressed yet; - is stdout",
      options.generated_suppressions);
  adder.add("--baseline", "FILE", "count only what is new, or beyond the amounts in this file",
            [&options](const std::string& path) {
              add_baseline(path, options);
              return true;
            });
  adder.add("--write-baseline", "FILE",
            "save what the run loses, grows and gets wrong, with amounts; - is stdout",
            [&options](const std::string& path) {
              if (!options.profile.baseline) options.profile.baseline.emplace();
              return !(options.written_baseline = path).empty();
            });
  add_symbol_options(adder, options);
  adder.add_flag(
      "--system-lines",
      "also read lines and inlined calls within libc, libstdc++ and Python, which is slower",
      options.symbols.system_lines);
  adder.add("--fail-on", "leak[=SIZE],growth[=SIZE],finding",
            "exit with 23 if any of these remains after suppressions, or cannot be checked; with a "
            "SIZE, only above that many bytes lost, or gained over the run",
            [&options](const std::string& value) { return parse_gates(value, options.gates); });
  adder.add(
      "--budget", "SCOPE[@HEAP]=SIZE",
      "exit with 23 if the scope has more outstanding in that heap, or else in malloc and mmap "
      "together; may be repeated",
      [&options](const std::string& value) { return parse_budgets(value, options.gates.budgets); });
}

void add_diff_options(CLI::App& command, AnalysisOptions& options) {
  add_analysis_options(command, options);
  for (const char* name : {"--generate-suppressions", "--since", "--baseline", "--write-baseline",
                           "--max-sites", "--shared-frames"})
    command.remove_option(command.get_option(name));
  OptionAdder(command, "Analysis")
      .add("--per", "OLD_N,NEW_N",
           "how much work each run did: changes are divided by it, and for two runs of the same "
           "binaries given per iteration",
           [&options](std::string_view rest) {
             const double before = parse_decimal(wire::take_until(rest, ',')).value_or(0);
             const double after = parse_decimal(rest).value_or(0);
             options.work = {before, after};
             return before >= 1e-6 && after >= 1e-6;
           });
  command.footer(
      "Gates apply only to what is new or grew; a budget limits how much the scope may add.");
}

absl::Status check_analysis_options(const AnalysisOptions& options) {
  absl::Status status = options.file_status;
  const analysis::Gates& gates = options.gates;
  // Leaks, trends and findings are those of the whole run, so they would be the same at both ends.
  if (options.since && (gates.leak || gates.growth || gates.finding ||
                        !options.generated_suppressions.empty() || options.profile.baseline)) {
    status.Update(
        absl::InvalidArgumentError("--since works with --budget, but not with --fail-on, "
                                   "--generate-suppressions or baselines"));
  }
  const analysis::SearchPath& search = options.symbols.search;
  if (!search.sysroot.empty()) status.Update(check_folder("--sysroot", search.sysroot));
  for (const std::string& folder : search.debug_dirs)
    status.Update(check_folder("--debug-dir", folder));
  status.Update(check_writable(options.out));
  status.Update(check_writable(options.generated_suppressions));
  status.Update(check_writable(options.written_baseline));
  for (const std::string& path : options.rule_files) {
    status.Update(check_not_replaced("the rules in", path, options));
  }
  return status;
}

absl::Status inherit_scope_rules(std::span<const ledger::Ledger* const> ledgers,
                                 AnalysisOptions& options) {
  if (!options.scope_rule_texts.empty()) return absl::OkStatus();
  return analysis::add_stored_scope_rules(ledgers, options.symbols.rules);
}

absl::Status check_typed_names(const AnalysisOptions& options,
                               std::span<const analysis::Profile* const> profiles) {
  absl::Status status;
  for (const std::string& name : options.view.scopes) {
    status.Update(analysis::check_scope_name("--scope", name, options.symbols.rules, profiles));
  }
  const auto check_heap = [&](std::string_view flag, const std::string& name) {
    if (!name.empty())
      status.Update(analysis::check_heap_name(flag, name, options.symbols.rules, profiles));
  };
  check_heap("--heap", options.view.heap);
  for (const analysis::Profile* profile : profiles) {
    status.Update(analysis::check_mark("--at", options.profile.at, profile->ledger()));
    if (options.since)
      status.Update(analysis::check_mark("--since", *options.since, profile->ledger()));
  }
  for (const analysis::Budget& budget : options.gates.budgets) {
    check_heap("--budget", budget.heap);
    status.Update(
        analysis::check_scope_name("--budget", budget.scope, options.symbols.rules, profiles));
  }
  return status;
}

}  // namespace heapledger::cli
