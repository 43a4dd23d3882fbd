// The functions of one argument that the IR has, and what each means.
#pragma once

#include <cstdint>
#include <string_view>

namespace autotune {

// All but kAbs are for floats. kNormalCdf is (1 + erf(x / sqrt(2))) / 2, without the cancellation. kDecay is
// exp(-|x|), which is cheaper than exp as it cannot overflow.
enum class Function : uint8_t {
  kAbs,
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kErf,
  kFloor,
  kCeil,
  kExpm1,
  kLog1p,
  kNormalCdf,
  kSigmoid,
  kDecay,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
};

// As C spells it, where C has it.
std::string_view name_of(Function function);
double apply(Function function, double argument);
// Whether a kernel gives the nearest float, rather than one a few places off.
bool is_exact(Function function);

}  // namespace autotune
