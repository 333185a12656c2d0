// The functions of arch.h that cannot be written in C++.
#include <sys/syscall.h>

#define LABEL(name) .globl name; .hidden name; .type name, %function; name:
#define FUNCTION(name) LABEL(name) .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

        .text
        .balign 4

FUNCTION(heapledger_call_on_stack)
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov x29, sp
        .cfi_def_cfa_register x29
        mov sp, x2
        mov x16, x0
        mov x0, x1
        blr x16
        mov sp, x29
        ldp x29, x30, [sp], 16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
END(heapledger_call_on_stack)

FUNCTION(heapledger_clone)
        mov x9, x4              // The function, in a register that the new thread inherits.
        mov x4, x2
        mov x8, SYS_clone
        svc 0
        cbz x0, 1f
        ret
1:      .cfi_undefined x30
        mov x29, 0
        blr x9
        mov x0, 0
        mov x8, SYS_exit
        svc 0
END(heapledger_clone)

// Unwinders know these two instructions by sight, but only if no unwind data covers the one before.
        nop
LABEL(heapledger_signal_return)
        mov x8, SYS_rt_sigreturn
        svc 0
        .size heapledger_signal_return, . - heapledger_signal_return

FUNCTION(heapledger_static_tls_offset)
        ldr x0, [x0, 8]
        ret
END(heapledger_static_tls_offset)

        .section .note.GNU-stack, "", %progbits
