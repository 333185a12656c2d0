#include "interposer/scan/forked_copy.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "interposer/accounts/site_table.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"
#include "interposer/scan/holders.h"
#include "interposer/scan/roots.h"
#include "interposer/stack/names.h"

namespace heapledger {
namespace {

using Region = AddressSpace::Region;

constexpr long kCloseRange = 436;  // Since Linux 5.9.
constexpr int kCannotWork = 1;

constinit std::atomic<long> running_pid = 0;

// Shared memory, which the copy fills and the process then reads in the same order.
class Mailbox {
 public:
  explicit Mailbox(Range memory) : at_(memory.begin), end_(memory.end) {}

  static size_t bytes_needed() {
    constexpr size_t kForPathsAndTexts = size_t{32} << 20;
    return size_t{sites::last()} * sizeof(wire::Classes) + kForPathsAndTexts;
  }

  void put(const auto& value) { put_bytes(&value, sizeof value); }
  void put_text(std::string_view text) {
    put(text.size());
    put_bytes(text.data(), text.size());
  }
  [[nodiscard]] bool has_overflowed() const { return at_ > end_; }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, pointer_to(std::exchange(at_, at_ + sizeof value)), sizeof value);
    return value;
  }
  std::string_view take_text() {
    const auto size = take<size_t>();
    return {pointer_to<char>(std::exchange(at_, at_ + size)), size};
  }

 private:
  void put_bytes(const void* from, size_t bytes) {
    if (bytes != 0 && at_ + bytes <= end_) std::memcpy(pointer_to(at_), from, bytes);
    at_ += bytes;
  }

  uintptr_t at_;
  uintptr_t end_;
};

// Names and notes go as text, since both processes go on numbering them.
void post(const LeakScan& scan, uint32_t notes_before, Mailbox& mailbox) {
  mailbox.put(scan.failure);  // A literal, at the same address in both.
  mailbox.put(scan.duration_us);
  mailbox.put(notes::count() - notes_before);
  for (uint32_t number = notes_before + 1; number <= notes::count(); ++number) {
    mailbox.put(notes::get(number).kind);
    mailbox.put_text(notes::get(number).text);
  }
  mailbox.put(scan.by_site.size());
  for (uint32_t site = 0; site < scan.by_site.size(); ++site) {
    wire::Classes classes = scan.by_site.of(site);
    if (total_of(classes).blocks == 0) continue;
    classes.site = site + 1;
    mailbox.put(classes);
  }
  mailbox.put(wire::Classes{});
  mailbox.put(scan.by_site.holders.size());
  for (const wire::Holder& step : scan.by_site.holders) {
    mailbox.put(step);
    if (step.name != 0) mailbox.put_text(names::get(step.name));
  }
}

LeakScan collect(Mailbox mailbox) {
  static constinit SiteClasses by_site;
  LeakScan scan;
  scan.failure = mailbox.take<std::string_view>();
  scan.duration_us = mailbox.take<uint64_t>();
  for (auto left = mailbox.take<uint32_t>(); left != 0; --left) {
    const auto kind = mailbox.take<wire::NoteKind>();
    notes::add(kind, mailbox.take_text());
  }
  constexpr std::string_view kNoMemory = "there was not enough memory";
  if (!by_site.reset(mailbox.take<size_t>())) return {kNoMemory, {}};
  for (wire::Classes classes; (classes = mailbox.take<wire::Classes>()).site != 0;) {
    for (const auto kind : {&wire::Classes::definitely_lost, &wire::Classes::indirectly_lost,
                            &wire::Classes::possibly_lost, &wire::Classes::still_reachable}) {
      if ((classes.*kind).blocks != 0) by_site.add(classes.site - 1, kind, classes.*kind);
    }
  }
  for (auto left = mailbox.take<size_t>(); left != 0; --left) {
    auto step = mailbox.take<wire::Holder>();
    if (step.name != 0) {
      const std::string_view name = mailbox.take_text();
      const Locked locked(wiped_at_fork().tables_lock);
      step.name = locked ? names::number_of(name) : 0;
    }
    by_site.holders.push_back(step);
  }
  if (by_site.holders.failed()) by_site.holders.release();
  if (by_site.failed()) return {kNoMemory, {}};
  scan.by_site = by_site;
  return scan;
}

// What the copy would not have as it was at the fork. It is put by, and the copy puts it back.
class Luggage {
 public:
  static bool is_needed_for(const Region& region) {
    return (region.shared || region.is_lost_at_fork) && may_hold_pointers(region);
  }

  bool pack(const AddressSpace& space) {
    constexpr size_t kMostBytes = size_t{256} << 20;
    size_t resident_bytes = 0;
    for (const Region& region : space.regions())
      resident_bytes += is_needed_for(region) ? region.resident_bytes + region.swapped_bytes : 0;
    bool fits = resident_bytes <= kMostBytes;
    for (const Region& region : space.regions()) {
      if (!fits || !is_needed_for(region)) continue;
      space.for_each_written(region.range, [&](Range part) {
        const size_t at = bytes_.size();
        fits = fits && at + part.size() <= kMostBytes && bytes_.resize(at + part.size());
        if (!fits) return;
        std::memcpy(&bytes_[at], pointer_to(part.begin), part.size());
        parts_.push_back(part);
      });
    }
    return fits && !parts_.failed();
  }

  [[nodiscard]] bool unpack(const AddressSpace& space) const {
    for (const Region& region : space.regions()) {
      if (is_needed_for(region) &&
          kernel(SYS_mmap, region.range.begin, region.range.size(), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) < 0) {
        return false;
      }
    }
    const std::byte* next = bytes_.begin();
    for (const Range& part : parts_)
      std::memcpy(pointer_to(part.begin), std::exchange(next, next + part.size()), part.size());
    return true;
  }

 private:
  ScratchBuffer<Range> parts_;
  ScratchBuffer<std::byte> bytes_;
};

// After a fork the process may get new pages for its old ones, which a device goes on using.
bool may_be_in_transfer() {
  return number_in_status("/proc/thread-self/status", "VmPin") != 0 ||
         !for_each_number_in("/proc/thread-self/fd", [](int descriptor) {
           const long flags = kernel(SYS_fcntl, descriptor, F_GETFL);
           return flags < 0 || (flags & O_DIRECT) == 0;
         });
}

bool is_worth_it_and_safe(const AddressSpace& space, uint64_t spare_bytes) {
  constexpr size_t kLeastBytes = size_t{64} << 20;
  if (new_mappings_are_locked) return false;  // Such a program cannot afford page faults.
  size_t bytes = 0;
  for (const Region& region : space.regions()) {
    if (region.is_of_device || region.may_block_a_fork) return false;
    if (may_hold_pointers(region)) bytes += region.resident_bytes + region.swapped_bytes;
  }
  // The program may write to every page meanwhile, and the scan has its own tables.
  return bytes >= kLeastBytes && bytes + bytes / 2 <= spare_bytes && !may_be_in_transfer();
}

// False if it cannot keep to what the header promises.
bool stand_apart(int parent, AddressSpace& space) {
  if (kernel(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) != 0 || kernel(SYS_getppid) != parent)
    return false;
  const rlimit no_core_file = {0, 0};
  kernel(SYS_prlimit64, 0, RLIMIT_CORE, &no_core_file, nullptr);
  if (kernel(kCloseRange, 0, UINT32_MAX, 0) != 0) return false;
  constexpr std::string_view kFirstToGo = "1000";
  kernel(SYS_write, File("/proc/self/oom_score_adj", O_WRONLY).descriptor(), kFirstToGo.data(),
         kFirstToGo.size());
  return space.take_over_after_fork();
}

// Whoever takes the ID out of running_pid reaps, so no other process is ever signalled.
std::optional<int> end_and_reap() {
  const long pid = running_pid.exchange(0);
  if (pid == 0) return std::nullopt;
  kernel(SYS_kill, pid, SIGKILL);
  int status = 0;
  long reaped = 0;
  while ((reaped = kernel(SYS_wait4, pid, &status, __WCLONE, nullptr)) == -EINTR) {
  }
  return reaped == pid ? std::optional(status) : std::nullopt;
}

}  // namespace

ForkedCopy::ForkedCopy(AddressSpace& space, uint64_t spare_bytes) {
  for (const long call : {long{SYS_kill}, long{SYS_wait4}, long{SYS_waitid}, kCloseRange}) {
    if (forbidden_calls[static_cast<size_t>(call)]) return;
  }
  if (!is_worth_it_and_safe(space, spare_bytes)) return;
  space.open_sealed_regions();
  Luggage luggage;
  if (!luggage.pack(space)) return;
  const size_t bytes = align_up(Mailbox::bytes_needed(), page_size());
  const long start = kernel(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start < 0) return;
  mailbox_ = {static_cast<uintptr_t>(start), static_cast<uintptr_t>(start) + bytes};
  const int parent = process_id();
  pid_ = kernel(SYS_clone, 0, 0, 0, 0, 0);
  if (pid_ != 0) {
    running_pid = std::max(pid_, 0L);
    kernel(SYS_madvise, start, bytes, MADV_DONTFORK);
    return;
  }
  Mailbox mailbox(mailbox_);
  const uint32_t notes_before = notes::count();
  const bool can_work = stand_apart(parent, space) && luggage.unpack(space);
  if (can_work) post(scan_for_leaks(space, {}), notes_before, mailbox);
  for (;;) kernel(SYS_exit_group, can_work && !mailbox.has_overflowed() ? 0 : kCannotWork);
}

ForkedCopy::~ForkedCopy() {
  if (mailbox_.size() != 0) kernel(SYS_munmap, mailbox_.begin, mailbox_.size());
}

std::optional<LeakScan> ForkedCopy::result(const std::atomic<uint32_t>& gives_up) {
  siginfo_t ended{};
  while (gives_up == 0 &&
         kernel(SYS_waitid, P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT | __WCLONE, nullptr) ==
             0 &&
         ended.si_pid == 0) {
    futex_wait(gives_up, 0, 5 * kMillisecond);
  }
  const bool was_running = gives_up != 0 && ended.si_pid == 0;
  if (ended.si_pid == 0 && !was_running) running_pid = 0;  // Somebody else has reaped it.
  const std::optional<int> status = end_and_reap();
  if (was_running || !status) return LeakScan{"the program interrupted it", {}};
  if (*status == 0) return collect(Mailbox(mailbox_));
  if (WIFEXITED(*status) || WTERMSIG(*status) == SIGSYS) return std::nullopt;
  return LeakScan{"the copy of the process that made the scan was killed", {}};
}

void ForkedCopy::end_any() { end_and_reap(); }

void ForkedCopy::forget() { running_pid = 0; }

}  // namespace heapledger
