#define BEGIN(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

  .text
BEGIN(based_on_rbx)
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
END(based_on_rbx)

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

  .section .note.GNU-stack, "", @progbits
