#include "interposer/scan/interrupted_call.h"

#include <sys/resource.h>

#include "collector/wire/option_values.h"
#include "interposer/platform/file.h"
#include "interposer/platform/text.h"

namespace heapledger {
namespace {

// Then the program is owed its EINTR.
bool handled_signal_is_pending(const ucontext_t& context) {
  SignalSet pending = 0;
  kernel(SYS_rt_sigpending, &pending, sizeof pending);
  for (int signal = 1; signal <= 64; ++signal) {
    if ((pending & signal_bit(signal)) == 0 || sigismember(&context.uc_sigmask, signal) == 1) {
      continue;
    }
    std::array<uintptr_t, 4> action{};  // The kernel's, which starts with the handler.
    kernel(SYS_rt_sigaction, signal, nullptr, action.data(), sizeof pending);
    if (action[0] > address_of(reinterpret_cast<void*>(SIG_IGN))) return true;
  }
  return false;
}

uint64_t waits_so_far(int tid) {
  Text<64> path;
  path << "/proc/self/task/" << tid << "/status";
  std::array<char, 512> scratch;
  uint64_t waits = 0;
  const bool was_read = File(path.c_str()).for_each_line(scratch, [&](std::string_view line) {
    if (consume_prefix(line, "voluntary_ctxt_switches:\t")) wire::parse_number(line, 10, waits);
  });
  return was_read ? waits : 0;
}

}  // namespace

InterruptedCall InterruptedCall::of_thread(int tid) {
  const uint64_t waits = arch::kResultReplacesArgument ? waits_so_far(tid) : 0;
  Text<64> path;
  path << "/proc/self/task/" << tid << "/syscall";
  std::array<char, 256> scratch;
  const File file(path.c_str());
  std::string_view text = read_start(file.descriptor(), scratch);
  text = wire::take_until(text, '\n');
  // The number, then in hexadecimal six arguments, the stack pointer and the program counter.
  std::array<uint64_t, 9> fields{};
  for (size_t i = 0; i < fields.size(); ++i) {
    std::string_view field = wire::take_until(text, ' ');
    if (field.starts_with("0x")) field.remove_prefix(2);
    if (!wire::parse_number(field, i == 0 ? 10 : 16, fields[i])) return {};
  }
  InterruptedCall found;
  found.call_.number = static_cast<long>(fields[0]);
  std::copy_n(fields.begin() + 1, found.call_.arguments.size(), found.call_.arguments.begin());
  found.pc_ = fields.back();
  found.waits_ = waits;
  return found;
}

InterruptedCall InterruptedCall::confirmed() const {
  // A sleep's first argument is its clock, which does not vary at one place in the code.
  if (!arch::kResultReplacesArgument || call_.number == SYS_clock_nanosleep) return *this;
  rusage usage{};
  kernel(SYS_getrusage, RUSAGE_THREAD, &usage);
  return static_cast<uint64_t>(usage.ru_nvcsw) == waits_ ? *this : InterruptedCall();
}

void InterruptedCall::repeat_in(ucontext_t& context) const {
  if (!arch::interrupted_a_system_call(context) || handled_signal_is_pending(context)) return;
  // The thread may have made another call since /proc was read.
  const bool is_same = pc_ == arch::interrupted_frame(context).pc &&
                       call_.number != SYS_restart_syscall &&
                       arch::agrees_with_call(context, call_);
  const arch::SystemCall call = is_same ? call_ : arch::call_in_code(context);
  // A descriptor is closed even by a call that fails.
  if (call.number >= 0 && call.number != SYS_close) arch::repeat_call(context, call);
}

}  // namespace heapledger
