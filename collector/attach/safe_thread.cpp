#include "collector/attach/safe_thread.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <thread>

namespace heapledger::attach {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestSearch{5000};
// For dlopen, and the frame that leads back.
constexpr uint64_t kStackRoom = 96 << 10;

struct Region {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_first_stack = false;
};

std::vector<Region> regions_of(const Target& target) {
  constexpr size_t kMostBytes = 64 << 20;
  std::vector<Region> regions;
  std::istringstream lines(os::read_start(target.path("/maps"), kMostBytes));
  for (std::string line; std::getline(lines, line);) {
    char* dash = nullptr;
    const uint64_t begin = std::strtoull(line.c_str(), &dash, 16);
    regions.push_back({begin, std::strtoull(dash + 1, nullptr, 16), line.ends_with("[stack]")});
  }
  return regions;
}

// A coroutine's or an alternate stack may be small, and nothing says where it ends. libc keeps a
// thread's descriptor at the top of the mapping that is its stack.
bool has_room(const Target& target, const std::vector<Region>& regions, const Tracee& tracee) {
  const uint64_t sp = machine::stack_pointer(tracee.registers());
  const auto region = std::ranges::upper_bound(regions, sp, {}, &Region::end);
  if (region == regions.end() || sp < region->begin) return false;
  if (region->is_first_stack) {
    rlimit limit = {8 << 20, 8 << 20};
    prlimit(target.pid(), RLIMIT_STACK, nullptr, &limit);
    return region->end - sp + kStackRoom < limit.rlim_cur;
  }
  const uint64_t descriptor = machine::thread_pointer(tracee.id(), tracee.registers());
  return tracee.id() != target.pid() && sp < descriptor && descriptor < region->end &&
         sp - region->begin > kStackRoom;
}

// The longer the search, the more will do.
Fitness worst_allowed_after(os::Clock::duration time) {
  if (time < milliseconds(10)) return Fitness::kRepeated;
  return time < milliseconds(100) ? Fitness::kRunning : Fitness::kDelayed;
}

class Search {
 public:
  Search(const Target& target, Code& code) : target_(target), code_(code) {}

  // Unavailable if none will do just now.
  absl::StatusOr<Tracee> try_each(os::Clock::duration time_so_far) {
    std::multimap<Fitness, pid_t> candidates;
    for (const pid_t thread : target_.threads()) {
      const Look look = look_at(target_, thread);
      if (look.wait) known_[thread].wait = look.wait;
      if (look.fitness > worst_allowed_after(time_so_far)) continue;
      // Without a switch since, it is where it was found unsafe.
      if (look.wait && look.wait->sleeps <= known_[thread].unsafe_until_sleeps &&
          !accepts_likely(time_so_far, thread))
        continue;
      candidates.emplace(look.fitness, thread);
      if (look.fitness == Fitness::kUnnoticed) break;
    }
    for (const auto& [fitness, thread] : candidates) {
      absl::StatusOr<Tracee> tracee = try_thread(thread, time_so_far);
      if (!absl::IsUnavailable(tracee.status())) return tracee;
    }
    return absl::UnavailableError("no thread will do");
  }

 private:
  struct Known {
    std::optional<Wait> wait;
    uint64_t unsafe_until_sleeps = 0;
    Code::Safety safety = Code::Safety::kUnsafe;
  };

  static bool takes_likely_after(os::Clock::duration time) { return time > milliseconds(500); }

  bool accepts_likely(os::Clock::duration time, pid_t thread) {
    return takes_likely_after(time) && known_[thread].safety == Code::Safety::kLikelySafe;
  }

  absl::StatusOr<Tracee> try_thread(pid_t thread, os::Clock::duration time_so_far) {
    Known& known = known_[thread];
    if (known.wait) measure(target_, thread, *known.wait);
    // libc's wrappers do not use the timeout's register again.
    absl::StatusOr<Tracee> tracee = Tracee::stop(target_, thread, known.wait,
                                                 known.wait && code_.is_in_libc(known.wait->after));
    if (!tracee.ok()) return tracee;
    known.safety = has_room(target_, regions_, *tracee) && !machine::read_vectors(thread).empty()
                       ? code_.safety_of(tracee->registers(), tracee->repeated_call().has_value())
                       : Code::Safety::kUnsafe;
    if (known.safety == Code::Safety::kSafe || accepts_likely(time_so_far, thread)) return tracee;
    if (tracee->repeated_call())
      known.unsafe_until_sleeps =
          ProcessStatus(target_.path_of_thread(thread)).number("voluntary_ctxt_switches") + 1;
    return absl::UnavailableError("the thread is not at a safe point");
  }

  const Target& target_;
  Code& code_;
  const std::vector<Region> regions_ = regions_of(target_);
  std::map<pid_t, Known> known_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Code>> read_code_when_loaded(const Target& target) {
  for (const os::Deadline deadline = os::Clock::now() + milliseconds(1000);;
       std::this_thread::sleep_for(milliseconds(10))) {
    absl::StatusOr<std::unique_ptr<Code>> code = Code::read(target);
    if (!absl::IsUnavailable(code.status())) return code;
    if (os::Clock::now() > deadline) return target.refusal(std::string(code.status().message()));
  }
}

absl::StatusOr<Tracee> stop_safe_thread(const Target& target, Code& code) {
  Search search(target, code);
  const auto start = os::Clock::now();
  for (auto now = start; now - start < kLongestSearch; now = os::Clock::now()) {
    absl::StatusOr<Tracee> tracee = search.try_each(now - start);
    if (!absl::IsUnavailable(tracee.status())) return tracee;
    if (target.has_ended()) return target.refusal("it has ended");
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return target.refusal(
      "for 5 s no thread could be borrowed safely: each was inside malloc, the loader or a signal "
      "handler, in a call that must not be cut short, or on a small stack; try again, or start it "
      "with the preload");
}

}  // namespace heapledger::attach
