// The records that a process sends. Each lists its fields once, in `fields`, for both directions.
//
// A record's body is a run of items of its type. Heaps, modules, names, locations, nodes and sites
// are numbered from 1 in the order of their items, 0 means "none", and nothing is used before it is
// defined. Values are absolute. A process that connects again starts over with its Process record.
//
// Ledgers store the positions of fields and the numbers of enumerators, so new ones go at the end.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace heapledger::wire {

// Readers pass on types that they do not know. Those from 32 to 63 are the collector's.
enum class RecordType : uint32_t {
  kHello = 1,
  kProcess = 2,
  kModule = 3,
  kLocation = 4,
  kNode = 5,
  kSite = 6,
  kCounter = 7,
  kTick = 8,
  kClasses = 9,
  kScan = 10,
  kMemory = 11,
  kFinding = 12,
  kVictim = 13,
  kNote = 14,
  kEnd = 15,
  kSpawn = 16,
  kModeSet = 17,
  kUncertainty = 18,
  kReply = 19,
  kHeap = 20,
  kPeak = 21,
  kMark = 22,
  kResident = 23,
  kHolder = 24,
  kName = 25,
  kShortage = 26,
  kOlder = 27,
};

// Every enum in a record has kCount, and kOther for the values that a later version adds.
enum class Mode : uint8_t { kFull, kTrack, kSample, kOther, kCount };

// The function that the program called.
enum class Entry : uint8_t {
  kUnknown,
  kMalloc,
  kCalloc,
  kRealloc,
  kMemalign,
  kPosixMemalign,
  kAlignedAlloc,
  kValloc,
  kNew,
  kNewArray,
  kMmap,
  kMremap,
  kFree,
  kDelete,
  kDeleteArray,
  kPool,         // An allocation function of some pool.
  kThreadStack,  // Its thread has ended, and nobody has joined it.
  kDriver,       // A function of the CUDA driver, which is the stack's innermost frame.
  kCount,
  kOther = kUnknown,
};

struct Amount {
  uint64_t bytes = 0;
  uint64_t blocks = 0;

  static bool fields(auto& self, auto&& visit) { return visit(self.bytes, self.blocks); }
  constexpr Amount& operator+=(const Amount& other) {
    bytes += other.bytes;
    blocks += other.blocks;
    return *this;
  }
  bool operator==(const Amount&) const = default;
};

// First on a socket, and never stored.
struct Hello {
  static constexpr RecordType kType = RecordType::kHello;
  std::string_view token;
  // Of request.h. Whoever asks must read it: closing a TCP socket with unread bytes loses unsent
  // ones.
  bool wants_verdict = false;

  static bool fields(auto& self, auto&& visit) { return visit(self.token, self.wants_verdict); }
};

// What tells one service from another. Each is empty if it is unknown.
struct Origin {
  std::string_view service{};  // These two as the user gave them.
  std::string_view labels{};
  std::string_view host{};
  std::string_view folder{};   // The last part of the working folder's path.
  std::string_view cgroups{};  // The lines of /proc/self/cgroup for version 2, systemd and memory.
  // A line for each file that a container's runtime has mounted: its path outside.
  std::string_view mounts{};

  static bool fields(auto& self, auto&& visit) {
    return visit(self.service, self.labels, self.host, self.folder, self.cgroups, self.mounts);
  }
};

struct Process {
  static constexpr RecordType kType = RecordType::kProcess;
  uint32_t pid = 0;  // As the process itself sees it.
  uint32_t parent_pid = 0;
  uint64_t forked_from = 0;  // The parent's stream, in a child that has not called exec.
  uint64_t start_unix_us = 0;
  Mode mode = Mode::kFull;  // At the start.
  // A stack is a node and at most max_frames - 1 of its ancestors. Those further out mean nothing.
  uint32_t max_frames = 0;
  uint32_t elf_machine = 0;
  std::string_view allocator;  // "mimalloc", "glibc" or the file name of the program's own.
  std::string_view command;    // Each argument ends with a zero byte.
  // `heapledger attach` has loaded the library. The process then counts as starting at that moment,
  // its older blocks are unknown, and no block has canaries.
  bool is_joined_late = false;
  uint64_t older_resident_bytes = 0;  // At that moment, without files.
  Origin origin{};
  std::string_view glibc_version{};

  static bool fields(auto& self, auto&& visit) {
    return visit(self.pid, self.parent_pid, self.forked_from, self.start_unix_us, self.mode,
                 self.max_frames, self.elf_machine, self.allocator, self.command,
                 self.is_joined_late, self.older_resident_bytes, self.origin, self.glibc_version);
  }
};

// How the process records from this moment on. One follows Process if it starts in sample mode, and
// one follows every switch. A replay repeats them all.
struct ModeSet {
  static constexpr RecordType kType = RecordType::kModeSet;
  uint64_t time_us = 0;
  Mode mode = Mode::kFull;
  uint64_t sample_bytes = 0;  // The mean distance between samples; 0 in the other modes.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.time_us, self.mode, self.sample_bytes);
  }
};

// How many of a heap's blocks are known: all, a random sample, or some.
enum class Coverage : uint8_t { kComplete, kSampled, kPartial, kOther, kCount };

// A place where bytes can be. An item with a number seen before replaces that heap's coverage.
struct Heap {
  static constexpr RecordType kType = RecordType::kHeap;
  uint32_t number = 0;
  std::string_view name{};
  bool is_on_device = false;
  uint32_t device = 0;
  uint32_t within = 0;  // The earlier heap whose blocks hold this one's, or 0.
  bool can_be_scanned = false;
  Coverage coverage = Coverage::kComplete;
  // If it has these 16 bytes, the heap is what the process uses on that device beyond kCudaHeap. It
  // is partial, and its one site is empty, until the collector has measured it.
  std::string_view device_uuid{};

  static bool fields(auto& self, auto&& visit) {
    return visit(self.number, self.name, self.is_on_device, self.device, self.within,
                 self.can_be_scanned, self.coverage, self.device_uuid);
  }
};

// Every process declares these two first.
inline constexpr uint32_t kMallocHeap = 1;
inline constexpr uint32_t kMmapHeap = 2;
inline constexpr std::array<Heap, 2> kStandardHeaps = {{
    {.number = kMallocHeap, .name = "malloc", .can_be_scanned = true},
    {.number = kMmapHeap, .name = "mmap"},
}};
inline constexpr uint32_t kMostHeaps = 256;
inline constexpr std::string_view kCudaHeap = "cuda";
inline constexpr std::string_view kPinnedHeap = "cuda-pinned";
inline constexpr std::string_view kManagedHeap = "cuda-managed";
inline constexpr std::string_view kTorchHeap = "torch-cuda";

enum class ModuleRole : uint8_t {
  kLibrary,
  kExecutable,
  kInterposer,
  kPythonFile,  // Its path is what Python's tracebacks show, such as "<string>".
  kCount,
  kOther = kLibrary
};

// Stands for all frames of Python's import system, which its tracebacks leave out too.
inline constexpr std::string_view kImportFunction = "<import>";
inline constexpr std::string_view kPymallocHeap = "pymalloc";

// One ELF or Python file. Loading the same file again gives the same module.
struct Module {
  static constexpr RecordType kType = RecordType::kModule;
  std::string_view path;
  std::string_view soname;
  std::string_view build_id;  // Raw bytes; may be empty.
  ModuleRole role = ModuleRole::kLibrary;
  uint64_t file_bytes = 0;  // With the time, tells files without a build ID apart. 0 if unknown.
  uint64_t modified_ns = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.path, self.soname, self.build_id, self.role, self.file_bytes,
                 self.modified_ns);
  }
};

// Of a Python function or variable, in UTF-8.
struct Name {
  static constexpr RecordType kType = RecordType::kName;
  std::string_view text;

  static bool fields(auto& self, auto&& visit) { return visit(self.text); }
};

struct Location {
  static constexpr RecordType kType = RecordType::kLocation;
  uint32_t module = 0;  // 0 for generated code, all of which is one location with offset 0.
  // An address within the ELF file that lies inside the instruction: the return address less one
  // for a call, and the instruction's own address where a signal interrupted it. In a Python
  // file it is the line, or 0 if the instruction has none.
  uint64_t offset = 0;
  uint32_t function = 0;  // A Name; only in a Python file.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.module, self.offset, self.function);
  }
};

// A frame in the tree of stacks. Equal stacks may have different nodes.
struct Node {
  static constexpr RecordType kType = RecordType::kNode;
  uint32_t caller_distance = 0;  // This node's number less its caller's; 0 for the outermost.
  uint32_t location = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.caller_distance, self.location);
  }
};

// Sites that differ only in entry or thread_origin have the same ID (site_id.h).
struct Site {
  static constexpr RecordType kType = RecordType::kSite;
  uint32_t stack = 0;  // Starts at the caller of `entry`.
  Entry entry = Entry::kUnknown;
  uint32_t thread_origin = 0;  // The stack that created the allocating thread; 0 for the first.
  uint32_t heap = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.stack, self.entry, self.thread_origin, self.heap);
  }
};

// Sent for the sites that changed. Takes effect with the next Tick. A sampled block counts for all
// those that it stands for, so the amounts are estimates where an Uncertainty comes with them.
struct Counter {
  static constexpr RecordType kType = RecordType::kCounter;
  uint32_t site = 0;
  Amount allocated;
  Amount outstanding;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.site, self.allocated, self.outstanding);
  }
};

// The standard errors of the bytes in a site's Counter, which it follows. Samples are independent,
// so the squares of several sites' errors add up.
struct Uncertainty {
  static constexpr RecordType kType = RecordType::kUncertainty;
  uint32_t site = 0;
  uint64_t allocated_bytes = 0;
  uint64_t outstanding_bytes = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.site, self.allocated_bytes, self.outstanding_bytes);
  }
};

// Closes a moment of the run: every 10 ms at first, later every 100 ms, and whenever a heap
// starts to fall from a new peak.
struct Tick {
  static constexpr RecordType kType = RecordType::kTick;
  uint64_t time_us = 0;         // Since the process started.
  uint64_t resident_bytes = 0;  // 0 if unknown.

  static bool fields(auto& self, auto&& visit) { return visit(self.time_us, self.resident_bytes); }
};

// The most that a heap has held so far, including between ticks. Takes effect with the next Tick.
struct Peak {
  static constexpr RecordType kType = RecordType::kPeak;
  uint32_t heap = 0;
  Amount amount;

  static bool fields(auto& self, auto&& visit) { return visit(self.heap, self.amount); }
};

// In a process that was joined late: how much of a heap's older blocks it has freed since. New
// blocks that only take their place are no growth.
struct Older {
  static constexpr RecordType kType = RecordType::kOlder;
  uint32_t heap = 0;
  bool is_known = false;
  uint64_t freed_bytes = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.heap, self.is_known, self.freed_bytes);
  }
};

// Follows the Tick of the moment that it names, which thinning then keeps.
struct Mark {
  static constexpr RecordType kType = RecordType::kMark;
  uint64_t time_us = 0;
  std::string_view name;

  static bool fields(auto& self, auto&& visit) { return visit(self.time_us, self.name); }
};
inline constexpr uint32_t kMostMarks = 16384;  // Of one process; further ones are dropped.

// The interposer sets these. The last two are incidents, and start no phase of the program.
inline constexpr std::string_view kPythonEndsMark = "Python shuts down";
inline constexpr std::string_view kShortageMark = "out of memory";
inline constexpr std::string_view kContextEndedMark = "CUDA context ended";
constexpr bool is_incident(std::string_view mark) {
  return mark == kShortageMark || mark == kContextEndedMark;
}

// Requests that failed for want of memory, numbered from 1. An item with a number seen before
// replaces that one. All but the count are of a recent failure.
struct Shortage {
  static constexpr RecordType kType = RecordType::kShortage;
  uint32_t number = 0;
  uint64_t count = 0;
  uint64_t time_us = 0;  // That of its Mark, if that could be sent.
  uint64_t bytes = 0;
  Site request;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.number, self.count, self.time_us, self.bytes, self.request);
  }
};
inline constexpr uint32_t kMostShortages = 32;

// The leak scan's result for a site whose heap can be scanned. Takes effect with the next Scan.
struct Classes {
  static constexpr RecordType kType = RecordType::kClasses;
  uint32_t site = 0;
  Amount definitely_lost;
  Amount indirectly_lost;
  Amount possibly_lost;
  Amount still_reachable;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.site, self.definitely_lost, self.indirectly_lost, self.possibly_lost,
                 self.still_reachable);
  }
};

// What can keep a block alive. The scan follows roots in this order, since a pointer on a stack or
// in a register is often stale.
enum class HolderKind : uint8_t {
  kGlobal,
  kThreadLocal,
  kMapping,
  kStack,
  kRegister,
  kBlock,
  kOther,
  kCount
};

// A step on the path that keeps most of a site's reachable bytes. Those of one site follow each
// other, from the root inwards. Takes effect with the next Scan.
struct Holder {
  static constexpr RecordType kType = RecordType::kHolder;
  uint32_t site = 0;
  HolderKind kind = HolderKind::kOther;
  // Of a block or mapping; 0 if unknown, or for steps that are left out.
  uint32_t holding_site = 0;
  // Of a variable: its address in the ELF file, or its offset in that file's thread-local storage.
  uint32_t module = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // With the root: how many of the site's bytes it keeps.
  uint32_t name = 0;   // Of a Python variable, which has no module.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.site, self.kind, self.holding_site, self.module, self.offset, self.bytes,
                 self.name);
  }
};
inline constexpr uint32_t kLongestHolderPath = 16;

// A leak scan ran. It follows a Tick at which the Classes add up to what each heap that can be
// scanned has outstanding, and holds until a counter of such a heap changes.
struct Scan {
  static constexpr RecordType kType = RecordType::kScan;
  uint64_t duration_us = 0;

  static bool fields(auto& self, auto&& visit) { return visit(self.duration_us); }
};

// How much of a site's mappings or large blocks is resident. Takes effect with the next Memory,
// which brings one for every site that has any.
struct Resident {
  static constexpr RecordType kType = RecordType::kResident;
  uint32_t site = 0;
  uint64_t bytes = 0;

  static bool fields(auto& self, auto&& visit) { return visit(self.site, self.bytes); }
};

// What resident memory consists of, from the last Tick on. The parts do not overlap. The rest is
// libraries' variables, and memory that was mapped by raw system calls.
struct Memory {
  static constexpr RecordType kType = RecordType::kMemory;
  uint64_t resident_bytes = 0;   // 0 if nothing was measured.
  uint64_t file_bytes = 0;       // Code, mapped files and shared memory.
  uint64_t mapping_bytes = 0;    // The resident part of the mmap heap's private mappings.
  uint64_t tool_bytes = 0;       // heapledger's tables, canaries and quarantine.
  bool is_itemised = false;      // Otherwise the next three are in the rest.
  uint64_t malloc_bytes = 0;     // The resident part of that heap's blocks.
  uint64_t allocator_bytes = 0;  // What the allocator holds free, and has not given back.
  uint64_t stack_bytes = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.resident_bytes, self.file_bytes, self.mapping_bytes, self.tool_bytes,
                 self.is_itemised, self.malloc_bytes, self.allocator_bytes, self.stack_bytes);
  }
};

enum class FindingKind : uint8_t {
  kOverflow,
  kUnderflow,
  kUseAfterFree,
  kDoubleFree,
  kInvalidFree,
  kMismatchedFree,
  kCrash,
  kOther,
  kCount,
};

enum class Noticed : uint8_t {
  kAtFree,
  kAtRealloc,
  kAtAllocation,  // The allocator's list of free blocks was overwritten.
  kLeavingQuarantine,
  kBySweep,
  kAtExit,
  kAtCrash,
  kAtRead,  // This and the next: stopped by a guard page, or the crash itself.
  kAtWrite,
  kOther,
  kAtCopyFrom,  // This and the next: before the CUDA driver made the copy.
  kAtCopyTo,
  kCount,
};

// What the address of an invalid free or a crash is.
enum class Place : uint8_t {
  kNone,  // No address is involved, as with abort().
  kUnknown,
  kNull,
  kStack,
  kStackOverflow,
  kModule,
  kInsideBlock,  // This and the next three come with the block's size, stacks and the offset.
  kPastBlock,
  kBeforeBlock,
  kFreedBlock,
  kCount,
  kOther = kUnknown,
};

// Numbered from 1 in order of discovery. An item with a number seen before replaces that finding
// (its count has grown, or a guard page has named the instruction) and keeps its victims.
struct Finding {
  static constexpr RecordType kType = RecordType::kFinding;
  uint32_t number = 0;
  FindingKind kind = FindingKind::kCrash;
  uint64_t count = 0;
  uint64_t time_us = 0;
  Noticed noticed = Noticed::kAtFree;
  bool has_block = false;  // Whether size, offset and `allocated` are known.
  uint64_t size = 0;
  // Where new and delete differ only in alignment, these two are their alignments, 0 for none.
  int64_t offset = 0;
  uint64_t extent = 0;  // From the first damaged byte to the last; 0 if nothing was written.
  Site allocated;
  uint32_t freed_stack = 0;
  // The faulting instruction or the offending call to free. Never the free that only noticed.
  uint32_t accessed_stack = 0;
  uint32_t noticed_stack = 0;           // The call that noticed damage done earlier.
  Entry released_by = Entry::kUnknown;  // For the three kinds of bad free.
  uint64_t released_size = 0;           // What a sized delete claimed, if that was wrong.
  uint32_t signal = 0;
  uint64_t address = 0;
  Place place = Place::kNone;
  uint32_t victim_count = 0;       // May be more than the Victim items that follow.
  std::string_view damaged_bytes;  // The first few, from `offset` on; in full mode only.

  [[nodiscard]] bool is_copy() const {
    return noticed == Noticed::kAtCopyFrom || noticed == Noticed::kAtCopyTo;
  }

  // A guarded block is aligned too, so its guard page usually starts some bytes after its end.
  [[nodiscard]] bool stays_within_padding() const {
    constexpr uint64_t kAlignment = 16;
    const uint64_t padded_size = (size + kAlignment - 1) / kAlignment * kAlignment;
    return kind == FindingKind::kOverflow &&
           static_cast<uint64_t>(offset) + (extent == 0 ? 1 : extent) <= padded_size;
  }

  static bool fields(auto& self, auto&& visit) {
    return visit(self.number, self.kind, self.count, self.time_us, self.noticed, self.has_block,
                 self.size, self.offset, self.extent, self.allocated, self.freed_stack,
                 self.accessed_stack, self.noticed_stack, self.released_by, self.released_size,
                 self.signal, self.address, self.place, self.victim_count, self.damaged_bytes);
  }
};

// A neighbour that an overrun ran into.
struct Victim {
  static constexpr RecordType kType = RecordType::kVictim;
  uint32_t finding = 0;
  int64_t distance = 0;  // From the start of the finding's block to the start of this one.
  uint64_t size = 0;     // This and the stack are 0 if the overrun destroyed them.
  uint32_t allocated_stack = 0;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.finding, self.distance, self.size, self.allocated_stack);
  }
};

enum class NoteKind : uint8_t {
  kOther,
  kBlindSpot,  // Some allocations could not be seen, so the report must not read as clean.
  kNoScan,     // Why the leak scan did not run.
  kGuardLimit,
  kMissingProcess,  // Another process, its subject, was not recorded.
  kCount,
};

// Something that the report must tell the user, as a sentence.
struct Note {
  static constexpr RecordType kType = RecordType::kNote;
  NoteKind kind = NoteKind::kOther;
  std::string_view text;
  std::string_view subject{};  // A program's path, or words such as "a forked child".

  static bool fields(auto& self, auto&& visit) { return visit(self.kind, self.text, self.subject); }
};

// A program that the process has started through vfork or posix_spawn, sent once for each. Such a
// child sends no End, so this is how the collector learns of one that cannot be recorded.
struct Spawn {
  static constexpr RecordType kType = RecordType::kSpawn;
  std::string_view program;  // Absolute, unless it was a bare name to look up in PATH.

  static bool fields(auto& self, auto&& visit) { return visit(self.program); }
};

// Answers a Request (request.h), after the records that it asked for. Never stored.
struct Reply {
  static constexpr RecordType kType = RecordType::kReply;
  uint32_t request = 0;
  uint64_t paused_us = 0;    // How long the program's threads were stopped.
  std::string_view refusal;  // Why it was not done; empty if it was.

  static bool fields(auto& self, auto&& visit) {
    return visit(self.request, self.paused_us, self.refusal);
  }
};

enum class Ending : uint8_t {
  kRunning,
  kExit,
  kSignal,
  kExec,
  kLost,
  kDetached,  // `heapledger attach` has ended the recording, and the process goes on.
  kCount,
  kOther = kLost
};

// The last one counts: a failed exec is followed by kRunning.
struct End {
  static constexpr RecordType kType = RecordType::kEnd;
  Ending how = Ending::kRunning;
  uint32_t status = 0;
  std::string_view next_program;  // What exec was asked to run.
  // The process checked its blocks for damage a last time. An ending that the collector had to
  // fill in says no.
  bool made_final_sweep = false;

  static bool fields(auto& self, auto&& visit) {
    return visit(self.how, self.status, self.next_program, self.made_final_sweep);
  }
};

}  // namespace heapledger::wire
