#include "workload/workload_file.h"

#include <doctest/doctest.h>

#include <filesystem>

#include "common/refusal.h"
#include "common/temp_dir.h"
#include "support/files.h"

namespace autotune {
namespace {

std::string matmul(int m, const std::string& more = "") {
  return R"({"op": "matmul", "n": 2, "k": 3, "m": )" + std::to_string(m) + (more.empty() ? "" : ", ") + more +
         "}";
}

std::string with_tasks(const std::string& tasks) { return R"({"version": 1, "tasks": [)" + tasks + "]}"; }

class File {
 public:
  Workload read(const std::string& text) const {
    replace_file(path_, text);
    return read_workload(path_);
  }

  void refused(const std::string& text, const std::string& place, const char* part) const {
    check_refusal([&] { read(text); }, path_ + ": " + place, {part});
  }

 private:
  TempDir folder_;
  std::string path_ = folder_.file("net.json");
};

TEST_CASE_FIXTURE(File, "an object and JSON lines say the same, with any line ends") {
  const Json expected = to_json(read(with_tasks(matmul(1) + ",\n" + matmul(2))));
  CHECK(expected.at("name") == Json("net"));
  CHECK(expected.at("tasks").as_array().size() == 2);
  CHECK(to_json(read(matmul(1) + "\n" + matmul(2))) == expected);
  CHECK(to_json(read("\xef\xbb\xbf\r\n" + matmul(1) + "\r\n\r\n" + matmul(2) + "\r\n")) == expected);
  CHECK(to_json(workload_from_json(expected, "a log")) == expected);
}

TEST_CASE_FIXTURE(File, "a lone task is a workload, on one line or several") {
  CHECK(read(matmul(1) + "\n").tasks.size() == 1);
  CHECK(read(matmul(1, "\n\"count\": 2\n")).tasks.at(0).count == 2);
}

TEST_CASE_FIXTURE(File, "equal tasks are merged under the first name given") {
  const Workload workload =
      read(with_tasks(matmul(1) + "," + matmul(2) + "," + matmul(1, R"("name": "a", "count": 3)") + "," +
                      matmul(1, R"("name": "b", "batch": 1)")));
  REQUIRE(workload.tasks.size() == 2);
  CHECK(workload.tasks[0].name == "a");
  CHECK(workload.tasks[0].count == 5);
}

TEST_CASE_FIXTURE(File, "made-up names are readable and give way to given ones") {
  const Workload workload = read(with_tasks(matmul(1) + "," + matmul(1, R"("constant_b": true)") + "," +
                                            matmul(2, R"("name": "matmul_1x2x3_2")")));
  CHECK(workload.tasks.at(0).name == "matmul_1x2x3");
  CHECK(workload.tasks.at(1).name == "matmul_1x2x3_3");
  CHECK(workload.tasks.at(2).name == "matmul_1x2x3_2");
}

TEST_CASE_FIXTURE(File, "an error names the file, the task and the field") {
  refused(with_tasks(matmul(1) + "," + matmul(0, R"("name": "fc")")), "task 2 (\"fc\"): m: ", "at least 1");
  refused(matmul(1) + "\n\n" + matmul(2, R"("bacth": 2)"), "line 3: bacth: ", "did you mean \"batch\"?");
  refused(with_tasks(matmul(1, R"("m": 2)")), "task 1: m: ", "twice");
  refused(with_tasks("7"), "task 1: ", "expected an object");
  refused(with_tasks(matmul(1, R"("name": "a")") + "," + matmul(2, R"("name": "a")")),
          "task 2 (\"a\"): name: ", "rename");
  refused(with_tasks(matmul(1, R"("count": 2147483647)") + "," + matmul(1)), "task 2: count: ", "the most");
}

TEST_CASE_FIXTURE(File, "a syntax error has the line of the file") {
  refused(with_tasks("\n" + matmul(1) + ",\n"), "line 3, column 1: ", "comma");
  refused(matmul(1) + "\n" + matmul(2) + "\n{\"op\" 1}\n", "line 3, column 7: ", "':'");
}

TEST_CASE_FIXTURE(File, "what is no workload is refused for what it is") {
  refused(" \n", "it is empty", "looks like");
  refused("[" + matmul(1) + "]", "expected an object", "\"tasks\"");
  refused(with_tasks(""), "tasks: ", "at least one");
  refused(R"({"task": []})", "task: ", "did you mean \"tasks\"?");
  refused(R"({"version": 2, "novelty": 1})", "version: ", "upgrade");
  refused("{\"v\": 1, \"type\": \"run\"}\n{\"v\": 1, \"type\": \"end\"}\n", "this is a tuning log", "resume");
}

TEST_CASE_FIXTURE(File, "a task that memory cannot hold is refused") {
  const Workload workload = read(with_tasks(matmul(1) + "," + matmul(100'000'000, R"("name": "tall")")));
  CHECK_NOTHROW(refuse_oversized(workload, "net.json", int64_t{8} << 30));
  check_refusal([&] { refuse_oversized(workload, "net.json", int64_t{1} << 30); },
                "net.json: task \"tall\": m: ", {"memory"});
}

TEST_CASE("every example reads, and reads back from what is written") {
  int examples = 0;
  for (const auto& entry : std::filesystem::directory_iterator(AUTOTUNE_SOURCE_DIR "/examples")) {
    if (entry.path().extension() != ".json") continue;
    const Json written = to_json(read_workload(entry.path()));
    CHECK(to_json(workload_from_json(Json::parse(written.dump()), "a log")) == written);
    ++examples;
  }
  CHECK(examples > 0);
}

}  // namespace
}  // namespace autotune
