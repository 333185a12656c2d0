// A ledger in memory: what the decoder builds, the writer stores and the analysis reads.
//
// Tables keep the numbers of wire/records.h: entry 0 of each is a placeholder for "none". The
// decoder has checked every reference, so readers index without checking.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/ledger/samples.h"
#include "collector/wire/records.h"

namespace heapledger::ledger {

using wire::Amount;

// The sums of a heap's sites.
struct Totals {
  Amount allocated;
  Amount outstanding;

  bool operator==(const Totals&) const = default;
};

struct Heap {
  std::string name;
  std::optional<uint32_t> device{};
  uint32_t within = 0;  // Always less than this heap's own number.
  bool can_be_scanned = false;
  wire::Coverage coverage = wire::Coverage::kComplete;
  std::string device_uuid{};
  Amount peak{};                                // Including between moments.
  Totals totals{};                              // At the last moment.
  std::vector<Totals> timeline{};               // One for each of Process::moments.
  std::optional<uint64_t> older_bytes_freed{};  // wire::Older
};

inline Heap declared_heap(const wire::Heap& item) {
  return {std::string(item.name),
          item.is_on_device ? std::optional(item.device) : std::nullopt,
          item.within,
          item.can_be_scanned,
          item.coverage,
          std::string(item.device_uuid)};
}

struct Module {
  std::string path;
  std::string soname;
  std::string build_id;  // Raw bytes.
  wire::ModuleRole role = wire::ModuleRole::kLibrary;
  uint64_t file_bytes = 0;
  uint64_t modified_ns = 0;

  [[nodiscard]] bool is_python() const { return role == wire::ModuleRole::kPythonFile; }
};

struct Node {
  uint32_t caller = 0;  // Always less than this node's own number.
  uint32_t location = 0;
};

struct Site {
  wire::Site where;
  Amount allocated;
  Amount outstanding;
  float allocated_error = 0;  // As in Sample.
  float outstanding_error = 0;
  Samples timeline;
  std::optional<uint64_t> resident_bytes{};  // As of Process::memory, if it was measured.
};

// Ticks are thinned to a bounded number of moments, spread as wire/spacing.h says. Always among
// them are the first and the last tick, those that are marked, and each heap's fullest.
struct Moment {
  uint64_t time_us = 0;
  uint64_t resident_bytes = 0;
  wire::Memory memory{};  // The latest measurement, which may be older.
};

// The pages that a site's mappings or large blocks have had in use. Samples count no blocks.
struct Residence {
  uint32_t site = 0;
  Samples timeline{};
};

// The program's name for a moment.
struct Mark {
  uint32_t moment = 0;  // An index into Process::moments.
  uint64_t time_us = 0;
  std::string name;
};

struct Finding {
  wire::Finding facts;  // Its damaged_bytes is empty; the field below owns them.
  std::string damaged_bytes;
  std::vector<wire::Victim> victims;
};

// A use after free that showed only as a crash, on a pointer that had been read from the poison.
// Its accessed_stack is that of the crash, and not of the read.
constexpr bool followed_stale_pointer(const wire::Finding& facts) {
  return facts.kind == wire::FindingKind::kUseAfterFree &&
         facts.noticed == wire::Noticed::kAtCrash && facts.extent == 0 && facts.accessed_stack != 0;
}

// Whether the finding names the instruction or the call that was wrong.
constexpr bool names_the_access(const wire::Finding& facts) {
  return facts.accessed_stack != 0 && !followed_stale_pointer(facts);
}

struct Note {
  wire::NoteKind kind = wire::NoteKind::kOther;
  std::string text;
  std::string subject{};
};

// What a later version sent. It is stored again as it came.
struct UnknownRecord {
  wire::RecordType type{};
  std::vector<uint8_t> body;
};

// What a process's stacks are made of.
struct Stacks {
  uint32_t max_frames = 0;
  std::vector<Module> modules{1};
  std::vector<std::string> names{1};
  std::vector<wire::Location> locations{1};
  std::vector<Node> nodes{1};
  std::vector<wire::Holder> holders{};  // Of the last scan, by site.
};

// wire::Origin, with its own strings.
struct Origin {
  std::string service;
  std::string labels;
  std::string host;
  std::string folder;
  std::string cgroups;
  std::string mounts;
};

// Whether the kernel ended a process for want of memory. Probably, if only the host's count tells.
enum class MemoryKill : uint8_t { kNo, kProbably, kYes, kCount, kOther = kNo };

// The cgroup that left the process the least room, as last read.
struct MemoryLimit {
  uint64_t bytes = 0;       // 0 if there is none.
  uint64_t used_bytes = 0;  // By all of its processes, less what files can give back.

  static bool fields(auto& self, auto&& visit) { return visit(self.bytes, self.used_bytes); }
};

// What a collector on the process's host has learnt from the kernel.
struct SeenOutside {
  uint32_t pid = 0;  // In the collector's namespace.
  std::string cgroups;
  MemoryLimit limit;
  MemoryKill memory_kill = MemoryKill::kNo;
};

struct Process : Stacks {
  uint64_t stream = 0;
  uint32_t pid = 0;
  uint32_t parent_pid = 0;
  uint64_t forked_from = 0;
  uint64_t start_unix_us = 0;
  wire::Mode mode = wire::Mode::kFull;  // At the start.
  std::vector<wire::ModeSet> mode_changes;
  uint32_t elf_machine = 0;
  std::string allocator;
  std::vector<std::string> command;
  bool is_joined_late = false;
  uint64_t older_resident_bytes = 0;
  Origin origin;
  SeenOutside outside;
  std::string glibc_version;
  std::string settled_service;  // From before the arguments were removed. It is never stored.

  std::vector<Heap> heaps{
      {}, declared_heap(wire::kStandardHeaps[0]), declared_heap(wire::kStandardHeaps[1])};
  std::vector<Site> sites{1};

  std::vector<Moment> moments;
  std::vector<Mark> marks;
  std::optional<wire::Scan> scan;
  std::vector<wire::Classes> classes;  // Of the scan, by site, for those that have blocks.
  std::optional<wire::Memory> memory;
  std::vector<Residence> residences;  // By site.
  std::vector<Finding> findings;
  std::vector<wire::Shortage> shortages;  // In no order.
  std::vector<Note> notes;
  std::vector<UnknownRecord> unknown_records;

  wire::Ending ending = wire::Ending::kLost;
  uint32_t status = 0;
  std::string next_program;
  bool made_final_sweep = false;
  bool is_snapshot = false;  // It was meant to be running.
};

// Data that a higher layer keeps in the ledger, such as function names. This layer stores the bytes
// without looking at them.
struct Attachment {
  std::string name;
  std::string bytes;
};

struct Ledger {
  std::vector<Process> processes;  // In the order in which they started.
  std::vector<Attachment> attachments{};
  // These come from reading it, and are never stored.
  std::vector<std::string> warnings{};
  std::vector<std::string> losses{};  // Why whole processes may be missing, as clauses.
  bool is_of_several_files = false;
};

}  // namespace heapledger::ledger
