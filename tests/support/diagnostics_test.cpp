#include "support/diagnostics.h"

#include <doctest/doctest.h>

#include "support/text.h"

namespace autotune {
namespace {

TEST_CASE("a refusal is told by its cause, whatever comes before it") {
  struct Case {
    std::string before;
    std::string cause;
    std::string after;
    bool lacks_file = false;
  };
  const std::string collect2 = "\ncollect2: error: ld returned 1 exit status";
  const Case cases[] = {
      {"", "/usr/bin/ld: cannot find -lhelper", collect2, true},
      {"", "ld.lld: error: unable to find library -lhelper", "", true},
      {"/usr/bin/ld: kernel.o: in function `k':\n", "k.c:3: undefined reference to `f'", collect2},
      {"In file included from k.c:1:\n", "a.h:1:10: fatal error: b.h: No such file or directory", "", true},
      {"k.c:1:5: warning: unused\n    1 | f(\"error: file not found\");\n", "k.c:2:1: error: expected ';'",
       ""},
      {"k.cu(1): warning #177-D: unused\n", "k.cu(2): catastrophic error: cannot open source file \"b.h\"",
       "", true}};
  for (const Case& each : cases) {
    const std::string log = each.before + each.cause + each.after;
    const std::string message = refusal_message("cc", log);
    CHECK(telling_line(message) == "cc refused the kernel: " + each.cause);
    CHECK(message.ends_with(log));
    CHECK(tells_of_missing_file(message) == each.lacks_file);
  }
}

TEST_CASE("gfortran's error is given its place") {
  const std::string log =
      "k.f90:2:6:\n\n    2 |  use absent\n      |      1\nFatal Error: Cannot open module file";
  CHECK(telling_line(refusal_message("gfortran", log)) ==
        "gfortran refused the kernel: k.f90:2:6: Fatal Error: Cannot open module file");
}

}  // namespace
}  // namespace autotune
