// Every reader that we wrote, behind one signature, for the fuzzer and for the test that replays its
// findings.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace autotune {

// It may refuse the bytes, by an Error. Any other exception, a crash or a hang is a bug.
using Reader = void (*)(std::string_view bytes);

// By the name of its folder in tests/fuzz/inputs.
const std::map<std::string, Reader>& readers();

}  // namespace autotune
