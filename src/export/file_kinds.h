// The files that `build` and `best --emit` write, and how each is told from a user's file of the same name.
#pragma once

#include "support/outputs.h"

namespace autotune::exported {

// A header, a source or a CMakeLists.txt. Its opening comment has kBlankSeal.
extern const FileKind kSourceFile;
extern const FileKind kManifestFile;
extern const FileKind kLibraryFile;
extern const FileKind kWeightsFile;

}  // namespace autotune::exported
