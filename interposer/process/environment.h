// The command line and the variables that the process started with, and passing ours on to the
// programs that it executes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace heapledger::environment {

// Copies what we need, since programs overwrite these strings, and fills in the options. A bad
// value is reported, and leaves the default or for the mode the cheapest. Works before libc has set
// `environ`.
void read();

// In its place, with what `heapledger attach` has sent. Nothing is ever printed.
void adopt(std::string_view variables, std::string_view command);

// Each argument ends with a zero byte.
std::string_view command();

// One of our own variables, or empty.
std::string_view variable(std::string_view name);

// Whether `heapledger run` started this process or an ancestor.
bool is_supervised();

// Whether glibc is to fill new and freed blocks with a pattern.
bool asks_glibc_to_perturb();

uintptr_t first_stack_top();

// The environment for a program that this one executes. Under `heapledger run` it gets back the
// variables that the caller left out, and the new image hides them again. Where the new image
// could not load the interposer, which makes the loader complain, that is taken out.
class ForChild {
 public:
  explicit ForChild(char* const* given);

  // 0 if the given environment will do.
  [[nodiscard]] size_t scratch_words() const;
  [[nodiscard]] char* const* build(std::span<char*> scratch) const;

 private:
  enum class Change { kNone, kAdd, kRemove };

  char* const* given_;
  size_t count_ = 0;
  std::string_view preload_;
  Change change_ = Change::kNone;
};

}  // namespace heapledger::environment
