#include "analysis/rules/baseline_file.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>

#include "analysis/base/text.h"
#include "analysis/base/text_file.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

constexpr std::array<std::string_view, 8> kBaselineKinds = {
    kLostKind,        kGrowsKind,    "overflow",     "underflow",
    "use_after_free", "double_free", "invalid_free", "mismatched_free"};

// Returns the cause of an error, or nothing.
std::string parse_baseline_line(std::string_view rest, BaselineEntry& entry) {
  constexpr ptrdiff_t kFields = 5;
  if (std::ranges::count(rest, '|') != kFields - 1)
    return "expected KIND | AMOUNT | OWNER | ENTRY | CALLER, found " + in_quotes(rest);
  const auto next = [&] {
    const std::string_view field = trimmed(wire::take_until(rest, '|'));
    return std::string(field == "-" ? "" : field);
  };
  KnownCause& cause = entry.cause;
  cause.kind = absl::AsciiStrToLower(next());
  const std::string amount = next();
  cause.owner = next();
  cause.entry = next();
  cause.caller = next();
  if (std::ranges::count(kBaselineKinds, cause.kind) == 0)
    return "the kind is lost, grows or that of a heap error, not " + in_quotes(cause.kind);
  if (cause.is_finding() ? !wire::parse_number(amount, 10, entry.amount)
                         : !wire::parse_size(amount, entry.amount)) {
    return cat(in_quotes(amount), " is not a ", cause.is_finding() ? "count" : "size");
  }
  return cause.owner.empty() ? "the owner is missing" : "";
}

}  // namespace

uint64_t with_tolerance(std::string_view kind, uint64_t amount) {
  // What a run gains depends on how long it takes, and on when the model lets growth begin.
  const uint64_t more = kind == kGrowsKind  ? amount
                        : kind == kLostKind ? std::clamp<uint64_t>(amount / 5, 64, 1 << 20)
                                            : amount / 5;
  return amount + std::min(more, UINT64_MAX - amount);
}

std::string baseline_field(std::string_view name) {
  std::string field(trimmed(printable(name)));
  std::ranges::replace(field, '|', '!');
  std::ranges::replace(field, '#', '_');
  return field == "-" ? "" : field;
}

std::string baseline_text(const std::map<KnownCause, uint64_t>& amounts) {
  std::string text =
      "# A heapledger baseline: the most that one process had of each cause.\n"
      "# kind | amount | owner | entered by | called from\n";
  const auto or_dash = [](const std::string& field) { return field.empty() ? "-" : field; };
  for (const auto& [cause, amount] : amounts) {
    text += cat(cause.kind, " | ", cause.is_finding() ? cat(amount) : format_bytes(amount), " | ",
                cause.owner, " | ", or_dash(cause.entry), " | ", or_dash(cause.caller), "\n");
  }
  return text;
}

absl::StatusOr<std::vector<BaselineEntry>> parse_baseline(std::string_view text,
                                                          std::string_view file) {
  std::vector<BaselineEntry> entries;
  for (const Line& line : meaningful_lines(text)) {
    BaselineEntry& entry = entries.emplace_back();
    entry.rule.name = without_comment(line.text);
    entry.rule.file = file;
    entry.rule.line = line.number;
    const std::string cause = parse_baseline_line(entry.rule.name, entry);
    if (!cause.empty()) return line_error(file, line, cause);
  }
  return entries;
}

}  // namespace heapledger::analysis
