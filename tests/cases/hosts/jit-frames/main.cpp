#include <sys/mman.h>
#include "check.h"

extern "C" void __register_frame(void*);
extern "C" void __deregister_frame(void*);

using Stub = void (*)(void (*callback)());

#ifdef __aarch64__
static const unsigned junk_frame_code[] = {
    0xa9be7bfd,  // stp x29, x30, [sp, -32]!
    0xd2bbd5bd,  // mov x29, 0xdead0000
    0xf2cfe01d,  // movk x29, 0x7f00, lsl 32
    0xd63f0000,  // blr x0
    0xa8c27bfd,  // ldp x29, x30, [sp], 32
    0xd65f03c0,  // ret
};

static const unsigned plain_code[] = {
    0xf81f0ffe,  // str x30, [sp, -16]!
    0xd63f0000,  // blr x0
    0xf84107fe,  // ldr x30, [sp], 16
    0xd65f03c0,  // ret
};

#define RETURN_COLUMN 30
#define RULES_AT_ENTRY 0x0c, 31, 0, 0, 0
#define LATER_RULES 0x44, 0x0e, 16, 0x9e, 2, 0
#else
static const unsigned char junk_frame_code[] = {
    0x55,                                               // push rbp
    0x48, 0xbd, 0,    0,    0xad, 0xde, 0, 0x7f, 0, 0,  // mov rbp, 0x7f00dead0000
    0x55, 0x55,                                         // push rbp, twice
    0xff, 0xd7,                                         // call rdi
    0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3,                 // add rsp, 16; pop rbp; ret
};

static const unsigned char plain_code[] = {
    0x48, 0x83, 0xec, 0x08, 0xff, 0xd7,  // sub rsp, 8; call rdi
    0x48, 0x83, 0xc4, 0x08, 0xc3,        // add rsp, 8; ret
};

#define RETURN_COLUMN 16
#define RULES_AT_ENTRY 0x0c, 7, 8, 0x90, 1
#define LATER_RULES 0x44, 0x0e, 16, 0x46, 0x0e, 8
#endif

// One CIE and one FDE describing plain_code; its address goes at kStartOffset.
constexpr size_t kStartOffset = 32;
// clang-format off
alignas(8) static unsigned char unwind_table[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, RETURN_COLUMN, 1, 0, RULES_AT_ENTRY, 0, 0,
    28, 0, 0, 0, 28, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, sizeof plain_code, 0, 0, 0, 0, 0, 0, 0,
    0, LATER_RULES, 0,
    0, 0, 0, 0};
// clang-format on

static int intact;

NOINLINE static void leak_below_generated_code() { LEAK(4123); }

static Stub install(const void* code, size_t size) {
  void* page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED || mprotect(memcpy(page, code, size), size, PROT_READ | PROT_EXEC) != 0)
    exit(1);
  __builtin___clear_cache(static_cast<char*>(page), static_cast<char*>(page) + size);
  return reinterpret_cast<Stub>(page);
}

int main() {
  Stub undescribed = install(junk_frame_code, sizeof junk_frame_code);
  undescribed([] { intact = churn(500); });
  undescribed(leak_below_generated_code);
  check(intact, "allocation below code without unwind data");

  Stub described = install(plain_code, sizeof plain_code);
  memcpy(unwind_table + kStartOffset, &described, sizeof described);
  __register_frame(unwind_table);
  int caught = 0;
  try {
    described([] { throw 42; });
  } catch (int value) {
    caught = value;
  }
  __deregister_frame(unwind_table);
  check(caught == 42, "exception crosses registered code");
  return failures;
}
