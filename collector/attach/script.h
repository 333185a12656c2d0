// Calls for a borrowed thread to make. They lie on its stack, above a signal's frame with all that
// it was doing. So once it has been sent there it needs nothing more of us: it makes the calls, and
// returns through that frame.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "collector/attach/code.h"
#include "collector/attach/tracee.h"

namespace heapledger::attach {

class Script {
 public:
  // A word of its data, by the offset. An int may lie in the lower half.
  struct Word {
    size_t offset = 0;
  };

  Word word(uint64_t value);
  Word room(size_t bytes);
  Word text(std::string_view letters);
  // A word that points to that one.
  Word pointer_to(Word target);

  // It is left out if the word `only_if`, by default the function's, is 0 by then. Returns where
  // the result goes, which starts as 0.
  Word call(Word function, std::initializer_list<Word> arguments, std::optional<Word> only_if = {});

  // Sends a thread that stands at a safe point here, with nearly all signals blocked.
  absl::Status start(const Target& target, const Code& code, Tracee& tracee);

  // The rest is for afterwards, and for a caller that has followed it only as far as it needs help.
  [[nodiscard]] uint64_t address_of(Word word) const { return data_address_ + word.offset; }
  // At the entry of a system call.
  [[nodiscard]] bool is_returning(const Tracee& tracee) const;
  // Lets it run to that call, and puts it back where it was, with the timeout that it had.
  absl::Status finish(const Target& target, Tracee& tracee) const;

 private:
  // As machine::stub() reads it, with addresses for the words.
  struct Step {
    Word only_if;
    Word function;
    std::array<Word, 5> arguments;
    Word result;
  };

  std::vector<uint8_t> data_;
  std::vector<Word> pointers_;
  std::vector<Step> steps_;
  machine::Context context_;
  std::optional<long> repeated_call_;
  int end_signal_ = 0;
  uint64_t frame_address_ = 0;
  uint64_t data_address_ = 0;
};

}  // namespace heapledger::attach
