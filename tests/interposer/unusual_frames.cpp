// Allocates below a seeded, random chain of the frames that are hardest to unwind incrementally.
#include <alloca.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

namespace {

thread_local std::minstd_rand random_numbers;
thread_local int budget = 0;
thread_local int depth_in_handler = 0;

void descend(int depth);

void keep(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

[[gnu::noinline]] void plain(int depth) {
  descend(depth);
  keep(nullptr);
}

[[gnu::noinline]] void large(int depth) {
  std::array<char, 9000> room;
  keep(room.data());
  descend(depth);
  keep(room.data());
}

// Few sizes, so that different chains often put the same function at the same address.
[[gnu::noinline]] void variable(int depth) {
  const void* room = alloca(16 * (1 + random_numbers() % 4));
  keep(room);
  descend(depth);
  keep(room);
}

// With both, the compiler keeps the caller's stack pointer in memory.
[[gnu::noinline]] void realigned(int depth) {
  alignas(64) std::array<char, 64> aligned;
  const void* room = alloca(16 * (1 + random_numbers() % 4));
  keep(aligned.data());
  descend(depth);
  keep(room);
}

[[gnu::noinline]] void signalled(int depth) {
  depth_in_handler = depth;
  raise(SIGUSR1);
  keep(nullptr);
}

// Its frame is found through a general register, as in much hand-written code.
extern "C" void call_with_frame_in_register(int depth, void (*function)(int));
#ifdef __aarch64__
asm(R"(
  .pushsection .text
  .balign 4
call_with_frame_in_register:
  .cfi_startproc
  stp x19, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x19, -16
  .cfi_offset x30, -8
  mov x19, sp
  .cfi_def_cfa_register x19
  and sp, x19, -64
  blr x1
  mov sp, x19
  ldp x19, x30, [sp], 16
  .cfi_def_cfa sp, 0
  ret
  .cfi_endproc
  .popsection
)");
#else
asm(R"(
  .pushsection .text
call_with_frame_in_register:
  .cfi_startproc
  push %rbx
  .cfi_def_cfa_offset 16
  .cfi_offset %rbx, -16
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  and $-64, %rsp
  call *%rsi
  mov %rbx, %rsp
  pop %rbx
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .popsection
)");
#endif

[[gnu::noinline]] void hand_written(int depth) {
  call_with_frame_in_register(depth, plain);
  keep(nullptr);
}

// Each level allocates, calls one or two deeper chains and allocates again.
[[gnu::noinline]] void descend(int depth) {
  constexpr std::array kCommon = {plain, plain, large, variable, variable, realigned};
  std::free(std::malloc(8));
  const unsigned calls = random_numbers() % 8 == 0 ? 2 : 1;
  for (unsigned call = 0; call < calls && depth > 0 && budget-- > 0; ++call) {
    const unsigned rare = random_numbers() % 200;
    auto* next = kCommon[random_numbers() % kCommon.size()];
    if (rare < 2) next = rare == 0 ? signalled : hand_written;
    next(depth - 1);
  }
  std::free(std::malloc(8));
}

void explore(unsigned seed) {
  random_numbers.seed(seed);
  for (int round = 0; round < 60; ++round) {
    const bool is_deep = round % 20 == 0;
    budget = is_deep ? 900 : 100;
    descend(is_deep ? 400 : 12);
  }
}

}  // namespace

int main() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { plain(depth_in_handler); };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGUSR1, &action, nullptr);
  std::thread other(explore, 2);
  explore(1);
  other.join();
}
