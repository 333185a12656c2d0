#include "collector/supervisor/pinpoint.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>
#include <vector>

#include "collector/ledger/stack.h"

namespace heapledger::supervisor {
namespace {

using ledger::Process;
using wire::FindingKind;

struct SiteFinding {
  Process* process;
  wire::Finding* facts;
  uint64_t site;
};

bool is_bad_access(FindingKind kind) {
  return kind == FindingKind::kOverflow || kind == FindingKind::kUnderflow ||
         kind == FindingKind::kUseAfterFree;
}

const char* name_of(FindingKind kind) {
  if (kind == FindingKind::kUseAfterFree) return "use after free";
  return kind == FindingKind::kOverflow ? "overflow" : "underflow";
}

std::string id_text(uint64_t site) { return absl::StrCat(absl::Hex(site, absl::kZeroPad16)); }

std::vector<SiteFinding> bad_accesses(ledger::Ledger& ledger) {
  std::vector<SiteFinding> found;
  for (Process& process : ledger.processes) {
    for (ledger::Finding& finding : process.findings) {
      wire::Finding& facts = finding.facts;
      if (!is_bad_access(facts.kind) || !facts.has_block) continue;
      found.push_back({&process, &facts, site_id(process, facts.allocated)});
    }
  }
  return found;
}

uint32_t import_module(const ledger::Module& module, Process& to) {
  const auto found = std::find_if(to.modules.begin() + 1, to.modules.end(), [&](const auto& known) {
    return known.build_id == module.build_id && known.path == module.path;
  });
  const auto number = static_cast<uint32_t>(found - to.modules.begin());
  if (found == to.modules.end()) to.modules.push_back(module);
  return number;
}

uint32_t import_stack(const Process& from, uint32_t stack, Process& to) {
  std::vector<wire::Location> frames;
  for (const uint32_t location : ledger::Stack(from, stack)) {
    frames.push_back(from.locations[location]);
  }
  uint32_t caller = 0;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const uint32_t module = frame->module == 0 ? 0 : import_module(from.modules[frame->module], to);
    to.nodes.push_back({caller, static_cast<uint32_t>(to.locations.size())});
    const auto function = static_cast<uint32_t>(frame->function == 0 ? 0 : to.names.size());
    if (function != 0) to.names.push_back(from.names[frame->function]);
    to.locations.push_back({module, frame->offset, function});
    caller = static_cast<uint32_t>(to.nodes.size() - 1);
  }
  return caller;
}

class Search {
 public:
  Search(const GuardedRun& run, const std::string& caveat) : run_(run), caveat_(caveat) {}

  void find_all(std::vector<SiteFinding> targets, wire::GuardSide side) {
    std::vector<SiteFinding> within_padding;
    const std::vector<SiteFinding> seen = run_until_stuck(targets, side);
    for (const SiteFinding& target : targets) {
      const bool happened_again = std::any_of(seen.begin(), seen.end(), [&](const auto& other) {
        return other.site == target.site && other.facts->kind == target.facts->kind;
      });
      if (!happened_again) {
        give_up(target, absl::StrCat("it did not reproduce in a guarded run",
                                     caveat_.empty() ? "" : ", ", caveat_));
      } else if (target.facts->kind == FindingKind::kOverflow) {
        within_padding.push_back(target);
      } else {
        give_up(target, "it happened again without touching a guard page");
      }
    }
    // Misaligned blocks may upset the program, so they are the last resort.
    run_until_stuck(within_padding, wire::GuardSide::kExact);
    for (const SiteFinding& target : within_padding) {
      give_up(target,
              "it happened again without touching a guard page, and a run without the padding "
              "that aligns the block did not stop at it either");
    }
  }

 private:
  // A guard page ends the program, so the sites that it had yet to reach need another run. Leaves
  // the targets that are still open, and returns what the last run saw, valid until the next call.
  std::vector<SiteFinding> run_until_stuck(std::vector<SiteFinding>& targets,
                                           wire::GuardSide side) {
    while (!targets.empty()) {
      last_run_ = run_(guard_list(targets), side);
      if (!last_run_.ok()) break;
      std::vector<SiteFinding> seen = bad_accesses(*last_run_);
      const auto is_settled = [&](const SiteFinding& target) { return settle(target, seen); };
      if (std::erase_if(targets, is_settled) == 0) return seen;
    }
    for (const SiteFinding& target : targets) give_up(target, last_run_.status().message());
    targets.clear();
    return {};
  }

  static std::string guard_list(const std::vector<SiteFinding>& targets) {
    std::set<uint64_t> sites;
    std::string list;
    for (const SiteFinding& target : targets) {
      if (!sites.insert(target.site).second) continue;
      absl::StrAppend(&list, list.empty() ? "site:" : ",site:", id_text(target.site));
    }
    return list;
  }

  static void note(const SiteFinding& target, absl::string_view verb, absl::string_view rest) {
    target.process->notes.push_back(
        {wire::NoteKind::kOther,
         absl::StrCat("--pinpoint ", verb, " the ", name_of(target.facts->kind), " of site ",
                      id_text(target.site), rest, ".")});
  }

  static void give_up(const SiteFinding& target, absl::string_view why) {
    note(target, "did not find the instruction behind", absl::StrCat(": ", why));
  }

  // Whether a guard page of the target's site stopped the program. It would do so every time.
  static bool settle(const SiteFinding& target, const std::vector<SiteFinding>& seen) {
    const SiteFinding* hit = nullptr;
    for (const SiteFinding& other : seen) {
      if (other.site != target.site || !ledger::names_the_access(*other.facts)) continue;
      if (hit == nullptr || other.facts->kind == target.facts->kind) hit = &other;
    }
    if (hit == nullptr) return false;
    if (hit->facts->kind != target.facts->kind) {
      give_up(target, absl::StrCat("an earlier ", name_of(hit->facts->kind),
                                   " of that site's blocks stopped the guarded run"));
      return true;
    }
    const bool was_written = !ledger::followed_stale_pointer(*target.facts);
    if (!was_written) {  // The crash told the block, but not where in it the pointer lay.
      target.facts->size = hit->facts->size;
      target.facts->offset = hit->facts->offset;
    }
    target.facts->accessed_stack =
        import_stack(*hit->process, hit->facts->accessed_stack, *target.process);
    target.facts->noticed = hit->facts->noticed;
    target.facts->noticed_stack = 0;
    if (was_written && hit->facts->noticed == wire::Noticed::kAtRead) {
      note(target, "stopped at a read in", "; the write that did the damage comes later");
    }
    return true;
  }

  const GuardedRun& run_;
  const std::string& caveat_;
  absl::StatusOr<ledger::Ledger> last_run_;
};

}  // namespace

bool has_hit_guard_page(const ledger::Process& process) {
  return std::any_of(process.findings.begin(), process.findings.end(), [](const auto& finding) {
    return is_bad_access(finding.facts.kind) && ledger::names_the_access(finding.facts);
  });
}

void pinpoint(ledger::Ledger& ledger, const GuardedRun& run, const std::string& caveat) {
  std::vector<SiteFinding> rear;
  std::vector<SiteFinding> front;
  for (const SiteFinding& finding : bad_accesses(ledger)) {
    if (ledger::names_the_access(*finding.facts)) continue;
    (finding.facts->kind == FindingKind::kUnderflow ? front : rear).push_back(finding);
  }
  Search search(run, caveat);
  search.find_all(std::move(rear), wire::GuardSide::kRear);
  search.find_all(std::move(front), wire::GuardSide::kFront);
}

}  // namespace heapledger::supervisor
