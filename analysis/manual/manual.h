// The options page, the man page and the shell completions, all from the table behind --help.
#pragma once

#include <string>
#include <vector>

namespace heapledger::manual {

struct Option {
  std::vector<std::string> flags;  // Such as "-o" and "--output"; none for an operand.
  std::string value;               // "FILE" or "on|off"; an operand's name; empty for a switch.
  std::string fallback;
  std::string help;
  bool is_list = false;  // For an operand: it may be repeated.

  bool operator==(const Option&) const = default;
};

struct Command {
  std::string name;
  std::string summary;
  std::string usage;  // What follows the name.
  std::vector<Option> options;
  std::string footer;
  bool runs_program = false;
};

struct Manual {
  std::string version;
  std::string summary;
  std::vector<Command> commands;
  std::string footer;
};

std::string options_page(const Manual& manual);
std::string man_page(const Manual& manual);
std::string bash_completion(const Manual& manual);
std::string zsh_completion(const Manual& manual);

}  // namespace heapledger::manual
