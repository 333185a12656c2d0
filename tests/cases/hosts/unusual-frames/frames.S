#define BEGIN(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

  .text
#ifdef __aarch64__
BEGIN(based_on_register)
  .cfi_startproc
  stp x19, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x19, -16
  .cfi_offset x30, -8
  mov x19, sp
  .cfi_def_cfa_register x19
  sub x9, sp, 200
  and sp, x9, -64
  blr x0
  mov sp, x19
  ldp x19, x30, [sp], 16
  .cfi_def_cfa sp, 0
  ret
  .cfi_endproc
END(based_on_register)

BEGIN(based_on_expression)
  .cfi_startproc
  str x30, [sp, -16]!
  .cfi_offset x30, -16
  mov x10, sp
  sub x9, sp, 200
  and sp, x9, -64
  str x10, [sp, 16]
  /* The frame's address is *(sp + 16) + 16. */
  .cfi_escape 0x0f, 5, 0x8f, 16, 0x06, 0x23, 16
  blr x0
  ldr x10, [sp, 16]
  mov sp, x10
  ldr x30, [sp], 16
  .cfi_def_cfa sp, 0
  ret
  .cfi_endproc
END(based_on_expression)

BEGIN(without_cfi)
  stp x29, x30, [sp, -16]!
  mov x29, 0x10000
  blr x0
  ldp x29, x30, [sp], 16
  ret
END(without_cfi)
#else
BEGIN(based_on_register)
  .cfi_startproc
  push %rbx
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbx, -16
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  sub $200, %rsp
  and $-64, %rsp
  call *%rdi
  mov %rbx, %rsp
  pop %rbx
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
END(based_on_register)

BEGIN(based_on_expression)
  .cfi_startproc
  mov %rsp, %rax
  sub $200, %rsp
  and $-64, %rsp
  mov %rax, 16(%rsp)
  /* The frame's address is *(rsp + 16) + 8, as in OpenSSL's assembly. */
  .cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8
  call *%rdi
  mov 16(%rsp), %rsp
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
END(based_on_expression)

BEGIN(without_cfi)
  push %rbp
  mov $0x10008, %rbp
  call *%rdi
  pop %rbp
  ret
END(without_cfi)
#endif

  .section .note.GNU-stack, "", %progbits
