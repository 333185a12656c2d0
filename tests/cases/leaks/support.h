/* Keeps planted bugs, and the frames that hold them, alive at -O2. */
#ifndef SUPPORT_H
#define SUPPORT_H

/* The function keeps its own name and its own stack frame. */
#define FRAME __attribute__((noipa))

/* Makes a value, and all memory, observable. After a call it prevents a tail call. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FENCE() __asm__ volatile("" : : : "memory")

/* Erases stale pointers from the dead stack and the scratch registers. */
static FRAME __attribute__((unused)) void scrub(void) {
  volatile unsigned long dead[8192];
  for (unsigned i = 0; i < sizeof dead / sizeof dead[0]; i++) dead[i] = 0;
#ifdef __x86_64__
#define ZERO_GPR(r) __asm__ volatile("xor %%" #r ", %%" #r : : : #r, "cc");
#define ZERO_XMM(n) __asm__ volatile("pxor %%xmm" #n ", %%xmm" #n : : : "xmm" #n);
  // clang-format off
  ZERO_GPR(rax) ZERO_GPR(rcx) ZERO_GPR(rdx) ZERO_GPR(rsi) ZERO_GPR(rdi)
  ZERO_GPR(r8) ZERO_GPR(r9) ZERO_GPR(r10) ZERO_GPR(r11)
  ZERO_XMM(0) ZERO_XMM(1) ZERO_XMM(2) ZERO_XMM(3) ZERO_XMM(4) ZERO_XMM(5)
  ZERO_XMM(6) ZERO_XMM(7) ZERO_XMM(8) ZERO_XMM(9) ZERO_XMM(10) ZERO_XMM(11)
  ZERO_XMM(12) ZERO_XMM(13) ZERO_XMM(14) ZERO_XMM(15)
  // clang-format on
#elif defined(__aarch64__)
  // This function's caller expects all of these to change.
  __asm__ volatile(
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18\n mov x\\n, 0\n .endr\n"
      ".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      "movi v\\n\\().2d, 0\n .endr");
#endif
}

#endif
