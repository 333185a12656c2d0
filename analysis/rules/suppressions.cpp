#include "analysis/rules/suppressions.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <span>

#include "analysis/base/text.h"
#include "analysis/base/text_file.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    if (wire::is_word(word, wire::take_until(words, ' '))) return true;
  }
  return false;
}

// One file often serves several sanitizers.
bool is_for_other_sanitizer(std::string_view type) {
  return is_among(
      type,
      "interceptor_name interceptor_via_fun interceptor_via_lib odr_violation race race_top thread "
      "mutex signal deadlock called_from_lib vptr_check undefined null nullability-arg "
      "nullability-assign nullability-return pointer-overflow alignment object-size "
      "signed-integer-overflow unsigned-integer-overflow integer-divide-by-zero "
      "float-divide-by-zero invalid-builtin-use invalid-objc-cast "
      "implicit-unsigned-integer-truncation implicit-signed-integer-truncation "
      "implicit-integer-sign-change shift shift-base shift-exponent bounds local-bounds "
      "unreachable "
      "return vla-bound float-cast-overflow bool enum function returns-nonnull-attribute "
      "nonnull-attribute vptr cfi");
}

// LeakSanitizer's patterns match anywhere unless ^ and $ anchor them.
std::string anchored_glob(std::string_view pattern) {
  const bool at_start = pattern.starts_with('^');
  const bool at_end = pattern.ends_with('$');
  pattern.remove_prefix(at_start ? 1 : 0);
  pattern.remove_suffix(at_end ? 1 : 0);
  return cat(at_start ? "" : "*", pattern, at_end ? "" : "*");
}

class SuppressionParser {
 public:
  SuppressionParser(std::string_view file, std::vector<Suppression>& rules)
      : file_(file), rules_(rules) {}

  absl::Status parse(std::span<const Line> lines) {
    while (!lines.empty()) {
      size_t length = 1;
      absl::Status status;
      if (without_comment(lines[0].text) == "{") {
        const auto end = std::ranges::find_if(lines.subspan(1), [](const Line& line) {
          return without_comment(line.text) == "}" || without_comment(line.text) == "{";
        });
        if (end == lines.end() || end->text.starts_with('{'))
          return error(lines[0], "this { has no }");
        length = end - lines.begin() + 1;
        status = parse_entry(lines.first(length));
      } else {
        status = parse_line(lines[0]);
      }
      if (!status.ok()) return status;
      lines = lines.subspan(length);
    }
    return absl::OkStatus();
  }

 private:
  [[nodiscard]] absl::Status error(const Line& line, const std::string& cause) const {
    return line_error(file_, line, cause);
  }

  Suppression& add(Suppression::Kind kind, std::string_view name, const Line& line) {
    Suppression& rule = rules_.emplace_back();
    rule.kind = kind;
    rule.name = name;
    rule.file = file_;
    rule.line = line.number;
    return rule;
  }

  absl::Status parse_line(const Line& line) {
    std::string_view rest = unquoted(without_comment(line.text));
    const std::string type =
        absl::AsciiStrToLower(std::string(trimmed(wire::take_until(rest, ':'))));
    const std::string_view pattern = unquoted(trimmed(rest));
    if (is_for_other_sanitizer(type)) return absl::OkStatus();
    if (type != "leak" && type != "scope") {
      return error(line, "expected leak:PATTERN, scope:NAME or {, found " + in_quotes(line.text));
    }
    if (pattern.empty()) return error(line, cat(type, ": needs a pattern; * matches everything"));
    if (type == "leak") {
      add(Suppression::Kind::kAnyFrame, line.text, line).glob = anchored_glob(pattern);
    } else {
      add(Suppression::Kind::kScope, line.text, line).glob = pattern;
    }
    return absl::OkStatus();
  }

  // `lines` include both braces.
  absl::Status parse_entry(std::span<const Line> lines) {
    if (lines.size() < 5) return error(lines[0], "an entry needs a name, TOOL:KIND and a frame");
    std::string_view kind = without_comment(lines[2].text);
    const std::string tools = absl::AsciiStrToLower(std::string(wire::take_until(kind, ':')));
    kind = trimmed(kind);
    if (kind.empty() || tools == "fun" || tools == "obj" || tools == "match-leak-kinds") {
      return error(lines[2],
                   "expected TOOL:KIND, such as Memcheck:Leak, after the entry's name; found " +
                       in_quotes(lines[2].text));
    }
    const bool is_leak = wire::is_word(kind, "leak");
    const bool is_ours = is_among(kind, "leak free");
    const bool is_memchecks = tools.find("memcheck") != std::string::npos;
    const std::string family(kind.substr(0, kind.find_first_of("0123456789")));
    if (is_ours
            ? !is_memchecks
            : is_memchecks &&
                  !is_among(family,
                            "addr value cond param overlap jump user coremem mempool "
                            "fishyvalue realloczero badalign badsize sizemismatch alignmismatch")) {
      return error(lines[2],
                   "expected Memcheck:Leak, Memcheck:Free or another of Valgrind's kinds, found " +
                       in_quotes(lines[2].text));
    }
    if (!is_ours) return absl::OkStatus();
    Suppression& rule = add(is_leak ? Suppression::Kind::kLeakStack : Suppression::Kind::kFreeStack,
                            lines[1].text, lines[0]);
    if (const size_t start = rule.name.rfind(kCeilingStart); start != std::string::npos) {
      std::string_view amount = std::string_view(rule.name).substr(start + kCeilingStart.size());
      if (!wire::parse_size(wire::take_until(amount, ']'), rule.ceiling.emplace()))
        return error(lines[1], "expected [at most SIZE], or for bad frees [at most COUNT]");
    }
    for (const Line& line : lines.subspan(3, lines.size() - 4)) {
      const std::string cause = parse_entry_line(without_comment(line.text), rule);
      if (!cause.empty()) return error(line, cause);
    }
    return rule.frames.empty() ? error(lines[0], "this entry has no frame") : absl::OkStatus();
  }

  // This and the next return the cause of an error, or nothing.
  static std::string parse_entry_line(std::string_view text, Suppression& rule) {
    using Kind = FramePattern::Kind;
    std::string_view value = text;
    const std::string key =
        absl::AsciiStrToLower(std::string(trimmed(wire::take_until(value, ':'))));
    value = unquoted(trimmed(value));
    if (key == "match-leak-kinds") return parse_classes(value, rule.classes);
    if (text == "...") {
      rule.frames.emplace_back();
    } else if (key == "fun" && !value.empty()) {
      rule.frames.push_back({Kind::kFunction, std::string(value.substr(0, value.find('@')))});
    } else if (key == "obj" && !value.empty()) {
      rule.frames.push_back({Kind::kObject, std::string(value)});
    } else if (key == "src" && !value.empty()) {
      const std::string file(wire::take_until(value, ':'));
      uint64_t line = 0;
      if (!value.empty() && (!wire::parse_number(value, 10, line) || line > UINT32_MAX)) {
        return in_quotes(value) + " is not a line number";
      }
      rule.frames.push_back({Kind::kSource, file, static_cast<uint32_t>(line)});
    } else {
      return "expected fun:NAME, obj:PATH, src:FILE[:LINE] or ..., found " + in_quotes(text);
    }
    return "";
  }

  static std::string parse_classes(std::string_view list, uint8_t& classes) {
    constexpr std::array<uint8_t, 6> kSets = {kDefinite,  kIndirect,   kPossible,
                                              kReachable, kAllClasses, 0};
    classes = 0;
    do {
      const std::string_view word = trimmed(wire::take_until(list, ','));
      size_t index = 0;
      if (!wire::parse_choice(
              word, {"definite", "indirect", "possible", "reachable", "all", "none"}, index)) {
        return "match-leak-kinds takes definite, indirect, possible, reachable, all or none, not " +
               in_quotes(word);
      }
      classes |= kSets[index];
    } while (!list.empty());
    return "";
  }

  std::string_view file_;
  std::vector<Suppression>& rules_;
};

}  // namespace

absl::Status parse_suppressions(std::string_view text, std::string_view file,
                                std::vector<Suppression>& rules) {
  return SuppressionParser(file, rules).parse(meaningful_lines(text));
}

}  // namespace heapledger::analysis
