// The assembly that the export of dlsym is made of, for each processor.
#pragma once

// clang-format off
#if defined(__x86_64__)

#define INLANE_JUMP_TO_CHOICE_OF(router) \
  "  endbr64\n"                          \
  "  sub $24, %rsp\n"                    \
  "  .cfi_adjust_cfa_offset 24\n"        \
  "  mov %rdi, (%rsp)\n"                 \
  "  mov %rsi, 8(%rsp)\n"                \
  "  call " router "\n"                  \
  "  mov (%rsp), %rdi\n"                 \
  "  mov 8(%rsp), %rsi\n"                \
  "  add $24, %rsp\n"                    \
  "  .cfi_adjust_cfa_offset -24\n"       \
  "  jmp *%rax\n"

#elif defined(__aarch64__)

// Hint 34 is `bti c`, 25 is `paciasp` and 29 is `autiasp`. Processors without these features ignore them.
// Under BTI, only a jump through x16 or x17 may land on the start of a function.
#define INLANE_JUMP_TO_CHOICE_OF(router) \
  "  hint 34\n"                          \
  "  hint 25\n"                          \
  "  .cfi_negate_ra_state\n"             \
  "  stp x29, x30, [sp, -32]!\n"         \
  "  .cfi_adjust_cfa_offset 32\n"        \
  "  .cfi_rel_offset x29, 0\n"           \
  "  .cfi_rel_offset x30, 8\n"           \
  "  mov x29, sp\n"                      \
  "  stp x0, x1, [sp, 16]\n"             \
  "  bl " router "\n"                    \
  "  mov x16, x0\n"                      \
  "  ldp x0, x1, [sp, 16]\n"             \
  "  ldp x29, x30, [sp], 32\n"           \
  "  .cfi_adjust_cfa_offset -32\n"       \
  "  .cfi_restore x29\n"                 \
  "  .cfi_restore x30\n"                 \
  "  hint 29\n"                          \
  "  .cfi_negate_ra_state\n"             \
  "  br x16\n"

#else
#error "inlane builds for x86-64 and aarch64 only"
#endif

// Defines `symbol`, which takes two pointers. It passes them to `router`, and then jumps with them to the function
// that `router` returns.
#define INLANE_ROUTED_JUMP(symbol, router) \
  ".pushsection .text\n"                   \
  ".p2align 4\n"                           \
  ".globl " symbol "\n"                    \
  ".type " symbol ", @function\n"          \
  symbol ":\n"                             \
  "  .cfi_startproc\n"                     \
  INLANE_JUMP_TO_CHOICE_OF(router)         \
  "  .cfi_endproc\n"                       \
  ".size " symbol ", . - " symbol "\n"     \
  ".popsection"
// clang-format on
