#include "analysis/base/output.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>

#include "collector/ledger/item_bytes.h"
#include "collector/os/descriptor.h"

namespace heapledger::analysis {

Output& Output::operator<<(uint64_t number) {
  std::array<char, 20> digits;
  const char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  return *this << std::string_view(digits.data(), end);
}

void Output::flush() {
  if (error_ == 0 && !os::write_all(fd_, ledger::as_bytes(buffer_))) error_ = errno;
  buffer_.clear();
}

absl::Status Output::finish(const std::string& name) {
  flush();
  if (error_ == 0 || error_ == EPIPE) return absl::OkStatus();
  return os::system_error("cannot write " + name, error_);
}

bool is_terminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return isatty(fd) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

bool wants_colour() {
  const char* no_colour = std::getenv("NO_COLOR");
  return no_colour == nullptr || *no_colour == '\0';
}

}  // namespace heapledger::analysis
