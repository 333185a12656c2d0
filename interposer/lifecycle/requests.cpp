#include "interposer/lifecycle/requests.h"

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/blocks/shadow.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"
#include "interposer/scan/device_index.h"
#include "interposer/scan/forked_copy.h"
#include "interposer/scan/python_exit.h"
#include "interposer/transport/stream.h"

namespace heapledger::requests {
namespace {

// Needs as much stack as the timer thread has.
LeakScan pause_for(FunctionRef<LeakScan(AddressSpace&)> work) {
  const uint64_t start = clock_us();
  LeakScan scan;
  scan.failure = why_scan_is_impossible();
  if (scan.failure.empty()) scan.failure = world::stop(world::Afterwards::kGoOn);
  if (scan.failure.empty()) {
    AddressSpace space;
    scan = work(space);
  }
  world::resume();
  scan.paused_us = clock_us() - start;
  return scan;
}

void scan_and_answer(const wire::Request& request) {
  const LeakScan scan = scan_from_timer(uint64_t{request.spare_mib} << 20);
  const wire::Reply reply = {request.number, scan.paused_us, scan.failure};
  if (scan.failure.empty()) {
    stream::answer(reply, ScanResult{scan.by_site, scan.duration_us});
  } else {
    stream::answer(reply);
  }
}

// False if there is no result to take.
bool scan_on_calling_thread(const ThreadState& self, Occasion occasion,
                            FunctionRef<void(const LeakScan&)> take) {
  constexpr size_t kStackBytes = size_t{128} << 10;
  static constinit void* stack = nullptr;  // The caller's may be small.
  const timer::StepAside only_one_scan_at_a_time;
  if (!only_one_scan_at_a_time) return false;
  if (stack == nullptr) stack = arena::allocate(kStackBytes);
  if (stack == nullptr) return false;
  const SignalBlock blocked;
  bool has_result = false;
  call_on_stack(address_of(stack) + kStackBytes, [&] {
    const LeakScan scan =
        pause_for([&](AddressSpace& space) { return scan_for_leaks(space, self, occasion); });
    has_result = scan.failure.empty();
    if (has_result) take(scan);
  });
  return has_result;
}

}  // namespace

void set_mode(wire::Mode mode) {
  process.mode = mode;
  if (mode == wire::Mode::kSample) {
    if (python::interpreter.heap != 0)
      heaps::lower_coverage(python::interpreter.heap, wire::Coverage::kSampled);
    sampling::turn_on(program_allocator::is_end_of_chain() ? sampling::State::kDirect
                                                           : sampling::State::kOn);
  } else {
    shadow::allow_blocks_anywhere();
    sampling::turn_off();
  }
}

LeakScan scan_from_timer(uint64_t spare_bytes) {
  std::optional<ForkedCopy> copy;
  LeakScan scan = pause_for([&](AddressSpace& space) {
    return copy.emplace(space, spare_bytes) ? LeakScan() : scan_for_leaks(space, {});
  });
  if (!copy || !*copy) return scan;
  const uint64_t paused_for_fork_us = scan.paused_us;
  const std::optional<LeakScan> of_copy = copy->result(timer::stop_request());
  copy.reset();
  scan =
      of_copy ? *of_copy : pause_for([](AddressSpace& space) { return scan_for_leaks(space, {}); });
  scan.paused_us += paused_for_fork_us;
  return scan;
}

long scan_now(const ThreadState& self) {
  long lost_bytes = -1;
  scan_on_calling_thread(self, Occasion::kAny, [&](const LeakScan& scan) {
    stream::record_scan({scan.by_site, scan.duration_us});
    lost_bytes = static_cast<long>(scan.by_site.lost_bytes());
  });
  return lost_bytes;
}

void scan_before_python_ends(const ThreadState& self) {
  if (!why_scan_is_impossible().empty()) return;
  if (!scan_on_calling_thread(self, Occasion::kPythonEnds, [](const LeakScan& /*scan*/) {}))
    python_exit::stop_judging("no leak scan could run before the interpreter shut down");
}

void scan_before_driver_ends(const ThreadState& self) {
  if (!why_scan_is_impossible().empty()) return;
  if (!scan_on_calling_thread(self, Occasion::kDriverEnds, [](const LeakScan& /*scan*/) {}))
    DeviceIndex::stop_judging();
}

void serve(Caller caller) {
  while (const auto request = stream::next_request()) {
    const uint32_t number = request->number;
    if (request->action >= wire::Action::kVerdict || request->mode >= wire::Mode::kOther) {
      stream::answer({number, 0, "its libheapledger.so is older than this request"});
    } else if (request->action == wire::Action::kSetMode && request->mode == wire::Mode::kFull &&
               attachment::is_late()) {
      stream::answer({number, 0, "it was joined by attach, which cannot add canaries"});
    } else if (request->action != wire::Action::kScan) {
      if (request->action == wire::Action::kSetMode && request->mode != process.mode) {
        set_mode(request->mode);
        advance_epoch();
        stream::mode_changed();
      }
      stream::answer({number, 0, {}});
    } else if (caller == Caller::kTimer) {
      scan_and_answer(*request);
    } else {
      stream::answer({number, 0, "it runs without the timer thread"});
    }
  }
}

}  // namespace heapledger::requests
