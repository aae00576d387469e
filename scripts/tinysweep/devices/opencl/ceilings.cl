// An OpenCL device's ceilings. Each work-item keeps CHAINS sums of LANES lanes for ROUNDS steps; the grid streams
// STREAM_BYTES once; each group reads NEAR_BYTES NEAR_PASSES times, in vectors of NEAR_LANES. Results are stored only
// if they are a value that they never are, which keeps the work without adding traffic.

#define JOINED(type, count) type##count
#define VECTOR(type, count) JOINED(type, count)
typedef VECTOR(float, LANES) floats;
typedef VECTOR(uint, NEAR_LANES) words;

__kernel void nothing(__global float *out, __global const float *data) {}

__kernel void multiply_add(__global float *out, __global const floats *data) {
  floats sums[CHAINS], total = 0;
  float factor = data[0].x * 0x1p-40f, term = data[1].x;  // as vectors of 8, these cost an H200 a third of its rate
  for (int chain = 0; chain < CHAINS; chain++) sums[chain] = data[chain + 2] + (float)get_global_id(0);
#pragma unroll 4
  for (int round = 0; round < ROUNDS; round++)
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)  // AArch64's FMLA adds in place
      sums[chain] = sums[chain] * factor + (ON_CPU ? sums[chain] : (floats)term);
  for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];
  if (any(total == -1)) out[0] = 0;
}

// Each group has a run of its own, and its work-items take 64 bytes each in turn.
static uint read_all(__global const uint16 *data, long count) {
  uint16 seen = 0;
  for (long i = get_local_id(0); i < count; i += get_local_size(0)) seen |= data[i];
  uint4 folded = seen.s0123 | seen.s4567 | seen.s89ab | seen.scdef;
  return folded.x | folded.y | folded.z | folded.w;
}

__kernel void read_far(__global uint *out, __global const uint16 *data) {
  long share = STREAM_BYTES / 64 / get_num_groups(0);
  if (read_all(data + get_group_id(0) * share, share) == 1) out[0] = 0;
}

__kernel void read_near(__global uint *out, __global const words *data) {
  words seen = 0;
  for (uint pass = 0; pass < NEAR_PASSES; pass++)
    for (uint i = get_local_id(0); i < NEAR_BYTES / sizeof(words); i += get_local_size(0)) seen ^= data[i ^ pass % 64];
  if (any(seen == 1)) out[0] = 0;
}
