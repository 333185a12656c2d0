// What can be told about a program from its file.
#pragma once

#include <optional>
#include <string>

namespace heapledger::supervisor {

// The file that a shell would run for `name`. One that is not executable is the last resort, so
// that the error is about that. Nothing if the search of PATH finds no such file.
std::optional<std::string> find_program(const std::string& name);

// Why that found nothing: "command not found", perhaps with a hint.
std::string explain_missing_program(const std::string& name);

// Whether a shell would take the file for a script of its own, should the kernel refuse it.
bool is_text_file(const std::string& path);

// The binary that the kernel runs for `path`, following #! lines.
std::string running_binary(const std::string& path);

// Why the library cannot be preloaded into the program, following #! lines, as in "it is statically
// linked, so ...". Nothing if the file shows no reason.
std::optional<std::string> find_obstacle(const std::string& path);

// Why exec failed with `error`, where the file tells more than the error does.
std::string explain_exec_error(const std::string& path, int error);

}  // namespace heapledger::supervisor
