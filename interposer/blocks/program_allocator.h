// The allocator that the program would have used without us: glibc's, or one that it links or
// preloads. It gets large blocks, everything when mimalloc is not in use, and whatever we cannot
// track.
#pragma once

#include <link.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "interposer/process/thread_local.h"

namespace heapledger::program_allocator {

struct Functions {
  void* (*malloc)(size_t) = nullptr;
  void* (*calloc)(size_t, size_t) = nullptr;
  void* (*realloc)(void*, size_t) = nullptr;
  void* (*memalign)(size_t, size_t) = nullptr;
  void (*free)(void*) = nullptr;
  size_t (*usable_size)(void*) = nullptr;

  bool operator==(const Functions&) const = default;
};

// Once, before anything else here.
void resolve();

// glibc sets its allocator up in the first call, without a lock, and gives that thread the main
// arena. Since we serve the first calls ourselves, this must be done before there are two threads.
void set_up_glibc();

inline constinit Functions next_functions;
inline const Functions& next() { return next_functions; }
// glibc's own, for a wrapper that comes after us and reaches for the function after itself.
const Functions& of_libc();

// The object that defines it.
const link_map* definer();
// The same, unless that is only a front for another, as TBB's proxy is.
const link_map* implementer();
bool is_glibc();
// Whether it does the work itself, rather than being a wrapper that may call on.
bool is_end_of_chain();
std::string_view name();
bool has_code_at(uintptr_t address);

// Calls one of its functions.
template <class Function, class... Argument>
auto call(Function* function, Argument... argument) {
  struct Scope {
    bool was_inside = tls.in_program_allocator;
    ~Scope() { tls.in_program_allocator = was_inside; }
  } const scope;
  tls.in_program_allocator = true;
  return (*function)(argument...);
}

}  // namespace heapledger::program_allocator
