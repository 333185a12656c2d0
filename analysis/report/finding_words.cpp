#include "analysis/report/finding_words.h"

#include <array>

#include "analysis/base/text.h"
#include "analysis/profile/process_words.h"
#include "collector/wire/options.h"

namespace heapledger::analysis {
namespace {

using ledger::followed_stale_pointer;
using wire::FindingKind;
using wire::Noticed;
using wire::Place;

uint64_t magnitude(int64_t offset) {
  return offset < 0 ? 0 - static_cast<uint64_t>(offset) : offset;
}

std::string bytes(uint64_t count) { return counted(count, "byte"); }

std::string block(const wire::Finding& facts, std::string_view adjective = "") {
  return facts.has_block ? cat("a ", adjective, "block of ", bytes(facts.size))
                         : cat("a ", adjective, "block");
}

bool was_stopped(const wire::Finding& facts) {
  return facts.noticed == Noticed::kAtRead || facts.noticed == Noticed::kAtWrite;
}

std::string_view access(const wire::Finding& facts) {
  return facts.noticed == Noticed::kAtRead ? "a read" : "a write";
}

// Damage that fills a canary may go on in memory that nothing checks.
std::string extent_outside(const wire::Finding& facts) {
  constexpr uint64_t kMayFillCanary = 7;
  return cat(facts.extent >= kMayFillCanary ? "at least " : "", bytes(facts.extent));
}

std::string overflow(const wire::Finding& facts) {
  if (facts.is_copy()) {
    return cat("Overflow: a copy ", facts.noticed == Noticed::kAtCopyTo ? "into " : "from ",
               block(facts), " runs ", bytes(facts.extent), " past its end");
  }
  if (!facts.has_block) return "Overflow: bytes were written past the end of a block";
  if (was_stopped(facts) || facts.extent == 0) {
    return cat("Overflow: ", access(facts), " past the end of ", block(facts), ", at offset ",
               facts.offset);
  }
  return cat("Overflow: ", extent_outside(facts), " written past the end of ", block(facts),
             ", from offset ", facts.offset);
}

std::string underflow(const wire::Finding& facts) {
  if (!facts.has_block) return "Underflow: bytes were written before the start of a block";
  if (was_stopped(facts) || facts.extent == 0) {
    return cat("Underflow: ", access(facts), " before the start of ", block(facts), ", at offset ",
               facts.offset);
  }
  return cat("Underflow: ", extent_outside(facts), " written before the start of ", block(facts),
             ", from offset ", facts.offset);
}

std::string use_after_free(const wire::Finding& facts) {
  if (!facts.has_block) return "Use after free: a freed block was written to";
  if (followed_stale_pointer(facts)) {
    return cat("Use after free: the program crashed on following a pointer that it had read from ",
               block(facts, "freed "));
  }
  if (was_stopped(facts) || facts.extent == 0) {
    return cat("Use after free: ", access(facts), " at offset ", facts.offset, " of ",
               block(facts, "freed "));
  }
  return cat("Use after free: ", bytes(facts.extent), " written to ", block(facts, "freed "),
             ", from offset ", facts.offset);
}

std::string double_free(const wire::Finding& facts) {
  const bool by_realloc = facts.released_by == wire::Entry::kRealloc;
  return cat("Double free: ", block(facts),
             by_realloc ? " was passed to realloc after it had been freed" : " was freed again");
}

std::string address(const wire::Finding& facts) {
  const std::string number = facts.address == 0 ? "an address" : cat("0x", hex(facts.address));
  switch (facts.place) {
    case Place::kNull:
      return facts.address == 0 ? "a null pointer" : cat("a null pointer plus ", facts.address);
    case Place::kStack:
      return number + ", which is on a stack";
    case Place::kStackOverflow:
      return number + ", beyond the end of the stack: a stack overflow";
    case Place::kModule:
      return number + ", which is in the code or static data of a module";
    case Place::kInsideBlock:
      if (facts.offset == 0 && facts.released_by == wire::Entry::kDriver)
        return cat(block(facts), " from ", entry_name(facts.allocated.entry));
      return cat("an address ", bytes(magnitude(facts.offset)), " inside ", block(facts));
    case Place::kPastBlock:
      return cat("an address past the end of ", block(facts), ", at offset ", facts.offset);
    case Place::kBeforeBlock:
      return cat("an address ", bytes(magnitude(facts.offset)), " before ", block(facts));
    case Place::kFreedBlock:
      return cat("offset ", facts.offset, " of ", block(facts, "freed "));
    default:
      return number + ", which is in no known block";
  }
}

std::string_view releaser(const wire::Finding& facts) {
  return facts.released_by == wire::Entry::kUnknown ? "free" : entry_name(facts.released_by);
}

std::string invalid_free(const wire::Finding& facts) {
  return cat("Invalid free: ", releaser(facts), " was given ", address(facts));
}

std::string aligned_call(std::string_view call, uint64_t alignment) {
  return alignment == 0 ? cat("plain ", call) : cat(call, " aligned to ", alignment);
}

std::string mismatched_free(const wire::Finding& facts) {
  if (facts.released_by == wire::Entry::kDriver) {
    return cat("Mismatched free: ", block(facts),
               " was given to the CUDA function that frees another kind of memory");
  }
  if (const std::optional<Alignments> alignments = mismatched_alignments(facts)) {
    return cat("Mismatched free: ", block(facts), " from ",
               aligned_call(entry_name(facts.allocated.entry), alignments->allocated),
               " was released with ", aligned_call(releaser(facts), alignments->released));
  }
  std::string start =
      cat("Mismatched free: ", block(facts), " from ", entry_name(facts.allocated.entry));
  if (facts.released_size == 0) return cat(start, " was released with ", releaser(facts));
  return cat(start, " was released with ", releaser(facts), " as ", bytes(facts.released_size));
}

std::string unknown_fault(const wire::Finding& /*facts*/) {
  return "a fault that only a newer heapledger can describe";
}

std::string crash(const wire::Finding& facts) {
  std::string start = "Crash: " + signal_name(facts.signal);
  if (facts.place == Place::kNone) return start;
  const bool reads = facts.noticed == Noticed::kAtRead;
  return cat(start,
             !was_stopped(facts) ? " at "
             : reads             ? " on reading "
                                 : " on writing to ",
             address(facts));
}

std::string_view access_label(const wire::Finding& facts) {
  if (facts.kind == FindingKind::kCrash || followed_stale_pointer(facts)) return "Crashed in";
  if (facts.kind == FindingKind::kDoubleFree) return "Freed again by";
  if (is_bad_free(facts)) return "Released by";
  if (facts.is_copy()) return "Copied by";
  return facts.noticed == Noticed::kAtRead ? "Read by" : "Written by";
}

}  // namespace

std::optional<Alignments> mismatched_alignments(const wire::Finding& facts) {
  using wire::Entry;
  const bool is_one_family =
      (facts.allocated.entry == Entry::kNew && facts.released_by == Entry::kDelete) ||
      (facts.allocated.entry == Entry::kNewArray && facts.released_by == Entry::kDeleteArray);
  const Alignments alignments = {static_cast<uint64_t>(facts.offset), facts.extent};
  if (facts.kind != FindingKind::kMismatchedFree || !is_one_family || facts.released_size != 0 ||
      alignments.allocated == alignments.released) {
    return std::nullopt;
  }
  return alignments;
}

Damage damage_of(const wire::Finding& facts) {
  return mismatched_alignments(facts) ? Damage() : Damage{facts.offset, facts.extent};
}

std::string finding_headline(const ledger::Finding& finding) {
  constexpr std::array<std::string (*)(const wire::Finding&),
                       static_cast<size_t>(FindingKind::kCount)>
      kByKind = {overflow,     underflow,       use_after_free, double_free,
                 invalid_free, mismatched_free, crash,          unknown_fault};
  return kByKind[static_cast<size_t>(finding.facts.kind)](finding.facts);
}

std::string_view noticed_phrase(const wire::Finding& facts) {
  if (is_bad_free(facts) || facts.kind == FindingKind::kCrash) return "";
  constexpr std::array<std::string_view, static_cast<size_t>(Noticed::kCount)> kPhrases = {
      "when a block was freed",
      "when a block was resized",
      "when the allocator's free list was found damaged",
      "when the block left the quarantine",
      "by the background sweep",
      "at exit",
      "when the program crashed",
      "by a guard page",
      "by a guard page",
      "",
      "",
      ""};
  return kPhrases[static_cast<size_t>(facts.noticed)];
}

std::vector<FindingStack> finding_stacks(const wire::Finding& facts) {
  std::vector<FindingStack> stacks = {
      {"accessed", access_label(facts), facts.accessed_stack},
      {"freed", facts.kind == FindingKind::kDoubleFree ? "First freed by" : "Freed by",
       facts.freed_stack},
      {"allocated", "Allocated by", facts.has_block ? facts.allocated.stack : 0, true},
      {"noticed_in", "Noticed in a call by", facts.noticed_stack}};
  std::erase_if(stacks, [](const FindingStack& stack) { return stack.node == 0; });
  return stacks;
}

std::string guard_command(const ProcessProfile& process, const Finding& finding) {
  const wire::Finding& facts = finding.record->facts;
  if (facts.kind > FindingKind::kUseAfterFree || !facts.has_block ||
      ledger::names_the_access(facts) || facts.allocated.stack == 0) {
    return "";
  }
  std::string command = "heapledger run --guard=site:" + hex(finding.site, 16);
  if (facts.kind == FindingKind::kUnderflow) command += " --guard-side=front";
  if (facts.stays_within_padding()) command += " --guard-side=exact";
  // The ID covers as many frames as were recorded.
  if (process.record->max_frames != wire::Options().max_frames)
    command += cat(" --max-frames=", process.record->max_frames);
  return cat(command, " -- ", shell_command(process.root->command));
}

std::string_view entry_name(wire::Entry entry) {
  constexpr std::array<std::string_view, static_cast<size_t>(wire::Entry::kCount)> kNames = {
      "an unknown call",
      "malloc",
      "calloc",
      "realloc",
      "memalign",
      "posix_memalign",
      "aligned_alloc",
      "valloc",
      "new",
      "new[]",
      "mmap",
      "mremap",
      "free",
      "delete",
      "delete[]",
      "a pool",
      "pthread_create",
      "the CUDA driver"};
  return kNames[static_cast<size_t>(entry)];
}

}  // namespace heapledger::analysis
