#include "interposer/faults/crash.h"

#include <algorithm>
#include <span>

#include "interposer/faults/findings.h"
#include "interposer/faults/freed_blocks.h"
#include "interposer/faults/guard_pages.h"
#include "interposer/faults/places.h"
#include "interposer/faults/sweep.h"
#include "interposer/process/process.h"
#include "interposer/process/thread_local.h"
#include "interposer/threads/sites.h"

namespace heapledger::crash {
namespace {

using wire::Place;

bool has_data_address(int signal, const siginfo_t& info) {
  return (signal == SIGSEGV || signal == SIGBUS) && info.si_code > 0 && info.si_code != SI_KERNEL;
}

uint32_t stack_of(const siginfo_t& info, const ucontext_t& context) {
  arch::Frame frame = arch::interrupted_frame(context);
  const bool called_into_nothing =
      has_data_address(info.si_signo, info) && address_of(info.si_addr) == frame.pc;
  if (called_into_nothing && is_readable(frame.sp))
    return sites::stack_at_fault(arch::caller_at_entry(context), std::nullopt);
  ++frame.pc;  // The unwinder expects an address beyond the instruction's first byte.
  return sites::stack_at_fault(frame, arch::link_register(context));
}

bool overflowed_stack(uintptr_t address, uintptr_t sp) {
  constexpr uintptr_t kLargestProbe = uintptr_t{64} << 10;
  constexpr uintptr_t kLargestFrame = uintptr_t{64} << 20;
  return is_readable(sp) ? Range{sp - kLargestProbe, sp}.contains(address)
                         : Range{sp - kLargestProbe, sp + kLargestFrame}.contains(address);
}

Located locate_fault(uintptr_t address, const ucontext_t& context) {
  if (overflowed_stack(address, arch::interrupted_frame(context).sp)) {
    return {Place::kStackOverflow, {}, 0};
  }
  const Located located = locate(address, size_t{64} << 10);
  const auto freed =
      located.place == Place::kInsideBlock ? std::nullopt : freed_blocks::large_block_at(address);
  return freed ? Located{Place::kFreedBlock, freed->block, freed->freed_stack} : located;
}

// A pointer read from a quarantined block is poison, and faults when it is followed.
void report_poison_in_registers(const ucontext_t& context, uint32_t stack) {
  constexpr uint64_t kLargestMemberOffset = 4096;
  const arch::Registers registers = arch::interrupted_registers(context);
  const auto entry = freed_blocks::find_quarantined([&](const Quarantine::Entry& candidate) {
    const uint64_t poison = poison::word_for(candidate.user);
    return std::ranges::any_of(
        std::span(registers).first<arch::kGeneralRegisters>(), [&](uint64_t value) {
          return value - poison + kLargestMemberOffset < 2 * kLargestMemberOffset;
        });
  });
  if (!entry) return;
  wire::Finding facts = findings::about(wire::FindingKind::kUseAfterFree,
                                        locate(entry->user, 0).block, {wire::Noticed::kAtCrash, 0});
  facts.place = Place::kFreedBlock;
  facts.freed_stack = entry->freed_stack;
  facts.accessed_stack = stack;
  findings::announce(findings::store(facts));
}

bool is_wild_access(const siginfo_t& info) {
  return (info.si_signo == SIGSEGV || info.si_signo == SIGBUS) && arch::fault_was_wild(info);
}

void report_use_after_free(const siginfo_t& info, const ucontext_t& context) {
  if (is_wild_access(info)) report_poison_in_registers(context, stack_of(info, context));
  // Where something is mapped, the address has a new owner.
  if (info.si_signo != SIGSEGV || info.si_code != SEGV_MAPERR) return;
  const uintptr_t address = address_of(info.si_addr);
  const auto freed = freed_blocks::large_block_at(address);
  if (!freed) return;
  const auto noticed =
      arch::fault_was_write(context) ? wire::Noticed::kAtWrite : wire::Noticed::kAtRead;
  wire::Finding facts =
      findings::about(wire::FindingKind::kUseAfterFree, freed->block, {noticed, 0});
  describe_place(facts, address, {Place::kFreedBlock, freed->block, freed->freed_stack});
  facts.accessed_stack = stack_of(info, context);
  findings::announce(findings::store(facts));
}

// An exception leaves a handler without our seeing it, so the frame must still be there.
bool is_in_handler(const ThreadFacts& thread, uintptr_t sp) {
  const ThreadFacts::Fault& fault = thread.fault;
  return fault.context != nullptr && is_readable(address_of(fault.context)) &&
         arch::interrupted_frame(*fault.context).pc == fault.frame.pc &&
         !(thread.stack.contains(sp) && thread.stack.contains(fault.frame.sp) &&
           sp >= fault.frame.sp);
}

void report_fault(const siginfo_t& info, const ucontext_t& context) {
  const int signal = info.si_signo;
  const uint32_t stack = stack_of(info, context);
  const uintptr_t address = address_of(info.si_addr);
  wire::Noticed noticed = wire::Noticed::kAtCrash;
  if (has_data_address(signal, info)) {
    noticed = arch::fault_was_write(context) ? wire::Noticed::kAtWrite : wire::Noticed::kAtRead;
  }
  const bool is_explained =
      hit_guard_page(signal, info) && guard_pages::report_fault(address, {noticed, stack});
  sweep::everything({wire::Noticed::kAtCrash, 0});
  if (is_explained) return;
  if (is_wild_access(info)) report_poison_in_registers(context, stack);

  wire::Finding facts;
  facts.kind = wire::FindingKind::kCrash;
  facts.signal = static_cast<uint32_t>(signal);
  facts.noticed = noticed;
  facts.accessed_stack = stack;
  if (has_data_address(signal, info))
    describe_place(facts, address, locate_fault(address, context));
  findings::announce(findings::store(facts));
}

}  // namespace

HandledFault::HandledFault(const siginfo_t& info, const ucontext_t& context) {
  if (tls.thread == nullptr || !is_crash_signal(info.si_signo) || info.si_code <= 0) return;
  fault_ = &tls.thread->facts.fault;
  fault_->info = info;
  fault_->frame = arch::interrupted_frame(context);
  fault_->context = &context;
}

HandledFault::~HandledFault() {
  if (fault_ != nullptr) fault_->context = nullptr;
}

void report(const siginfo_t& info, const ucontext_t& context) {
  const arch::Frame frame = arch::interrupted_frame(context);
  const bool was_sent = info.si_code <= 0;
  for (const Thread* thread = threads::first(); was_sent && thread != nullptr;
       thread = thread->next) {
    const ThreadFacts::Fault& fault = thread->facts.fault;
    const bool is_same_signal = fault.info.si_signo == info.si_signo;
    if ((thread == tls.thread || is_same_signal) && is_in_handler(thread->facts, frame.sp)) {
      return report_fault(fault.info, *fault.context);
    }
    // The signal was blocked in the handler, and has come just as that returned.
    if (is_same_signal && fault.frame.pc == frame.pc && fault.frame.sp == frame.sp) {
      return report_fault(fault.info, context);
    }
  }
  report_fault(info, context);
}

void leave_handled_fault(uintptr_t sp) {
  if (tls.thread == nullptr || tls.thread->facts.fault.context == nullptr) return;
  ThreadFacts::Fault& fault = tls.thread->facts.fault;
  // The handler's stack may be tiny.
  alignas(64) static constinit std::array<std::byte, size_t{64} << 10> spare_stack{};
  static constinit std::atomic_flag is_in_use;
  if (owns_state() && !tls.thread->is_busy && is_in_handler(tls.thread->facts, sp) &&
      !is_in_use.test_and_set()) {
    const SignalBlock blocked;
    call_on_stack(address_of(spare_stack.end()),
                  [&] { report_use_after_free(fault.info, *fault.context); });
    is_in_use.clear();
  }
  fault.context = nullptr;
}

bool is_crash_signal(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
         signal == SIGFPE || signal == arch::kTrapSignal;
}

bool hit_guard_page(int signal, const siginfo_t& info) {
  return !options().guard.empty() && has_data_address(signal, info) &&
         guard_pages::covers(address_of(info.si_addr));
}

}  // namespace heapledger::crash
