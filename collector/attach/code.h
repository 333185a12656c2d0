// The code that the target has mapped: its functions, and the stacks that pass through it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "collector/attach/machine.h"
#include "collector/attach/target.h"

struct Dwfl;
struct Dwfl_Module;

namespace heapledger::attach {

class Code {
 public:
  enum class Library : uint8_t { kAbsent, kAttached, kPreloaded };
  // Whether a thread can be made to call libc. The second is for a stack that cannot be followed to
  // its end, or could not be told from one in an allocator.
  enum class Safety : uint8_t { kSafe, kLikelySafe, kUnsafe };

  // Unavailable while the loader has yet to map libc.
  static absl::StatusOr<std::unique_ptr<Code>> read(const Target& target);
  ~Code();

  // 0 if it has none of that name. With libpthread and libdl, where those are apart.
  [[nodiscard]] uint64_t in_libc(std::string_view function) const;
  [[nodiscard]] bool is_in_libc(uint64_t address) const;

  [[nodiscard]] Library library() const { return library_kind_; }
  [[nodiscard]] uint64_t in_library(std::string_view function) const;

  [[nodiscard]] bool executable_has_malloc() const { return executable_has_malloc_; }

  // The unused end of a page of code that stays mapped; 0 if none is that long.
  [[nodiscard]] uint64_t spare_bytes(size_t count) const;

  // The thread is stopped. With `is_waiting` it is in a system call that holds no lock.
  Safety safety_of(const machine::Registers& registers, bool is_waiting);

 private:
  struct Walk;

  explicit Code(const Target& target);
  void add(Dwfl_Module* module, const std::string& path);
  [[nodiscard]] bool is_forbidden(uint64_t address) const;

  const Target& target_;
  Dwfl* session_ = nullptr;
  std::unique_ptr<Walk> walk_;
  std::vector<Dwfl_Module*> libc_;
  std::vector<Dwfl_Module*> forbidden_;  // The loader, allocators, and our library.
  Dwfl_Module* loader_ = nullptr;
  Dwfl_Module* executable_ = nullptr;
  Dwfl_Module* library_ = nullptr;
  Library library_kind_ = Library::kAbsent;
  bool executable_has_malloc_ = false;
};

}  // namespace heapledger::attach
