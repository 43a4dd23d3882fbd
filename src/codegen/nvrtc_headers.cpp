#include "codegen/nvrtc_headers.h"

#include <fmt/core.h>

#include <string_view>

#include "support/text.h"

namespace autotune {
namespace {

struct StandardHeader {
  std::string_view stem;
  std::string_view declarations;
  std::string_view macros;  // a name and its text on each line
  std::string_view in_std;  // the names that its C++ form puts there
};

// The 64-bit types are those of the toolkit's <cuda/std/cstdint>, which a source may include too.
constexpr StandardHeader kStandardHeaders[] = {
    {"stdint", R"(
typedef signed char int8_t, int_least8_t, int_fast8_t;
typedef unsigned char uint8_t, uint_least8_t, uint_fast8_t;
typedef short int16_t, int_least16_t, int_fast16_t;
typedef unsigned short uint16_t, uint_least16_t, uint_fast16_t;
typedef int int32_t, int_least32_t, int_fast32_t;
typedef unsigned uint32_t, uint_least32_t, uint_fast32_t;
typedef long long int64_t, int_least64_t, int_fast64_t, intptr_t, intmax_t;
typedef unsigned long long uint64_t, uint_least64_t, uint_fast64_t, uintptr_t, uintmax_t;)",
     R"(INT8_MIN (-128)
INT8_MAX 127
UINT8_MAX 255
INT16_MIN (-32768)
INT16_MAX 32767
UINT16_MAX 65535
INT32_MIN (-2147483647 - 1)
INT32_MAX 2147483647
UINT32_MAX 4294967295U
INT64_MIN (-9223372036854775807LL - 1)
INT64_MAX 9223372036854775807LL
UINT64_MAX 18446744073709551615ULL
SIZE_MAX 18446744073709551615UL
INT32_C(x) x
UINT32_C(x) x##U
INT64_C(x) x##LL
UINT64_C(x) x##ULL)",
     "int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t intptr_t uintptr_t intmax_t "
     "uintmax_t"},
    {"stddef", "", "NULL 0\noffsetof(type, member) ((size_t)&((type*)0)->member)", "size_t ptrdiff_t"},
    {"stdio", "#include <stddef.h>", "", "size_t printf"},
    {"stdlib", "#include <sys/types.h>", "", "size_t abs labs llabs malloc free"},
    {"string", "#include <stddef.h>", "", "size_t memcpy memset"},
    {"time", "#include <stddef.h>\ntypedef long time_t;", "", "clock clock_t time_t"},
    {"assert", "", "", ""},
    {"stdbool", "", "", ""},
    {"inttypes", "#include <stdint.h>", "", ""},
    {"limits", "", R"(CHAR_BIT 8
SCHAR_MIN (-128)
SCHAR_MAX 127
UCHAR_MAX 255
CHAR_MIN ((char)-1 < 0 ? -128 : 0)
CHAR_MAX ((char)-1 < 0 ? 127 : 255)
SHRT_MIN (-32768)
SHRT_MAX 32767
USHRT_MAX 65535
INT_MIN (-2147483647 - 1)
INT_MAX 2147483647
UINT_MAX 4294967295U
LONG_MIN (-9223372036854775807L - 1)
LONG_MAX 9223372036854775807L
ULONG_MAX 18446744073709551615UL
LLONG_MIN (-9223372036854775807LL - 1)
LLONG_MAX 9223372036854775807LL
ULLONG_MAX 18446744073709551615ULL)",
     ""},
    {"float", "", R"(FLT_RADIX 2
FLT_MANT_DIG 24
FLT_DIG 6
FLT_MIN_EXP (-125)
FLT_MAX_EXP 128
FLT_EPSILON 1.1920928955078125e-7F
FLT_MIN 1.17549435082228750797e-38F
FLT_MAX 3.40282346638528859812e+38F
DBL_MANT_DIG 53
DBL_DIG 15
DBL_MIN_EXP (-1021)
DBL_MAX_EXP 1024
DBL_EPSILON 2.22044604925031308085e-16
DBL_MIN 2.22507385850720138309e-308
DBL_MAX 1.79769313486231570815e+308)",
     ""},
    {"math", "", R"(INFINITY __int_as_float(0x7f800000)
NAN __int_as_float(0x7fc00000)
HUGE_VALF INFINITY
HUGE_VAL ((double)INFINITY)
M_E 2.7182818284590452354
M_LOG2E 1.4426950408889634074
M_LOG10E 0.43429448190325182765
M_LN2 0.69314718055994530942
M_LN10 2.30258509299404568402
M_PI 3.14159265358979323846
M_PI_2 1.57079632679489661923
M_PI_4 0.78539816339744830962
M_1_PI 0.31830988618379067154
M_2_PI 0.63661977236758134308
M_2_SQRTPI 1.12837916709551257390
M_SQRT2 1.41421356237309504880
M_SQRT1_2 0.70710678118654752440)",
     "abs fabs fabsf sqrt sqrtf cbrt hypot exp expf exp2 expm1 log logf log2 log10 log1p pow powf sin sinf "
     "cos "
     "cosf tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc tgamma lgamma floor ceil trunc "
     "round lround rint lrint nearbyint fmod remainder modf frexp ldexp copysign fmin fmax fdim fma isnan "
     "isinf "
     "isfinite signbit"}};

// NVRTC already declares all that a kernel can use of these.
constexpr const char* kRuntimeHeaders[] = {"cuda.h", "cuda_runtime.h", "cuda_runtime_api.h",
                                           "device_launch_parameters.h"};

// A kernel can use nothing of these, but its file often includes them for the host's code.
constexpr const char* kHostHeaders[] = {"iostream", "sys/time.h", "unistd.h"};

// The toolkit has these under cuda/std.
constexpr const char* kLibraryHeaders[] = {"array", "complex", "limits", "tuple", "type_traits", "utility"};

std::string type_alias(std::string_view name, std::string_view type) {
  return fmt::format("#ifndef {0}\ntypedef {1} {0};\n#endif\n", name, type);
}

std::string c_form(const StandardHeader& header) {
  std::string text = fmt::format("#pragma once\n{}\n", header.declarations);
  for (std::string_view rest = header.macros; !rest.empty();) {
    const std::string_view macro = take_line(rest);
    text +=
        fmt::format("#ifndef {}\n#define {}\n#endif\n", macro.substr(0, macro.find_first_of(" (")), macro);
  }
  return text;
}

std::string cxx_form(const StandardHeader& header) {
  std::string text = fmt::format("#pragma once\n#include <{}.h>\nnamespace std {{\n", header.stem);
  for (std::string_view rest = header.in_std; !(rest = trimmed(rest)).empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    rest.remove_prefix(name.size());
    text += fmt::format("using ::{};\n", name);
  }
  return text + "}\n";
}

}  // namespace

const std::map<std::string, std::string>& nvrtc_headers() {
  static const auto headers = [] {
    std::map<std::string, std::string> all;
    for (const StandardHeader& header : kStandardHeaders) {
      all[fmt::format("{}.h", header.stem)] = c_form(header);
      all[fmt::format("c{}", header.stem)] = cxx_form(header);
    }
    for (const char* name : kRuntimeHeaders)
      all[name] = "#pragma once\n#include <limits.h>\n#include <math.h>\n#include <stddef.h>\n";
    all["cuda.h"] += "#include <stdint.h>\n";
    for (const char* name : kLibraryHeaders)
      all[name] = fmt::format(
          "#pragma once\n#include <cuda/std/{}>\nnamespace std {{ using namespace ::cuda::std; }}\n", name);
    for (const char* name : kHostHeaders) all[name] = "#pragma once\n";
    all[kNvrtcPrelude] = type_alias("uint", "unsigned") + type_alias("ushort", "unsigned short");
    all["sys/types.h"] = "#include <stddef.h>\n" + type_alias("ulong", "unsigned long");
    all["algorithm"] = "#pragma once\nnamespace std { using ::min; using ::max; }\n";
    return all;
  }();
  return headers;
}

}  // namespace autotune
