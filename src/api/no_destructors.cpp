// A host may exit while one of its threads compiles. So the library's static objects, LLVM's among them, are
// never destroyed: the linker sends their registration here.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the name is the linker's
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}
