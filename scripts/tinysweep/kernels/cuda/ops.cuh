// The elementwise operations of an epilogue.
#include "../normal.h"
#include "elements.cuh"

#define OP_INFINITY __int_as_float(0x7f800000)
#define LET(name, value) const f32 name = (value);

// Truth values are 0 and 1. The intrinsics keep the compiler from fusing steps that the model rounds apart.
INLINE f32 op_const(f32 a) { return a; }
INLINE f32 op_add(f32 a, f32 b) { return __fadd_rn(a, b); }
INLINE f32 op_mul(f32 a, f32 b) { return __fmul_rn(a, b); }
INLINE f32 op_max(f32 a, f32 b) { return a < b ? b : a; }
INLINE f32 op_exp2(f32 a) { return exp2f(a); }
INLINE f32 op_log2(f32 a) { return log2f(a); }
INLINE f32 op_half(f32 a) { return widen(narrow(a)); }
INLINE f32 op_bfloat(f32 a) { return widen(narrow<bf16>(a)); }
INLINE f32 op_less(f32 a, f32 b) { return a < b; }
INLINE f32 op_unequal(f32 a, f32 b) { return a != b; }
INLINE f32 op_not(f32 a) { return a == 0.0f; }
INLINE f32 op_and(f32 a, f32 b) { return a != 0.0f && b != 0.0f; }
INLINE f32 op_or(f32 a, f32 b) { return a != 0.0f || b != 0.0f; }
INLINE f32 op_where(f32 condition, f32 a, f32 b) { return condition != 0.0f ? a : b; }

// These are within a unit of the last place, and have no branch that would keep loads from starting early.
INLINE f32 op_reciprocal(f32 a) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(a));
  return a;
}

INLINE f32 op_sqrt(f32 a) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(a));
  return a;
}

// One instruction, since a subnormal result may be 0.
INLINE f32 quick_exp2(f32 a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

INLINE f32 op_gelu(f32 a) {
  const f32 tail = quick_exp2(LOG2_NORMAL_TAIL(fabsf(a)));
  return a * (a < 0.0f ? tail : 1.0f - tail);
}
