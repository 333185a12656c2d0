#include "interposer/heap/guard_rules.h"

#include "interposer/heap/guarded_blocks.h"
#include "interposer/heap/sampling.h"
#include "interposer/platform/text.h"
#include "interposer/process/process.h"
#include "interposer/stack/modules.h"
#include "interposer/stack/stack_tree.h"

namespace heapledger::guard_rules {
namespace {

using Kind = wire::GuardRule::Kind;

bool any_rule(Kind kind, FunctionRef<bool(const wire::GuardRule&)> selects) {
  bool found = false;
  wire::for_each_guard_rule(options().guard, [&](const wire::GuardRule& rule) {
    found = found || (rule.kind == kind && selects(rule));
  });
  return found;
}

struct BlockRules {
  bool is_read = false;
  bool has_sizes = false;
  uint64_t one_in = 0;
};

// First called for the first site, under the tables lock.
const BlockRules& block_rules() {
  static constinit BlockRules rules;
  if (rules.is_read) return rules;
  wire::for_each_guard_rule(options().guard, [](const wire::GuardRule& rule) {
    rules.has_sizes |= rule.kind == Kind::kSize;
    if (rule.kind == Kind::kSample && rule.one_in - 1 < rules.one_in - 1)
      rules.one_in = rule.one_in;
  });
  rules.is_read = true;
  return rules;
}

bool has_module(uint32_t stack, std::string_view glob) {
  bool found = false;
  uint32_t previous = 0;
  stack_tree::for_each_frame(stack, [&](const wire::Location& location) {
    if (found || location.module == 0 || location.module == previous) return;
    previous = location.module;
    const wire::Module& module = modules::get(location.module).record;
    found = glob_matches(glob, module.path) || glob_matches(glob, base_name(module.path)) ||
            glob_matches(glob, module.soname);
  });
  return found;
}

}  // namespace

bool select_site(uint32_t stack, wire::Entry entry) {
  return any_rule(Kind::kSite,
                  [&](const wire::GuardRule& rule) {
                    return rule.site_id == stack_tree::site_id(stack, entry);
                  }) ||
         any_rule(Kind::kModule,
                  [&](const wire::GuardRule& rule) { return has_module(stack, rule.module_glob); });
}

bool any_selects_blocks() {
  const BlockRules& rules = block_rules();
  return rules.has_sizes || rules.one_in != 0;
}

bool select_block(size_t size) {
  constexpr size_t kPoolBlocks = 4096;
  const BlockRules& rules = block_rules();
  if (rules.one_in != 0 && sampling::random() % rules.one_in == 0 &&
      guarded_blocks::live_count() < kPoolBlocks) {
    return true;
  }
  return rules.has_sizes && any_rule(Kind::kSize, [&](const wire::GuardRule& rule) {
           return rule.min_size <= size && size <= rule.max_size;
         });
}

bool glob_matches(std::string_view glob, std::string_view text) {
  size_t in_glob = 0;
  size_t after_star = 0;  // 0 until there has been one.
  size_t star_matches_to = 0;
  for (size_t in_text = 0; in_text < text.size();) {
    if (in_glob < glob.size() && glob[in_glob] == '*') {
      after_star = ++in_glob;
      star_matches_to = in_text;
    } else if (in_glob < glob.size() && (glob[in_glob] == '?' || glob[in_glob] == text[in_text])) {
      ++in_glob;
      ++in_text;
    } else if (after_star != 0) {
      in_glob = after_star;
      in_text = ++star_matches_to;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', in_glob) == std::string_view::npos;
}

}  // namespace heapledger::guard_rules
