#pragma once

#include <absl/strings/str_replace.h>
#include <sys/types.h>

#include <cctype>
#include <string>
#include <string_view>

namespace heapledger::ledger {

// The part of a ledger's file name that stands for the program. Whatever a process calls itself,
// this names no other folder and is safe in a shell and a log.
inline std::string program_label(std::string_view program) {
  constexpr size_t kMaxLength = 64;
  std::string label(program.substr(program.rfind('/') + 1, kMaxLength));
  for (char& letter : label) {
    const bool is_inner_mark = &letter != label.data() && (letter == '-' || letter == '.');
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && letter != '+' && !is_inner_mark) {
      letter = '_';
    }
  }
  return label.empty() ? "unknown" : label;
}

inline std::string default_path_pattern(std::string_view program) {
  return "heapledger." + program_label(program) + ".%p.ledger";
}

inline std::string path_with_pid(const std::string& pattern, pid_t pid) {
  return absl::StrReplaceAll(pattern, {{"%p", std::to_string(pid)}});
}

}  // namespace heapledger::ledger
