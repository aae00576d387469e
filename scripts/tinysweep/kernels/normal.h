// For `op_gelu` in every language: log2 of the chance that a standard normal value exceeds a >= 0.
// That chance is then within 2e-7, and falls to 0 as a grows.
#define LOG2_NORMAL_TAIL(a)                                                                                  \
  (((((((-1e-6f * a + 3.42911699e-5f) * a - 7.28184765e-4f) * a + 7.8885993e-3f) * a - 5.30780479e-2f) * a - \
     4.59024936e-1f) * a - 1.15112352f) * a - 1.0f)
