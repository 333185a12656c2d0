#include "interposer/scan/interrupted_call.h"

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

}  // namespace

InterruptedCall InterruptedCall::of_thread(int tid) {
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
  return found;
}

void InterruptedCall::repeat_in(ucontext_t& context) const {
  if (!arch::interrupted_a_system_call(context) || handled_signal_is_pending(context)) return;
  // The thread may have made another call since /proc was read.
  const bool is_same = pc_ == arch::interrupted_frame(context).pc &&
                       call_.number != SYS_restart_syscall &&
                       arch::has_call_arguments(context, call_.arguments);
  const arch::SystemCall call = is_same ? call_ : arch::call_in_code(context);
  // A descriptor is closed even by a call that fails.
  if (call.number >= 0 && call.number != SYS_close) arch::repeat_call(context, call);
}

}  // namespace heapledger
