// The output of a matmul, and the fused epilogue that each sum passes through on its way there.
//
//   OUT_TYPE, OUT_OFFSET, OUT_P, OUT_Q, OUT_M, OUT_N   its element type, and its place and strides in elements
//   OUT_RUN                                            4 where it can be stored in aligned fours along n, or else 1
//   EXTRAS(X), EPILOGUE                                see epilogue_defines in family.py

#include "../normal.h"
#include "elements.h"

// A condition is 0 or 1.
#define LET(name, value) const float name = (value);
#define OP_INFINITY INFINITY
#define op_const(x) (x)
#define op_add(x, y) ((x) + (y))
#define op_mul(x, y) ((x) * (y))
#define op_max(x, y) ((x) < (y) ? (y) : (x))
#define op_reciprocal(x) (1.0f / (x))
#define op_exp2(x) exp2(x)
#define op_log2(x) log2(x)
#define op_sqrt(x) sqrt(x)
#define op_less(x, y) ((x) < (y))
#define op_unequal(x, y) ((x) != (y))
#define op_not(x) ((x) == 0.0f)
#define op_and(x, y) ((x) * (y))
#define op_or(x, y) ((x) + (y) != 0.0f)
#define op_where(condition, x, y) ((condition) != 0.0f ? (x) : (y))

float op_gelu(float x) {
  const float tail = exp2(LOG2_NORMAL_TAIL(fabs(x)));
  return x * (x < 0.0f ? tail : 1.0f - tail);
}

float op_half(float x) {
  ushort bits;
  store_f16((half *)&bits, x);
  return load_f16((half *)&bits);
}

#define EXTRA_PARAMETER(name, type, ...) , __global const ELEMENT(type) *name##_data
#define EXTRA_ARGUMENT(name, ...) , name##_data
#define EXTRA_VALUE(name, type, offset, P_STRIDE, Q_STRIDE, M_STRIDE, N_STRIDE) \
  const float name = LOAD(type, name##_data + (offset + p * P_STRIDE + q * Q_STRIDE + m * M_STRIDE + n * N_STRIDE));
#define OUTPUT_PARAMETERS __global ELEMENT(OUT_TYPE) *out EXTRAS(EXTRA_PARAMETER)
#define OUTPUT_ARGUMENTS out EXTRAS(EXTRA_ARGUMENT)

float epilogue(float acc, int p, int q, int m, int n EXTRAS(EXTRA_PARAMETER)) {
  EXTRAS(EXTRA_VALUE)
  EPILOGUE
}

// Finishes the four sums from column n on, as far as they lie inside the output.
void finish4(float4 sums, int p, int q, int m, int n, OUTPUT_PARAMETERS) {
  out += OUT_OFFSET + p * OUT_P + q * OUT_Q + m * OUT_M;
#define RESULT(lane) epilogue(sums.s##lane, p, q, m, n + lane EXTRAS(EXTRA_ARGUMENT))
#if OUT_RUN == 4
  if (n < N) STORE4(OUT_TYPE, out + n, ((float4)(RESULT(0), RESULT(1), RESULT(2), RESULT(3))));
#else
#define FINISH(lane) if (n + lane < N) STORE(OUT_TYPE, out + (n + lane) * OUT_N, RESULT(lane));
  FINISH(0) FINISH(1) FINISH(2) FINISH(3)
#endif
}
