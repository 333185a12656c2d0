#include "collector/attach/script.h"

#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>

namespace heapledger::attach {
namespace {

constexpr size_t kAlignment = 64;
constexpr uint64_t kRedZone = 128;
// Another thread's setuid waits for this one to take signal 33, with a lock that we may need.
constexpr uint64_t kAllButSetId = ~(uint64_t{1} << 32);

uint64_t aligned_below(uint64_t address, size_t bytes) {
  return (address - bytes) / kAlignment * kAlignment;
}

uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }

// One that does nothing to the process, and yet stops it for a tracer. That spares the thread a
// stop at each system call until the script's end. 0 if there is none.
int idle_signal_of(const ProcessStatus& status, uint64_t blocked) {
  const uint64_t by_default = bit_of(SIGURG) | bit_of(SIGWINCH) | bit_of(SIGCHLD);
  const uint64_t pending = status.number("SigPnd", 16) | status.number("ShdPnd", 16);
  const uint64_t idle = (by_default | (status.number("SigIgn", 16) & bit_of(SIGPIPE))) &
                        ~status.number("SigCgt", 16) & ~blocked & ~pending;
  return static_cast<int>(std::bit_width(idle));
}

}  // namespace

Script::Word Script::room(size_t bytes) {
  const Word start = {data_.size()};
  data_.resize((start.offset + bytes + 15) / 16 * 16);
  return start;
}

Script::Word Script::word(uint64_t value) {
  const Word place = room(sizeof value);
  std::memcpy(&data_[place.offset], &value, sizeof value);
  return place;
}

Script::Word Script::text(std::string_view letters) {
  const Word place = room(letters.size() + 1);
  std::ranges::copy(letters, &data_[place.offset]);
  return place;
}

Script::Word Script::pointer_to(Word target) { return pointers_.emplace_back(word(target.offset)); }

Script::Word Script::call(Word function, std::initializer_list<Word> arguments,
                          std::optional<Word> only_if) {
  Step& step = steps_.emplace_back(Step{only_if.value_or(function), function, {}, word(0)});
  std::ranges::copy(arguments, step.arguments.begin());
  return step.result;
}

absl::Status Script::start(const Target& target, const Code& code, Tracee& tracee) {
  context_ = {tracee.registers(), machine::read_vectors(tracee.id()), tracee.blocked_signals()};
  repeated_call_ = tracee.repeated_call();
  const uint64_t stub = code.spare_bytes(machine::stub().size());
  if (stub == 0)
    return target.refusal("its code leaves no room for ours; start it with the preload instead");
  if (context_.vectors.empty()) return target.refusal("it has ended");
  end_signal_ =
      idle_signal_of(ProcessStatus(target.path_of_thread(tracee.id())), context_.blocked_signals);
  if (end_signal_ != 0) {
    const Word system_call = word(code.in_libc("syscall"));
    const Word process = call(system_call, {word(SYS_getpid)});
    call(system_call,
         {word(SYS_tgkill), process, call(system_call, {word(SYS_gettid)}), word(end_signal_)});
  }

  data_address_ =
      aligned_below(machine::stack_pointer(context_.registers) - kRedZone, data_.size());
  std::vector<uint8_t> data = data_;
  for (const Word pointer : pointers_) {
    uint64_t value = 0;
    std::memcpy(&value, &data[pointer.offset], sizeof value);
    value += data_address_;
    std::memcpy(&data[pointer.offset], &value, sizeof value);
  }
  std::vector<uint64_t> steps;
  for (const Step& step : steps_) {
    for (const Word word : std::bit_cast<std::array<Word, 8>>(step))
      steps.push_back(address_of(word));
  }
  steps.insert(steps.end(), 2, 0);
  const std::span step_bytes(reinterpret_cast<const uint8_t*>(steps.data()),
                             steps.size() * sizeof steps[0]);
  const uint64_t steps_address = aligned_below(data_address_, step_bytes.size());
  frame_address_ = aligned_below(steps_address, machine::signal_frame(context_, 0).size());

  machine::Registers entering = context_.registers;
  machine::enter_stub(entering, stub, frame_address_, steps_address,
                      code.in_libc("__errno_location"));
  if (!target.write(stub, machine::stub()) || !target.write(data_address_, data) ||
      !target.write(steps_address, step_bytes) ||
      !target.write(frame_address_, machine::signal_frame(context_, frame_address_)) ||
      !tracee.set_registers(entering)) {
    return target.refusal("its memory cannot be written");
  }
  tracee.block_signals(kAllButSetId & ~(end_signal_ != 0 ? bit_of(end_signal_) : 0));
  return absl::OkStatus();
}

bool Script::is_returning(const Tracee& tracee) const {
  return machine::call_in(tracee.registers()).number == SYS_rt_sigreturn &&
         machine::stack_pointer(tracee.registers()) == frame_address_;
}

// The frame makes the call again, which will do but for two things: the kernel would forget the
// timeout of one that it goes on with, and a signal that has come meanwhile would not interrupt it.
absl::Status Script::finish(const Target& target, Tracee& tracee) const {
  if (end_signal_ != 0 && !is_returning(tracee)) {
    if (absl::Status status = tracee.run_to_signal(end_signal_); !status.ok()) return status;
  }
  while (!is_returning(tracee)) {
    if (const auto place = tracee.run_to_call(); !place.ok()) return place.status();
  }
  const ProcessStatus status(target.path_of_thread(tracee.id()));
  const uint64_t pending = status.number("SigPnd", 16) | status.number("ShdPnd", 16);
  const bool is_interrupted =
      (pending & status.number("SigCgt", 16) & ~context_.blocked_signals) != 0;
  if (!repeated_call_ || (repeated_call_ != SYS_restart_syscall && !is_interrupted))
    return absl::OkStatus();
  tracee.block_signals(context_.blocked_signals);
  machine::turn_into_call(tracee.id(), context_, *repeated_call_);
  return absl::OkStatus();
}

}  // namespace heapledger::attach
