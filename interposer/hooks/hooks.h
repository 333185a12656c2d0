// The one table of functions that are taken over where a library defines them, and not by exporting
// them: programs test for such symbols, or reach them in ways that a preload does not.
//
// A library's own symbol table is pointed at numbered stand-ins, at start or as soon as it has been
// mapped. So it makes no difference how a caller finds the function, and two copies of a library
// are hooked apart.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "interposer/elf/pointers.h"
#include "interposer/platform/kernel.h"

namespace heapledger::hooks {

// A hooked function takes at most six integers or pointers.
using Arguments = std::array<uintptr_t, 6>;

struct Hook {
  // Runs in the function's place, and must not hold a ReentrancyGuard across call_original.
  uintptr_t (*handler)(const Hook& hook, const Arguments& arguments,
                       const arch::Frame& caller) = nullptr;
  const void* detail = nullptr;  // These two are the handler's own.
  uint32_t heap = 0;
  uintptr_t original = 0;
  uintptr_t stand_in = 0;

  [[nodiscard]] uintptr_t call_original(const Arguments& with) const {
    using Function = uintptr_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
    return reinterpret_cast<Function*>(original)(with[0], with[1], with[2], with[3], with[4],
                                                 with[5]);
  }
};

// For functions that call one another. An exception may leave the thread's `mark` behind, so it is
// the depth of the outermost call.
class OutermostCall {
 public:
  OutermostCall(uintptr_t& mark, uintptr_t sp) : mark_(sp >= mark ? &mark : nullptr) {
    if (mark_ != nullptr) mark = sp;
  }
  ~OutermostCall() {
    if (mark_ != nullptr) *mark_ = 0;
  }
  explicit operator bool() const { return mark_ != nullptr; }

 private:
  uintptr_t* mark_;
};

// One that has just arrived.
class Library {
 public:
  Library(const link_map& map, bool has_run) : map_(map), has_run_(has_run) {}

  [[nodiscard]] const link_map& map() const { return map_; }
  // If so, calls that were bound before now are not seen.
  [[nodiscard]] bool may_have_been_called() const { return has_run_; }
  [[nodiscard]] bool defines(std::string_view symbol) const;

  // Does nothing if the library lacks the symbol. False if it has it, and it could not be hooked.
  bool hook(std::string_view symbol, Hook hook);
  // The same with a stand-in of the caller's, which must make its own Visit (process/attachment.h).
  // Of several names for one function, the first decides.
  bool replace(std::string_view symbol, uintptr_t stand_in, uintptr_t& original);

 private:
  const link_map& map_;
  bool has_run_;
};

// At start-up, for all that the program starts with.
void apply_to_initial_libraries();
// For one that is loaded later.
void apply_to(const link_map& map, bool may_have_run);
void forget_library_at(Range extent);

// In a process that is joined late, with the list of objects locked. The first hooks them all. The
// second moves the pointers that exist, and returns false if an object was not ready for that.
void apply_late();
bool move_pointers(elf::Loader loader);
void remove_all();
// For a pointer that a row has replaced by itself, so that remove_all() puts it back.
void note_replaced(uintptr_t original, uintptr_t stand_in);

// What look-ups find in place of the hooked function at `original`; 0 if there is none.
uintptr_t stand_in_for(uintptr_t original);

// The rows of the table. Each has a file, and looks whether the library is its business.
void hook_allocator_behind_malloc(Library& library);
void hook_cuda_driver(Library& library);
void hook_newer_spawns(Library& library);
void hook_pools(Library& library);
void hook_python(Library& library);
void hook_torch(Library& library);
// These take the place of what a preload exports.
void hook_malloc_late(Library& library);
void hook_mappings_late(Library& library);
void hook_privileges_late(Library& library);

}  // namespace heapledger::hooks
