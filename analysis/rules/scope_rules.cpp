#include "analysis/rules/scope_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <span>

#include "analysis/base/embedded_files.h"
#include "analysis/base/text.h"
#include "analysis/base/text_file.h"
#include "collector/wire/option_values.h"

namespace heapledger::analysis {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool is_quote(char c) { return c == '"' || c == '\''; }

constexpr size_t kMostSections = 4096;

// Reads one file into `rules`. Its functions return the cause of an error, or nothing.
class RuleParser {
 public:
  explicit RuleParser(ScopeRules& rules) : rules_(rules) {}

  std::string parse(std::string_view line) {
    if (line[0] == '[')
      return open_section(trimmed(line.substr(0, line.find('#', line.find(']')))));
    const size_t equals = line.find('=');
    if (equals == kNone) return "expected [SCOPE] or KEY = PATTERN, found " + in_quotes(line);
    if (keys_.empty()) return "a rule must come after a [SCOPE] line";
    const std::string key = absl::AsciiStrToLower(std::string(trimmed(line.substr(0, equals))));
    const std::string_view value = trimmed(line.substr(equals + 1));
    if (value.empty()) return in_quotes(key) + " has no value";
    if (key == "role" && scope_ != nullptr) {
      const bool known = wire::parse_choice(
          unquoted(without_comment(value)),
          {"library", "helper", "scheduler", "test-runner", "device-runtime"}, scope_->role);
      return known ? ""
                   : "role is library, helper, scheduler, test-runner or device-runtime, not " +
                         in_quotes(value);
    }
    const auto found = std::ranges::find(keys_, key, &Key::name);
    if (found == keys_.end()) return unknown_key(key);
    if (!found->is_list) return add_text(value, *found->patterns);
    const size_t known = found->patterns->size();
    std::string cause = add_list(value, *found->patterns);
    for (std::string& pattern : std::span(*found->patterns).subspan(known)) {
      if (cause.empty()) cause = normalise(key, pattern);
    }
    return cause;
  }

 private:
  struct Key {
    std::string name;
    Patterns* patterns;
    bool is_list = true;
  };

  std::string open_section(std::string_view line) {
    if (line.back() != ']') return "a scope's name must end with ]";
    const std::string name(unquoted(trimmed(line.substr(1, line.size() - 2))));
    if (name.empty()) return "a scope needs a name";
    if (rules_.scopes.size() + rules_.pools.size() >= kMostSections)
      return "there may be " + format_count(kMostSections) + " scopes and pools at most";
    scope_ = nullptr;
    if (absl::EqualsIgnoreCase(name, "system")) {
      keys_ = {{"module", &rules_.system.modules},
               {"loader", &rules_.system.loaders},
               {"keeper", &rules_.system.keepers}};
    } else if (absl::EqualsIgnoreCase(name, "plumbing")) {
      keys_ = {{"module", &rules_.plumbing.modules},       {"symbol", &rules_.plumbing.symbols},
               {"source", &rules_.plumbing.sources},       {"crate", &rules_.plumbing.crates},
               {"invoker", &rules_.plumbing.invokers},     {"heap", &rules_.plumbing.heaps},
               {"allocator", &rules_.plumbing.allocators}, {"bridge", &rules_.plumbing.bridges}};
    } else if (absl::StartsWithIgnoreCase(name, "pool:")) {
      const std::string pool_name(trimmed(std::string_view(name).substr(name.find(':') + 1)));
      if (pool_name.empty()) return "a pool needs a name";
      PoolRule& pool = promote(rules_.pools, own_pools_, pool_name);
      keys_ = {{"symbol", &pool.symbols},
               {"module", &pool.modules},
               {"heap", &pool.heaps},
               {"switch", &pool.switches, false}};
    } else {
      scope_ = &promote(rules_.scopes, own_scopes_, name);
      keys_ = {{"module", &scope_->modules},        {"symbol", &scope_->symbols},
               {"source", &scope_->sources},        {"string", &scope_->strings, false},
               {"marker", &scope_->markers, false}, {"version", &scope_->versions, false},
               {"package", &scope_->packages},      {"device-module", &scope_->device_modules}};
    }
    return "";
  }

  // Puts the section after this file's earlier ones, which `own` counts, and before all others.
  template <class Rule>
  static Rule& promote(std::vector<Rule>& all, ptrdiff_t& own, const std::string& name) {
    auto found = std::ranges::find_if(
        all, [&](const Rule& rule) { return absl::EqualsIgnoreCase(rule.name, name); });
    if (found == all.end()) {
      all.emplace_back().name = name;
      found = all.end() - 1;
    }
    if (found < all.begin() + own) return *found;
    std::rotate(all.begin() + own, found, found + 1);
    return all[own++];
  }

  [[nodiscard]] std::string unknown_key(const std::string& key) const {
    std::vector<std::string> names(keys_.size());
    std::ranges::transform(keys_, names.begin(), &Key::name);
    if (scope_ != nullptr) names.emplace_back("role");
    return "unknown key " + in_quotes(key) + "; this section takes " + join_words(names);
  }

  static std::string add_list(std::string_view value, Patterns& patterns) {
    while (!value.empty() && value[0] != '#') {
      const size_t closing = is_quote(value[0]) ? value.find(value[0], 1) : 0;
      if (closing == kNone) return "a quote is not closed: " + std::string(value);
      const size_t length = std::min(value.find_first_of(" \t,", closing), value.size());
      const std::string_view pattern = unquoted(value.substr(0, length));
      if (!pattern.empty()) patterns.emplace_back(pattern);
      value.remove_prefix(std::max<size_t>(length, 1));
    }
    return "";
  }

  // To the form in which names are compared.
  static std::string normalise(std::string_view key, std::string& pattern) {
    if (key == "package") {
      absl::AsciiStrToLower(&pattern);
      std::ranges::replace(pattern, '_', '-');
    }
    if (key != "symbol" && key != "keeper" && key != "invoker" && key != "allocator") return "";
    if (pattern.find("operator") != kNone || pattern.find("(anonymous)") != kNone) return "";
    if (pattern.ends_with("()") && pattern.size() > 2) pattern.resize(pattern.size() - 2);
    return pattern.find_first_of("(<") == kNone
               ? ""
               : in_quotes(pattern) +
                     " can never match: leave out its parameters and template arguments";
  }

  static std::string add_text(std::string_view value, Patterns& patterns) {
    value = unquoted(value);
    if (longest_literal(value).size() < kMinLiteralBytes) {
      return in_quotes(value) + " is too vague: it needs " + std::to_string(kMinLiteralBytes) +
             " characters in a row that are not wildcards";
    }
    patterns.emplace_back(value);
    return "";
  }

  ScopeRules& rules_;
  ScopeRule* scope_ = nullptr;
  std::vector<Key> keys_;  // Of the current section.
  ptrdiff_t own_scopes_ = 0;
  ptrdiff_t own_pools_ = 0;
};

}  // namespace

const ScopeRules& ScopeRules::builtin() {
  static const ScopeRules rules = [] {
    ScopeRules parsed;
    parsed.add(builtin_scopes_text(), "builtin.scopes").IgnoreError();  // A test checks it.
    return parsed;
  }();
  return rules;
}

absl::Status ScopeRules::add(std::string_view text, std::string_view file) {
  RuleParser parser(*this);
  for (const Line& line : meaningful_lines(text)) {
    const std::string cause = parser.parse(line.text);
    if (!cause.empty()) return line_error(file, line, cause);
  }
  for (const PoolRule& pool : pools) {
    if (!pool.symbols.empty() || !pool.modules.empty()) continue;
    return absl::InvalidArgumentError(
        printable(cat(file, ": the pool ", in_quotes(pool.name), " needs a symbol or a module")));
  }
  return absl::OkStatus();
}

const ScopeRule* ScopeRules::find(Patterns ScopeRule::*kind, std::string_view text) const {
  for (const ScopeRule& scope : scopes) {
    if (matches_any(scope.*kind, text)) return &scope;
  }
  return nullptr;
}

const ScopeRule* ScopeRules::find_module(std::string_view soname, std::string_view path) const {
  for (const ScopeRule& scope : scopes) {
    if (matches_module(scope.modules, soname, path)) return &scope;
  }
  return nullptr;
}

bool ScopeRules::is_system_module(std::string_view soname, std::string_view path) const {
  return matches_module(system.modules, soname, path) ||
         matches_module(system.loaders, soname, path);
}

uint64_t ScopeRules::evidence_digest() const {
  uint64_t digest = 1;
  for (const ScopeRule& scope : scopes) {
    for (const Patterns* patterns :
         {&scope.modules, &scope.symbols, &scope.strings, &scope.markers, &scope.versions}) {
      digest = stable_hash(scope.name, digest);
      for (const std::string& pattern : *patterns) digest = stable_hash(pattern, digest);
    }
  }
  return digest;
}

bool matches_module(const Patterns& patterns, std::string_view soname, std::string_view path) {
  return matches_any(patterns, soname) || matches_any(patterns, base_name(path)) ||
         std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return pattern.find('/') != kNone && glob_match(pattern, path);
         });
}

std::string library_version(std::string_view soname, std::string_view path) {
  for (std::string_view name : {base_name(path), soname}) {
    const size_t suffix = name.find(".so.");
    if (suffix == kNone && name.ends_with(".so")) name.remove_suffix(3);
    const size_t start = suffix != kNone ? suffix + 4 : name.rfind('-') + 1;
    const std::string_view version =
        name.substr(start, name.find_first_not_of("0123456789.", start) - start);
    if (start != 0 && !version.empty()) return std::string(version);
  }
  return "";
}

std::string library_name(std::string_view soname, std::string_view path) {
  std::string_view name = base_name(soname.empty() ? path : soname);
  name = name.substr(0, std::min(name.find(".so."), name.find(".cpython-")));
  if (name.ends_with(".so")) name.remove_suffix(3);
  // libLLVM-14, libglib-2.0
  const size_t dash = name.find_last_not_of("0123456789.");
  if (dash != kNone && dash != 0 && name[dash] == '-') name = name.substr(0, dash);
  return name.empty() ? "unknown" : std::string(name);
}

}  // namespace heapledger::analysis
