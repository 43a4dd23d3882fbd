#include <doctest/doctest.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "common/temp_dir.h"
#include "log/reader.h"
#include "log/writer.h"
#include "sample_records.h"

namespace autotune {
namespace {

struct TempLog {
  explicit TempLog(const std::string& contents) { std::ofstream(path) << contents; }

  TempDir folder;
  std::string path = folder.file("log");
};

TEST_CASE("every record reads back as it was written") {
  TrialRecord full = trial(0, 1.0 / 3);
  full.count = 3;
  full.flops = 1e20;
  full.cache = CacheMode::kCold;
  full.binary = "00ff";
  full.warning = "two\nlines";
  TrialRecord unlucky = failed_trial(1);
  std::get<Failure>(unlucky.outcome).blame = Blame::kEnvironment;
  FinalRecord final = final_of({{0, 2}, {1, 1e-9}});
  final.name = "first";
  final.space_version = 4;
  for (const Record& record : std::vector<Record>{run_line(), full, unlucky, final, EndRecord{5}}) {
    const std::string text = to_line(record);
    const LogLine line = parse_line(text);
    REQUIRE_MESSAGE(line.record.has_value(), line.problem);
    CHECK(to_line(*line.record) == text);
  }
}

TEST_CASE("a line that yields no record says why") {
  const std::string start = R"({"v":1,"type":"trial","task":"k","target":"t","config":{},)";
  CHECK(parse_line(start + R"("error_no":0,"costs":[1],"extra":null})").kind == LineKind::kRecord);
  CHECK(parse_line(start + R"("error_no":0,"costs":[]})").problem ==
        R"("costs": a success needs at least one time)");
  CHECK(parse_line(start + R"("error_no":0,"costs":[0]})").problem ==
        R"("costs": a time must be above zero)");
  CHECK(parse_line(start + R"("error_no":9})").problem == R"("error_no": 9 is not between 0 and 8)");
  CHECK(parse_line(start + R"("costs":[1]})").problem == R"("error_no" is missing)");
  CHECK(parse_line(R"({"v":1,,})").problem.starts_with("column 8"));
  CHECK(parse_line(R"({"v":1,"type":"note"})").kind == LineKind::kUnknownType);
  CHECK(parse_line(R"({"v":2,"type":"trial"})").kind == LineKind::kNewerVersion);
}

TEST_CASE("a byte order mark, CRLF, blank lines and damage leave the other lines and their numbers alone") {
  const std::string record = to_line(trial(1, 1));
  const TempLog log("\xef\xbb\xbf" + record + "\r\n \r\n\ngarbage\n" + record + "\n" + record.substr(0, 20));
  std::vector<std::pair<int64_t, LineKind>> seen;
  read_log(log.path, [&](const LogLine& line) { seen.emplace_back(line.number, line.kind); });
  const decltype(seen) expected = {
      {1, LineKind::kRecord}, {4, LineKind::kUnreadable}, {5, LineKind::kRecord}, {6, LineKind::kUnfinished}};
  CHECK(seen == expected);
}

TEST_CASE("lines may be longer than the reader's buffer") {
  TrialRecord long_trial = trial(1, 1);
  long_trial.warning.assign(200'000, 'x');
  const std::string whole = as_lines({trial(0, 1), long_trial, long_trial});
  const TempLog log(whole);
  std::string seen;
  read_log(log.path, [&](const LogLine& line) { seen.append(line.text).push_back('\n'); });
  CHECK((seen == whole));
}

TEST_CASE("appending after a cut at any byte loses only the unfinished record") {
  const std::string whole = as_lines({run_line(), trial(0, 1), failed_trial(1)});
  for (size_t cut = 0; cut <= whole.size(); ++cut) {
    const TempLog log(whole.substr(0, cut));
    LogWriter(log.path).append(trial(2, 1));
    // A record that lacks only its newline is whole.
    const std::string survivors = whole.substr(0, whole.rfind('\n', cut) + 1);
    CAPTURE(cut);
    CHECK(read_file(log.path) == survivors + as_lines({trial(2, 1)}));
  }
}

TEST_CASE("a log that is joined on after a cut at any byte loses no record") {
  const std::string first = as_lines({run_line(), trial(0, 1)});
  const std::string second = as_lines({run_line(), trial(1, 1)});
  for (size_t cut = 0; cut <= first.size(); ++cut) {
    const TempLog log(first.substr(0, cut) + second);
    std::vector<Record> records;
    read_log(log.path, [&](const LogLine& line) {
      if (line.record) records.push_back(*line.record);
    });
    CAPTURE(cut);
    CHECK(as_lines(records) == first.substr(0, first.rfind('\n', cut) + 1) + second);
  }
}

TEST_CASE("a log that takes the writer's place is joined with the writer's own") {
  const TempLog log(as_lines({trial(0, 1)}));
  LogWriter writer(log.path);
  writer.append(trial(1, 1));
  replace_file(log.path, as_lines({trial(7, 1), trial(0, 1)}));
  writer.append(trial(2, 1));
  CHECK(read_file(log.path) == as_lines({trial(7, 1), trial(0, 1), trial(1, 1), trial(2, 1)}));
}

TEST_CASE("a log that is appended meanwhile goes before the writer's own, whose run stays the last") {
  const TempLog log("");
  LogWriter writer(log.path);
  writer.append(trial(1, 1));
  std::ofstream(log.path, std::ios::app) << as_lines({run_line()});
  writer.append(trial(2, 1));
  CHECK(read_file(log.path) == as_lines({run_line(), trial(1, 1), trial(2, 1)}));
}

TEST_CASE("a file that is not our log is refused untouched") {
  for (const std::string contents :
       {R"({"version": 1, "tasks": []})", "{\n  \"version\": 1\n}", "{\"op\": \"matmul\"}\n{", "notes",
        R"({"i": ["llvm"], "r": [[0.1], 0, 1, 2], "v": 0.1})", R"({"version": 1, "tas)"}) {
    const TempLog log(contents);
    CHECK_THROWS_AS(LogWriter{log.path}, InputError);
    CHECK(read_file(log.path) == contents);
  }
}

TEST_CASE("a log has one writer at a time") {
  const TempDir folder;
  const std::string path = folder.file("log");
  {
    const LogWriter first(path);
    CHECK_THROWS_AS(LogWriter{path}, InputError);
    CHECK_THROWS_AS(lock_if_present(path), InputError);
  }
  {
    const LockedFile lock = lock_if_present(path);
    CHECK_THROWS_AS(LogWriter{path}, InputError);
  }
  CHECK_NOTHROW(LogWriter(path).sync());
}

TEST_CASE("a write that does not fit leaves no partial line") {
  const std::string before = as_lines({trial(0, 1)});
  const TempLog log(before);
  LogWriter writer(log.path);
  std::signal(SIGXFSZ, SIG_IGN);  // as every command does
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{before.size() + 10, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  CHECK_THROWS_AS(writer.append(trial(1, 1)), EnvironmentError);
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(read_file(log.path) == before);
}

}  // namespace
}  // namespace autotune
