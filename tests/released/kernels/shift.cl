__kernel void shift(__global float* y, __global const float* x) {
  const int grid_size_x = get_num_groups(0);
  for (int i = get_global_id(0); i < 1024; i += grid_size_x * GROUP) y[i] = x[i] + 1;
}
