// What tinygrad's kernels take from clang, for gcc.

#ifndef __clang__
#define __builtin_bit_cast(type, value) (((union { __typeof__(value) from; type to; }){value}).to)
#ifdef __x86_64__
#define __fp16 _Float16
#endif
#endif
