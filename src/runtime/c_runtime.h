// The runtime's C, for C++. It is C because exported libraries carry its source, and need nothing but libc.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {
#include "runtime/cpu.h"
#include "runtime/cuda_driver.h"
#include "runtime/cuda_graph.h"
#include "runtime/gpu.h"
#include "runtime/opencl_driver.h"
#include "runtime/processor.h"
#include "runtime/sizes.h"
}
