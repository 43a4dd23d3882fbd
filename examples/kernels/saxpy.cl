// y += a * x, of which each thread does PER_THREAD elements.
__kernel void saxpy(__global float* y, __global const float* x, float a) {
  const size_t first = get_group_id(0) * THREADS * PER_THREAD + get_local_id(0);
  for (int i = 0; i < PER_THREAD; ++i) y[first + i * THREADS] += a * x[first + i * THREADS];
}
