
// Evaluates a factor's expression into dense scratch, one element in each work-item. This follows a family's source,
// which has included output.h.
//
//   COMPUTE_ENTRY, COMPUTE_TYPE   the kernel's name, and the type that it stores
//   COMPUTE_AXES, COMPUTE_SHAPE   the number of axes, and their sizes
//   COMPUTE_LOADS(X)              calls X(name, type, offset, strides...) for each load
//   COMPUTE_STEPS                 sets `result` from those names

#define COMPUTE_LOAD(name, type, offset, ...)                                                      \
  const int name##_strides[] = {__VA_ARGS__};                                                      \
  int name##_at = offset;                                                                          \
  for (int axis = 0; axis < COMPUTE_AXES; axis++) name##_at += index[axis] * name##_strides[axis]; \
  LET(name, LOAD(type, name##_data + name##_at))

__kernel void COMPUTE_ENTRY(__global ELEMENT(COMPUTE_TYPE) *packed COMPUTE_LOADS(EXTRA_PARAMETER)) {
  const uint shape[] = {COMPUTE_SHAPE};
  uint index[COMPUTE_AXES], rest = get_global_id(0);
  for (int axis = COMPUTE_AXES - 1; axis >= 0; axis--) index[axis] = rest % shape[axis], rest /= shape[axis];
  if (rest) return;  // past the end

  float result;
  COMPUTE_LOADS(COMPUTE_LOAD)
  COMPUTE_STEPS
  STORE(COMPUTE_TYPE, packed + get_global_id(0), result);
}
