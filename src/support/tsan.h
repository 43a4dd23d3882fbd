// Defines AUTOTUNE_UNDER_TSAN in a build with ThreadSanitizer, and then declares its annotations.
#pragma once

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define AUTOTUNE_UNDER_TSAN
#endif
#endif
