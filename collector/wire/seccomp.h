// What a seccomp filter does to a system call. The interposer asks before the program installs
// one, and attach before it makes a process call anything.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace heapledger::wire::seccomp {

enum class Verdict : uint8_t { kAllows, kRefuses, kPunishes };  // From best to worst.

inline Verdict verdict_of(uint32_t action) {
  action &= SECCOMP_RET_ACTION_FULL;
  if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) return Verdict::kAllows;
  return action == SECCOMP_RET_ERRNO ? Verdict::kRefuses : Verdict::kPunishes;
}

// Whether a jump is taken, if that is known.
inline std::optional<bool> is_taken(const sock_filter& jump, std::optional<uint32_t> value) {
  if (!value || BPF_SRC(jump.code) != BPF_K) return std::nullopt;
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return *value == jump.k;
    case BPF_JGT:
      return *value > jump.k;
    case BPF_JGE:
      return *value >= jump.k;
    default:
      return (*value & jump.k) != 0;
  }
}

// The worst that the filter can say of a call, whatever its arguments.
class Judge {
 public:
  Judge(std::span<const sock_filter> filter, uint32_t architecture, uint32_t number)
      : filter_(filter), architecture_(architecture), number_(number) {}

  Verdict verdict() { return from(0, std::nullopt, 0); }

 private:
  Verdict from(size_t at, std::optional<uint32_t> value, int depth) {
    constexpr int kDeepestBranching = 32;
    for (; at < filter_.size() && steps_left_-- > 0 && depth < kDeepestBranching; ++at) {
      const sock_filter& step = filter_[at];
      if (BPF_CLASS(step.code) == BPF_RET) {
        return BPF_RVAL(step.code) == BPF_K ? verdict_of(step.k) : Verdict::kPunishes;
      }
      if (step.code == (BPF_JMP | BPF_JA)) {
        at += step.k;
      } else if (BPF_CLASS(step.code) != BPF_JMP) {
        value = loaded_by(step);
      } else if (const auto taken = is_taken(step, value)) {
        at += *taken ? step.jt : step.jf;
      } else {
        return std::max(from(at + 1 + step.jt, value, depth + 1),
                        from(at + 1 + step.jf, value, depth + 1));
      }
    }
    return Verdict::kPunishes;
  }

  [[nodiscard]] std::optional<uint32_t> loaded_by(const sock_filter& step) const {
    if (step.code != (BPF_LD | BPF_W | BPF_ABS)) return std::nullopt;
    if (step.k == offsetof(seccomp_data, nr)) return number_;
    if (step.k == offsetof(seccomp_data, arch)) return architecture_;
    return std::nullopt;
  }

  std::span<const sock_filter> filter_;
  uint32_t architecture_;
  uint32_t number_;
  int steps_left_ = 20'000;
};

}  // namespace heapledger::wire::seccomp
