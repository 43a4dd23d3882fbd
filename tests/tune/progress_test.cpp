#include "tune/progress.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "common/temp_dir.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune {
namespace {

Summary summary_of(int tasks) {
  Summary summary;
  for (int i = 0; i < tasks; ++i) {
    summary.tasks.push_back({.name = "t" + std::to_string(i) + std::string(i, '_'),
                             .flops = 10,
                             .seconds = 1e-3 * (i + 1),
                             .default_seconds = 2e-3 * (i + 1)});
  }
  return summary;
}

TEST_CASE("the live table fits any screen, and shows the active task") {
  for (size_t rows = 2; rows < 70; rows += 3) {
    for (const size_t columns : {10, 60, 80, 200}) {
      const auto lines = live_lines(summary_of(60), 0, "status", {rows, columns, false});
      CHECK(lines.size() < rows);
      CHECK(std::ranges::all_of(lines, [&](const std::string& line) { return line.size() <= columns; }));
      CHECK(lines.back() == "status");
      if (lines.size() > 1) CHECK(lines[1].starts_with("t0 "));
      if (lines.size() > 1 && columns >= 60) CHECK(lines[1].ends_with("2.00x"));
    }
  }
}

TEST_CASE("colour can be turned off, and a name cannot bring its own") {
  Summary summary = summary_of(2);
  summary.tasks[0].name = "\x1b[31mred";
  CHECK(joined(live_lines(summary, 0, "", {.colour = false}), "").find('\x1b') == std::string::npos);
  CHECK(joined(live_lines(summary, 0, "", {.colour = true}), "").find('\x1b') != std::string::npos);
  CHECK(to_text(summary).find('\x1b') == std::string::npos);
}

TEST_CASE("a pipe gets a plain line now and then") {
  const TempDir dir;
  std::FILE* file = std::fopen(dir.file("out").c_str(), "w");
  Progress progress(file);
  Summary summary = summary_of(2);
  for (int tick = 0; tick < 120; ++tick) {
    summary.elapsed = 0.1 * tick;
    if (progress.due(summary.elapsed)) progress.show(summary, 0, "status");
    progress.erase();
  }
  std::fclose(file);
  const std::string line = "status; estimated latency 3.00 ms, 2.00x as fast as the defaults\n";
  CHECK(read_file(dir.file("out")) == line + line + line);
}

TEST_CASE("a tiny speed is not printed as zero") {
  CHECK(to_text(summary_of(1)).find("1.00e-05") != std::string::npos);
}

}  // namespace
}  // namespace autotune
