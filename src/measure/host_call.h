// The source of kLibraryEntry for a user's kernel on a CPU. It takes a pointer for each of the task's
// arguments, and makes all the launches in turn. Nothing here starts a program, so `--emit` writes what a
// trial had.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/signature.h"
#include "task/kernel_instance.h"

namespace autotune {

// A check's result goes to one more argument, an int32.
enum class CallResult : uint8_t { kDropped, kStored };

// What a compiler's messages call that source.
inline constexpr const char* kCallFile = "<the call with the workload's arguments>";
// A macro that lets the call of C do without a declaration, as for a function that only a library has.
inline constexpr const char* kUndeclaredEntry = "AUTOTUNE_UNDECLARED_ENTRY";

// For C and C++. It follows the kernel's source in one file, so it reaches static functions and templates.
std::string call_source(Language language, const KernelInstance& instance,
                        CallResult result = CallResult::kDropped);

// Likewise; it declares a pointer of the type of each launch's function, for the debugging information to
// tell. That of an overloaded function is no pointer.
std::string witness_source(Language language, const KernelInstance& instance);
std::string witness_name(size_t launch);

// Nothing tells which overload or instance C++ calls, but a compiler warns of each conversion that may change
// a value. This follows the kernel's source to draw those warnings, and the other reads them: its signature
// has the arguments' own types where they are silent.
std::string conversion_probe(const KernelInstance& instance, size_t launch);
Signature probed_signature(const KernelInstance& instance, size_t launch, std::string_view warnings);

// Fortran's is a C file of its own. It needs the launches' linkage, which only the compiler knows:
// "__grid_MOD_step(ref,value,rank2) total_(ref)". Throws InputError if that does not suit the instance.
std::string fortran_call_source(const KernelInstance& instance, std::string_view linkage,
                                CallResult result = CallResult::kDropped);
// Of one launch. Those of several are joined by spaces.
std::string linkage_of(const std::string& symbol, const Signature& signature);

}  // namespace autotune
