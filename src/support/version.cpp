#include "support/version.h"

namespace autotune {

std::string_view version() { return AUTOTUNE_VERSION; }

}  // namespace autotune
