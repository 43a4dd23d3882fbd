"""Runs the kernel whose body is its argument, with 1x1x2 blocks of 1x2x1 threads, over four zeros.

Prints the driver's answers to the wait and to the copy after it, then the floats if they could be copied.
"""

import ctypes as c
import sys

cuda, nvrtc = c.CDLL("libcuda.so.1"), c.CDLL("libnvrtc.so")


def check(result: int) -> None:
    assert result == 0, result


def compile_kernel(body: str) -> c.Array[c.c_char]:
    source = f'extern "C" __global__ void kernel(float a, float* y, int n) {{ {body} }}'
    program, size, major, minor = c.c_void_p(), c.c_size_t(), c.c_int(), c.c_int()
    check(nvrtc.nvrtcVersion(c.byref(major), c.byref(minor)))
    options = [b"-arch=sm_75", *[b"--no-cache"] * ((major.value, minor.value) >= (12, 9))]
    check(nvrtc.nvrtcCreateProgram(c.byref(program), source.encode(), None, 0, None, None))
    check(nvrtc.nvrtcCompileProgram(program, len(options), (c.c_char_p * len(options))(*options)))
    check(nvrtc.nvrtcGetCUBINSize(program, c.byref(size)))
    cubin = c.create_string_buffer(size.value)
    check(nvrtc.nvrtcGetCUBIN(program, cubin))
    return cubin


context, module, function, event, y = (c.c_void_p() for _ in range(5))
values = (c.c_float * 4)()
size = c.c_size_t(c.sizeof(values))
check(cuda.cuInit(0))
check(cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0))
check(cuda.cuCtxSetCurrent(context))
check(cuda.cuModuleLoadData(c.byref(module), compile_kernel(sys.argv[1])))
check(cuda.cuModuleGetFunction(c.byref(function), module, b"kernel"))
check(cuda.cuMemAlloc_v2(c.byref(y), size))
check(cuda.cuMemcpyHtoD_v2(y, values, size))
arguments = (c.c_float(1.5), y, c.c_int(4))
addresses = (c.c_void_p * 3)(*map(c.addressof, arguments))
check(cuda.cuLaunchKernel(function, 1, 1, 2, 1, 2, 1, 0, None, addresses, None))
check(cuda.cuEventCreate(c.byref(event), 0))
check(cuda.cuEventRecord(event, None))
waited, copied = cuda.cuEventSynchronize(event), cuda.cuMemcpyDtoH_v2(values, y, size)
print(waited, copied, list(values) if copied == 0 else "")
