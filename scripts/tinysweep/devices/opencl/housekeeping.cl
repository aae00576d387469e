// What the launcher runs around candidates.

// Leaves NaN in local memory, for a kernel that reads what it never wrote.
__kernel void dirty_local(volatile __local uint *words, uint count) {
  for (uint i = get_local_id(0); i < count; i += get_local_size(0)) words[i] = 0xffffffffu;
}

// Replaces the contents of the caches. The filler is zero, so nothing is ever written.
__kernel void evict(__global uint4 *filler) {
  uint4 value = filler[get_global_id(0)];
  if (value.x | value.y | value.z | value.w) filler[0].x = 0;
}
