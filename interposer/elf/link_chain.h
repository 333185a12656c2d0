// The objects that the loader has mapped, in the order in which it searches them.
#pragma once

#include <link.h>

#include <atomic>
#include <span>
#include <string_view>

#include "interposer/elf/object.h"
#include "interposer/platform/function_ref.h"
#include "interposer/platform/newer_glibc.h"

namespace heapledger::elf {

// Then the interposer hides nothing. It counts as coming right after the executable.
bool was_loaded_by_attach();

// Those of the program's start, which are never unloaded. Safe on any thread at any time. In a
// process that was joined late, only those up to libc and the loader are known to be.
void for_each_initial_object(FunctionRef<void(const link_map&)> visit);

// All of them. Only while the list cannot change: at start-up, when called by dlopen, or in `work`.
void for_each_object(FunctionRef<void(const link_map&)> visit);
// Holds the loader's lock, so only for a thread of libc's.
void with_objects_locked(FunctionRef<void()> work);

bool is_executable(const link_map& map);
bool is_interposer(const link_map& map);
const link_map& interposer();
const link_map* libc();

// Empty if they cannot be found.
std::span<const Elf64_Phdr> segments_of(const link_map& map);
// Where it lies in memory.
Range extent_of(const link_map& map);

// The initial object whose definition the interposer hides, as RTLD_NEXT would find it, or null.
const link_map* next_definer(std::string_view name);
// The initial object whose definition hides the interposer's, or null.
const link_map* earlier_definer(std::string_view name);

uintptr_t next_address(std::string_view name);

// Before glibc 2.34, libpthread and libdl are libraries of their own, which may come only with a
// plugin. Looks in those, under the loader's lock.
uintptr_t address_in_late_part_of_libc(std::string_view name);

// The object whose code holds `address`, or null. It takes no lock, so the caller must know that
// the code is not being unloaded, for instance because it is on the stack.
const link_map* object_with_code_at(uintptr_t address);

bool is_code_of_libc(uintptr_t address);
bool is_written_in_go(const link_map& map);

// The function that one of ours stands in for, looked up on first use. Null if there is none.
template <class Function>
class Next {
 public:
  explicit constexpr Next(std::string_view name) : name_(name) {}

  Function* get() {
    uintptr_t address = address_.load(std::memory_order_relaxed);
    if (address == 0) [[unlikely]] {
      address = next_address(name_);
      address_.store(address, std::memory_order_relaxed);
    }
    return reinterpret_cast<Function*>(address);
  }

  // For a function of libpthread or libdl.
  Function* get_even_if_late() {
    if (get() == nullptr) address_ = address_in_late_part_of_libc(name_);
    return reinterpret_cast<Function*>(address_.load(std::memory_order_relaxed));
  }

  auto operator()(auto... argument) { return get()(argument...); }

 private:
  std::string_view name_;
  std::atomic<uintptr_t> address_ = 0;
};

}  // namespace heapledger::elf

// The next definition of a function that a header has declared.
#define HEAPLEDGER_NEXT(name)                                                    \
  ([]() -> auto& {                                                               \
    static constinit ::heapledger::elf::Next<decltype(::name)> looked_up{#name}; \
    return looked_up;                                                            \
  }())
