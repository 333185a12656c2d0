#include "interposer/lifecycle/requests.h"

#include "interposer/accounts/heaps.h"
#include "interposer/accounts/sampling.h"
#include "interposer/blocks/program_allocator.h"
#include "interposer/lifecycle/timer.h"
#include "interposer/process/attachment.h"
#include "interposer/process/process.h"
#include "interposer/scan/device_index.h"
#include "interposer/scan/python_exit.h"
#include "interposer/transport/stream.h"

namespace heapledger::requests {
namespace {

void scan_and_answer(uint32_t number) {
  const uint64_t start = clock_us();
  const LeakScan scan = pause_and_scan({}, Occasion::kAny);
  const wire::Reply reply = {number, clock_us() - start, scan.failure};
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
    const LeakScan scan = pause_and_scan(self, occasion);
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
    sampling::turn_off();
  }
}

LeakScan pause_and_scan(const ThreadState& self, Occasion occasion) {
  LeakScan scan;
  scan.failure = why_scan_is_impossible();
  if (scan.failure.empty()) scan.failure = world::stop(world::Afterwards::kGoOn);
  if (scan.failure.empty()) {
    AddressSpace space;
    scan = scan_for_leaks(space, self, occasion);
  }
  world::resume();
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
      scan_and_answer(number);
    } else {
      stream::answer({number, 0, "it runs without the timer thread"});
    }
  }
}

}  // namespace heapledger::requests
