// The sum of N floats in two passes: each of GROUPS groups leaves a partial sum, and one group adds those.
// N is a size, and GROUPS, THREADS and CHUNKED are knobs: all arrive as macros.

// Thread 0 gets the sum over its group.
float group_sum(float own, __local float* sums) {
  const int id = get_local_id(0);
  sums[id] = own;
  for (int apart = THREADS / 2; apart > 0; apart /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < apart) sums[id] += sums[id + apart];
  }
  return sums[id];
}

__kernel void partial_sums(__global float* partial, __global const float4* x, __local float* sums) {
  // On a GPU, neighbouring threads should read neighbouring elements. On a CPU, each should read a chunk.
  const int id = get_global_id(0);
  const int each = N / 4 / (GROUPS * THREADS);
  float4 own = 0;
  for (int i = 0; i < each; ++i) own += x[CHUNKED ? id * each + i : i * GROUPS * THREADS + id];
  const float sum = group_sum(own.x + own.y + own.z + own.w, sums);
  if (get_local_id(0) == 0) partial[get_group_id(0)] = sum;
}

__kernel void final_sum(__global float* total, __global const float* partial, __local float* sums) {
  float own = 0;
  for (int i = get_local_id(0); i < GROUPS; i += THREADS) own += partial[i];
  const float sum = group_sum(own, sums);
  if (get_local_id(0) == 0) *total = sum;
}
