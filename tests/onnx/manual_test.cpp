// docs/operators.md lists just what the table can run. AUTOTUNE_REPIN=1 writes its lists anew.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>

#include "onnx/operators.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// A paragraph for each domain, with ONNX's own first.
std::string operator_lists() {
  constexpr size_t kWidth = 120;
  std::map<std::string, std::vector<std::string>> domains;
  for (const std::string_view op : runnable_operators()) {
    const size_t dot = op.rfind('.');
    const bool has_domain = dot != std::string_view::npos;
    domains[std::string(has_domain ? op.substr(0, dot) : "")].emplace_back(has_domain ? op.substr(dot + 1)
                                                                                      : op);
  }
  std::string text;
  for (auto& [domain, ops] : domains) {
    std::ranges::sort(ops, {}, lower_case);
    CHECK(std::ranges::adjacent_find(ops) == ops.end());
    text += domain.empty() ? "\n## ONNX's own\n\n" : "\n## `" + domain + "`\n\n";
    std::string line;
    for (const std::string& op : ops) {
      if (line.size() + op.size() + 2 > kWidth) text += std::exchange(line, "") + "\n";
      line += (line.empty() ? "" : " ") + op + (&op == &ops.back() ? "." : ",");
    }
    text += line + "\n";
  }
  return text;
}

TEST_CASE("the manual lists every operator that runs, and no other") {
  const std::string path = AUTOTUNE_SOURCE_DIR "/docs/operators.md";
  const std::string page = read_file(path);
  const size_t begin = page.find("\n## ONNX's own\n");
  const size_t end = page.find("\n## Conditions\n");
  REQUIRE(begin < end);
  REQUIRE(end != std::string::npos);
  const std::string expected = page.substr(0, begin) + operator_lists() + page.substr(end);
  if (std::getenv("AUTOTUNE_REPIN") != nullptr) std::ofstream(path) << expected;
  CHECK_MESSAGE(read_file(path) == expected, "AUTOTUNE_REPIN=1 writes these lists:\n", operator_lists());
}

}  // namespace
}  // namespace autotune::graph
