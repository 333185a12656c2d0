#include "interposer/process/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "collector/wire/options.h"
#include "interposer/elf/link_chain.h"
#include "interposer/platform/buffer.h"
#include "interposer/platform/file.h"
#include "interposer/platform/safe_memory.h"
#include "interposer/platform/text.h"
#include "interposer/process/notes.h"
#include "interposer/process/process.h"

extern "C" void* __libc_stack_end;  // NOLINT: the loader's name for where argc lies.

namespace heapledger::environment {
namespace {

constexpr std::string_view kOurPrefix = "HEAPLEDGER_";
constexpr std::string_view kPreloadPrefix = "LD_PRELOAD=";
// Tells a new image that the program which executed it had left our variables out.
constexpr std::string_view kRestoredMarker = "HEAPLEDGER_RESTORED=1";
constexpr size_t kLongestCommand = size_t{32} << 10;

constinit Buffer<char> command_line;
constinit Buffer<std::string_view> our_variables;  // As NAME=VALUE.
constinit std::string_view library_path;
constinit bool is_perturbing = false;

std::string_view take_preload_entry(std::string_view& list) {
  const size_t separator = list.find_first_of(": ");
  return wire::take_until(list, separator == std::string_view::npos ? ':' : list[separator]);
}

bool is_interposer(std::string_view entry) { return base_name(entry) == base_name(library_path); }

bool preloads_interposer(std::string_view list) {
  while (!list.empty()) {
    if (is_interposer(take_preload_entry(list))) return true;
  }
  return false;
}

// Writes the list less the interposer, with a zero byte, and returns its length. `out` may be the
// list itself.
size_t copy_other_preloads(std::string_view list, char* out) {
  size_t length = 0;
  while (!list.empty()) {
    const char* start = list.data();
    if (is_interposer(take_preload_entry(list))) continue;
    const auto with_separator = static_cast<size_t>(list.data() - start);
    std::memmove(out + length, start, with_separator);
    length += with_separator;
  }
  out[length] = '\0';
  return length;
}

void hide_restored_variables(char** variables) {
  char** kept = variables;
  char** next = variables;
  for (; *next != nullptr; ++next) {
    std::string_view text = *next;
    const bool only_ours = consume_prefix(text, kPreloadPrefix)
                               ? copy_other_preloads(text, *next + kPreloadPrefix.size()) == 0
                               : text.starts_with(kOurPrefix);
    if (!only_ours) *kept++ = *next;
  }
  std::fill(kept, next, nullptr);
}

// They follow their count, and the variables follow them. An old loader that is run as a program
// leaves its own in front, so the count may be too small.
char** first_arguments() {
  static constinit std::array<char*, 2> none{};
  const auto count = *static_cast<uintptr_t*>(__libc_stack_end);
  char** arguments = static_cast<char**>(__libc_stack_end) + 1;
  if (count < INT_MAX && is_readable(address_of(&arguments[count])) &&
      (count == 0 || is_readable(address_of(arguments[count - 1])))) {
    return arguments;
  }
  notes::add(wire::NoteKind::kOther, "This libc keeps the command line in an unknown place.");
  return none.data();
}

void apply_options() {
  for (const wire::OptionSpec& spec : wire::kOptionSpecs) {
    const std::string_view value = variable(spec.variable);
    if (value.empty() || spec.parse(value, process.options)) continue;
    Text<512> message;
    message << spec.variable << "=" << value << " is ignored: expected " << spec.values << ".";
    // Whoever meant a cheaper mode may not have the memory for the default.
    if (spec.flag == "mode") {
      process.options.mode = wire::Mode::kSample;
      message << " Recording in sample mode, which costs least.";
    }
    notes::add(wire::NoteKind::kOther, message.view());
    notes::print("heapledger: ");
    notes::print((message << "\n").view());
  }
}

}  // namespace

void read() {
  char** word = first_arguments();
  for (; *word != nullptr; ++word) {
    for (const char letter : std::string_view(*word)) {
      if (command_line.size() < kLongestCommand) command_line.push_back(letter);
    }
    if (command_line.size() <= kLongestCommand) command_line.push_back('\0');
  }
  char** variables = environ != nullptr ? environ : word + 1;
  bool restored = false;
  // A set-user-ID program must not write files or connect where its caller says.
  for (word = variables; *word != nullptr && getauxval(AT_SECURE) == 0; ++word) {
    const std::string_view text = *word;
    if (text == kRestoredMarker) {
      restored = true;
    } else if (text.starts_with(kOurPrefix)) {
      our_variables.push_back(arena::copy(text));
    }
    is_perturbing |=
        text.starts_with("MALLOC_PERTURB_=") ||
        (text.starts_with("GLIBC_TUNABLES=") && text.find("malloc.perturb") != text.npos);
  }
  library_path = arena::copy(absolute_path(elf::interposer().l_name).view());
  if (restored) hide_restored_variables(variables);
  if (!is_supervised()) notes::enable_printing();
  apply_options();
}

void adopt(std::string_view variables, std::string_view command) {
  for (const char letter : command) command_line.push_back(letter);
  while (!variables.empty())
    our_variables.push_back(arena::copy(wire::take_until(variables, '\0')));
  apply_options();
}

std::string_view command() { return {command_line.begin(), command_line.size()}; }

std::string_view variable(std::string_view name) {
  for (std::string_view text : our_variables) {
    if (consume_prefix(text, name) && consume_prefix(text, "=")) return wire::bare(text);
  }
  return {};
}

bool is_supervised() { return variable(wire::kSupervisedVariable) == "1"; }

bool asks_glibc_to_perturb() { return is_perturbing; }

uintptr_t first_stack_top() { return address_of(__libc_stack_end); }

ForChild::ForChild(char* const* given) : given_(given) {
  if (library_path.empty()) return;
  bool names_collector = false;
  for (; given != nullptr && given[count_] != nullptr; ++count_) {
    std::string_view text = given[count_];
    if (consume_prefix(text, kPreloadPrefix)) preload_ = text;
    names_collector |= wire::take_until(text, '=') == wire::kCollectorVariable;
  }
  const bool preloaded = preloads_interposer(preload_);
  if (kernel(SYS_faccessat, AT_FDCWD, library_path.data(), R_OK) != 0) {
    if (preloaded) change_ = Change::kRemove;
  } else if (is_supervised() && !(preloaded && names_collector)) {
    change_ = Change::kAdd;
  }
}

size_t ForChild::scratch_words() const {
  if (change_ == Change::kNone) return 0;
  const size_t letters = kPreloadPrefix.size() + library_path.size() + preload_.size() + 2;
  return count_ + our_variables.size() + 3 + letters / sizeof(char*) + 1;
}

char* const* ForChild::build(std::span<char*> scratch) const {
  if (change_ == Change::kNone) return given_;
  char* preload = reinterpret_cast<char*>(&scratch[count_ + our_variables.size() + 3]);
  char* end = std::ranges::copy(kPreloadPrefix, preload).out;
  size_t count = 0;
  for (char* text : std::span(given_, count_)) {
    const std::string_view view = text;
    if (!view.starts_with(kPreloadPrefix) &&
        !(change_ == Change::kAdd && view.starts_with(kOurPrefix))) {
      scratch[count++] = text;
    }
  }
  if (change_ == Change::kAdd) {
    end = std::ranges::copy(library_path, end).out;
    *end++ = ':';
    for (const std::string_view text : our_variables) {
      scratch[count++] = const_cast<char*>(text.data());
    }
    scratch[count++] = const_cast<char*>(kRestoredMarker.data());
  }
  if (copy_other_preloads(preload_, end) != 0 || change_ == Change::kAdd) {
    scratch[count++] = preload;
  }
  scratch[count] = nullptr;
  return scratch.data();
}

}  // namespace heapledger::environment
