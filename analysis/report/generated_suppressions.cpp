#include <algorithm>
#include <map>
#include <set>

#include "analysis/base/text.h"
#include "analysis/profile/suppressor.h"
#include "analysis/report/report.h"

namespace heapledger::analysis {
namespace {

// Bytes that a rule cannot hold become wildcards.
std::string as_pattern(std::string_view text) {
  std::string pattern(text);
  std::ranges::replace_if(
      pattern, [](char byte) { return byte <= ' ' || byte > '~' || byte == '@'; }, '?');
  return pattern;
}

// Without the folder and the version, so that the rule outlives an upgrade.
std::string object_pattern(const Frame& frame) {
  // Valgrind's name for no object. A star would match every frame.
  if (frame.role == FrameRole::kGenerated) return "obj:???";
  const std::string_view name = base_name(frame.module->file->path);
  const size_t suffix = name.find(".so");
  return cat("obj:*", as_pattern(name.substr(0, suffix)),
             suffix == std::string_view::npos ? "" : ".so*");
}

// Valgrind compares the exact name of its own function, which depends on the form that was called
// and on its version, and may show two.
std::string allocator_lines(wire::Entry entry) {
  using enum wire::Entry;
  if (entry == kRealloc) return "   fun:*alloc*\n   ...\n";
  if (entry == kPosixMemalign || entry == kAlignedAlloc) return "   fun:*align*\n   ...\n";
  if (entry == kValloc) return "   fun:*al*\n   ...\n";
  const std::span names = allocator_symbols(entry);
  return cat("   fun:", names[0], names[0].starts_with("_Z") ? "*\n" : "\n");
}

// From the allocator to the first frame of the user's own code, or to the owner's first few if
// there is none. Inlined frames, runs of nameless ones and the system's depend on the build.
std::string frame_lines(const Stack& stack, wire::Entry entry) {
  constexpr size_t kOwnerFrames = 4;
  const size_t owner = owner_of_bytes(stack).frame;
  const size_t user = std::ranges::find(stack, user_frame(stack)) - stack.begin();
  std::string lines = allocator_lines(entry);
  std::string previous = lines.ends_with("...\n") ? "..." : "";
  size_t named = 0;
  for (size_t position = 0; position < stack.size(); ++position) {
    const Frame& frame = *stack[position];
    if (frame.inlined) continue;
    const bool is_last =
        position >= owner && (user < stack.size() ? position >= user : named + 1 >= kOwnerFrames);
    const bool is_skipped = frame.scope == kSystemScope || (named >= kOwnerFrames && !is_last);
    const bool is_named = !frame.function->symbol.empty();
    std::string line = is_skipped ? "..."
                       : frame.function->name == "<module>"
                           ? "src:" + as_pattern(base_name(frame.file))
                       : is_named ? "fun:" + as_pattern(frame.function->symbol)
                                  : object_pattern(frame);
    if (!is_skipped && position >= owner) ++named;
    if (line != "..." || previous != line) lines += cat("   ", line, "\n");
    previous = std::move(line);
    if (is_last) break;
  }
  return lines;
}

class RuleWriter {
 public:
  explicit RuleWriter(const Profile& profile) : profile_(profile) {}

  void add(const ProcessProfile& process, const Site& site) {
    const bool is_lost = site.counted(kSurelyLost | kPossible).blocks != 0;
    if (!is_lost && !site.counts_as_growing()) return;
    const std::string_view kinds = site.counts_as_growing() ? "all" : "definite,indirect,possible";
    const Stack stack = process.stack(site.where.stack);
    add(stack, site.scope,
        cat("   Memcheck:Leak\n   match-leak-kinds: ", kinds, "\n",
            frame_lines(stack, site.where.entry)));
  }

  void add(const FindingGroup& group) {
    const wire::Finding& facts = group.finding->record->facts;
    if (!is_bad_free(facts)) return;
    const Stack stack = group.process->stack(facts.accessed_stack);
    add(stack, owner_of_code(stack).scope,
        "   Memcheck:Free\n" + frame_lines(stack, facts.released_by));
  }

  // One entry may match the stacks of another, so the ceilings come from trying them all.
  void write(Output& out) const {
    std::vector<Suppression> rules;
    for (const auto& [name, body] : entries_)
      parse_suppressions(cat("{\nname\n", body, "}"), "", rules).IgnoreError();
    const std::vector<uint64_t> loads = greatest_loads(rules);
    for (size_t index = 0; index < rules.size(); ++index) {
      const Suppression& rule = rules[index];
      const std::string ceiling =
          rule.kind == Suppression::Kind::kFreeStack
              ? cat(with_tolerance("", loads[index]))
              : format_bytes(with_tolerance(rule.classes == kAllClasses ? kGrowsKind : kLostKind,
                                            loads[index]));
      out << "{\n   " << entries_[index].first << " " << kCeilingStart << ceiling << "]\n"
          << entries_[index].second << "}\n";
    }
    if (has_left_out_) {
      out << "# No rule for a stack without a frame outside the system: it would match any "
             "other.\n";
    }
  }

 private:
  void add(const Stack& stack, ScopeId scope, const std::string& body) {
    if (!bodies_.insert(body).second) return;
    if (std::ranges::all_of(stack,
                            [](const Frame* frame) { return frame->scope == kSystemScope; })) {
      has_left_out_ = true;
      return;
    }
    const Frame* user = user_frame(stack);
    entries_.emplace_back(
        printable(cat(profile_.scope_name(scope), " ", bodies_.size(),
                      user == nullptr ? "" : ", called by " + frame_title(*user))),
        body);
  }

  [[nodiscard]] std::vector<uint64_t> greatest_loads(std::span<const Suppression> rules) const {
    std::vector<uint64_t> greatest(rules.size());
    Suppressor suppressor(rules, profile_.frames());
    for (const ProcessProfile& process : profile_.processes()) {
      std::map<const Suppression*, uint64_t> loads;
      for (const Site& site : process.sites) {
        if (site.outstanding.blocks == 0 && site.growth.gained_bytes == 0) continue;
        const RulesByClass found =
            suppressor.for_site(process.stack(site.where.stack), site.where.entry, {});
        std::map<const Suppression*, uint8_t> classes;
        for (size_t index = 0; index < found.size(); ++index) classes[found[index]] |= 1 << index;
        for (const auto& [rule, set] : classes) loads[rule] += load_of(process, site, set);
      }
      for (const Finding& finding : process.findings) {
        const wire::Finding& facts = finding.record->facts;
        if (!is_bad_free(facts)) continue;
        loads[suppressor.for_bad_free(process.stack(facts.accessed_stack), facts.released_by,
                                      finding.scope)] += finding.count;
      }
      loads.erase(nullptr);
      for (const auto& [rule, load] : loads)
        greatest[rule - rules.data()] = std::max(greatest[rule - rules.data()], load);
    }
    return greatest;
  }

  const Profile& profile_;
  std::set<std::string> bodies_;
  std::vector<std::pair<std::string, std::string>> entries_;  // Names and bodies.
  bool has_left_out_ = false;
};

}  // namespace

void write_suppressions(const Report& report, Output& out) {
  out << "# Written by heapledger --generate-suppressions. Valgrind reads this form too.\n";
  RuleWriter writer(report.profile);
  const SiteFilter is_listed(report.profile, report.view);
  for (const ProcessProfile& process : report.profile.processes()) {
    for (const Site& site : process.sites) {
      if (is_listed(site)) writer.add(process, site);
    }
  }
  for (const FindingGroup& group : report.summary.findings) writer.add(group);
  writer.write(out);
}

}  // namespace heapledger::analysis
