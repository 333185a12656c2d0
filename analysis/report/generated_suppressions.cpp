#include <algorithm>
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

// From the allocator to the first frame of the user's own code, or to the owner's first few if
// there is none. Inlined frames, runs of nameless ones and the system's depend on the build.
std::string frame_lines(const Stack& stack, wire::Entry entry) {
  constexpr size_t kOwnerFrames = 4;
  const size_t owner = owner_of_bytes(stack).frame;
  const size_t user = std::ranges::find(stack, user_frame(stack)) - stack.begin();
  std::string lines = cat("   fun:", allocator_symbols(entry)[0], "\n");
  std::string previous;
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
  RuleWriter(const Profile& profile, Output& out) : profile_(profile), out_(out) {}

  void add(const ProcessProfile& process, const Site& site) {
    const bool is_lost = site.counted(kSurelyLost | kPossible).blocks != 0;
    if (!is_lost && !site.counts_as_growing()) return;
    const std::string_view kinds = site.counts_as_growing() ? "all" : "definite,indirect,possible";
    const Stack stack = process.stack(site.where.stack);
    write(stack, site.scope,
          cat("   Memcheck:Leak\n   match-leak-kinds: ", kinds, "\n",
              frame_lines(stack, site.where.entry)));
  }

  void add(const FindingGroup& group) {
    const wire::Finding& facts = group.finding->record->facts;
    if (!is_bad_free(facts)) return;
    const Stack stack = group.process->stack(facts.accessed_stack);
    write(stack, owner_of_code(stack).scope,
          "   Memcheck:Free\n" + frame_lines(stack, facts.released_by));
  }

 private:
  void write(const Stack& stack, ScopeId scope, const std::string& body) {
    if (!bodies_.insert(body).second) return;
    if (std::ranges::all_of(stack,
                            [](const Frame* frame) { return frame->scope == kSystemScope; })) {
      out_ << "# No rule for a stack without a frame outside the system: it would match any "
              "other.\n";
      return;
    }
    const Frame* user = user_frame(stack);
    const std::string name = cat(profile_.scope_name(scope), " ", bodies_.size(),
                                 user == nullptr ? "" : ", called by " + frame_title(*user));
    out_ << "{\n   " << printable(name) << "\n" << body << "}\n";
  }

  const Profile& profile_;
  Output& out_;
  std::set<std::string> bodies_;
};

}  // namespace

void write_suppressions(const Report& report, Output& out) {
  out << "# Written by heapledger --generate-suppressions. Valgrind reads this form too.\n";
  RuleWriter writer(report.profile, out);
  const SiteFilter is_listed(report.profile, report.view);
  for (const ProcessProfile& process : report.profile.processes()) {
    for (const Site& site : process.sites) {
      if (is_listed(site)) writer.add(process, site);
    }
  }
  for (const FindingGroup& group : report.summary.findings) writer.add(group);
}

}  // namespace heapledger::analysis
