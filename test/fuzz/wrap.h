// The linker's --wrap=NAME sends calls of NAME to WRAPPER(NAME), which can call REAL(NAME).
#ifndef KILN_TEST_FUZZ_WRAP_H
#define KILN_TEST_FUZZ_WRAP_H

#define WRAPPER(name) wrapper_of_##name
#define REAL(name) real_##name
#define WRAP(name)                                                                                 \
  __typeof__(name) WRAPPER(name) __asm__("__wrap_" #name), REAL(name) __asm__("__real_" #name)

#endif
