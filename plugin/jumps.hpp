// The assembly that the exports are made of.
#pragma once

// Defines `symbol`, and the hidden `alias` for it, as a jump to the function that the pointer `target` holds.
// clang-format off
#define INLANE_EXPORTED_JUMP(symbol, alias, target) \
  ".pushsection .text\n"                            \
  ".globl " symbol ", " alias "\n"                  \
  ".hidden " alias "\n"                             \
  ".type " symbol ", @function\n"                   \
  symbol ":\n"                                      \
  alias ":\n"                                       \
  "  endbr64\n"                                     \
  "  jmp *" target "(%rip)\n"                       \
  ".size " symbol ", . - " symbol "\n"              \
  ".popsection"
// clang-format on
