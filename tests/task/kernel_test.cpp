// Users' kernels and recorded tables, as far as the host reads them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "common/refusal.h"
#include "common/temp_dir.h"
#include "support/files.h"
#include "task/kernel_instance.h"
#include "task/recorded.h"
#include "task/task.h"
#include "task/user_kernel.h"

namespace autotune {
namespace {

// A small C kernel, with these members in place of its own.
Json kernel_with(const std::string& changes) {
  Json spelling =
      Json::parse(R"({"op": "kernel", "language": "c", "source": "k.c", "files": {"k.c": ""}, "entry": "k",
      "knobs": {"A": [4, 1, 2]}, "arguments": [{"name": "y", "role": "output", "shape": [4]}]})");
  const Json given = Json::parse(changes);
  for (const auto& [key, value] : given.as_object()) spelling.set(key, value);
  return spelling;
}

std::shared_ptr<const Space> space_with(const std::string& changes) {
  return make_task(kernel_with(changes)).own_space();
}

template <typename T>
std::vector<T> elements_in(const std::string& bytes) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::memcpy(elements.data(), bytes.data(), bytes.size());
  return elements;
}

std::string npy_file(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST_CASE("formulas mean what they do in Python") {
  for (const auto& [text, value] : std::initializer_list<std::pair<const char*, const char*>>{
           {"7 // 2 + -7 // 2 + -7 % 3", "1"},
           {"7 / 2 % 2", "1.5"},
           {"-2 ** 2", "-4"},
           {"1 < 2 <= 2 != 3", "true"},
           {"0 and 1 / 0 or 5", "5"},
           {"not 1 == 2 && 'a' in ['b', \"a\"]", "true"},
           {"3 if 0 else ceil(7 / 2)", "4"},
           {"[1] + list(range(8, 0, -3))", "[1,8,5,2]"},
           {"[2 ** i for i in range(5) if i != 1]", "[1,4,8,16]"},
           {"max([1, 9]) - min(3, 4) + prod([2, 3])", "12"}}) {
    const Formula formula(text, {});
    CHECK(formula.evaluate().dump() == value);
    CHECK(Formula(formula.text(), {}).evaluate().dump() == value);
  }
  const auto evaluate = [](const char* text) { return [text] { Formula(text, {}).evaluate(); }; };
  check_refusal(evaluate("1 + 4 % 0"), "this divides by zero", {"1 + 4 % 0\n          ^"});
  check_refusal(evaluate("open('f')"), "there is no function \"open\"");
  check_refusal(evaluate("[range(9999) for i in range(9999)]"), "this makes more than");
  check_refusal(evaluate("1 = 1"), "this assigns", {"=="});
}

TEST_CASE("the knobs of AutoTVM's CUDA tutorial make as many configs as they do there") {
  CHECK(
      space_with(
          R"({"knobs": {"f": {"split": 512, "parts": 4}, "y": {"split": 7, "parts": 4}, "x": {"split": 7, "parts": 4},
      "rc": {"split": 512, "parts": 3}, "ry": {"split": 3, "parts": 3}, "rx": {"split": 3, "parts": 3},
      "unroll": [0, 512, 1500], "explicit": [0, 1]}})")
          ->grid_size() == 10'454'400);
}

TEST_CASE("knobs are lists, ranges, splits and permutations, and reach the source as macros") {
  const Task task = make_task(
      kernel_with(R"json({"knobs": {"A": [4, 1, 2], "R": {"from": 2, "to": 8, "step": 3}, "E": "range(3)",
      "S": {"split": 6, "parts": 2}, "P": {"permutation": ["i", "j", "k"]}, "F": [0.5, 2.0], "B": [true, false]},
      "constraints": ["S_1 == 3 and S[0] == 2"]})json"));
  CHECK(task.own_space()->grid_size() == 3 * 3 * 3 * 4 * 6 * 2 * 2);
  CHECK(preprocessed_source(*task.kernel, instantiate(*task.kernel, task.own_space()->default_point()))
            .starts_with("#define A 4\n#define R 2\n#define E 0\n#define S_0 2\n#define S_1 3\n#define P_0 "
                         "i\n#define P_1 j\n"
                         "#define P_2 k\n#define F 0.5\n#define B 1\n"));
  CHECK(make_task(Json::parse(to_json(task).dump())).key == task.key);
}

TEST_CASE("a space of 10^12 in which one config in 10,000 is allowed is drawn from") {
  for (const char* constraint :
       {"(a * 7 + b * 31 + c * 101 + d * 1009 + e * 13 + f) % 10000 == 17", "a == b and c + d == 101"}) {
    Json spelling = kernel_with("{}").set("constraints", constraint);
    Json knobs = Json::object();
    for (const char* name : {"a", "b", "c", "d", "e", "f"}) knobs.set(name, "range(1, 101)");
    const auto space = make_task(spelling.set("knobs", knobs)).own_space();
    Random random(1);
    std::set<Point> members = {space->default_point()};
    for (int i = 0; i < 1000; ++i) {
      if (const auto member = space->draw(random)) members.insert(*member);
    }
    CHECK(members.size() > 10);
    CHECK(std::ranges::all_of(members,
                              [&](const Point& member) { return space->normalize(member) == member; }));
  }
}

TEST_CASE("a wrong kernel task is refused with its place and its cause") {
  const auto refused = [](const char* changes, const char* start,
                          std::initializer_list<const char*> parts = {}) {
    check_refusal([&] { make_task(kernel_with(changes)); }, start, parts);
  };
  refused(R"({"constraints": ["A > 1", "A > 9", "A > 0"]})",
          "constraints: the space is empty: no config meets \"A > 9\"");
  refused(R"({"constraints": ["A > 1", "A < 2"]})", "constraints: the space is empty",
          {"\"A < 2\" together with"});
  refused(R"({"constraints": ["a > 1"]})", "constraints: there is no name \"a\"", {"did you mean \"A\""});
  refused(R"({"constraints": ["A < 4"], "default": {"A": 4}})",
          "default: it breaks the constraint \"A < 4\"");
  refused(R"({"default": {"A": 3}})", "default: A: 3 is none of this knob's values");
  refused(R"({"knobs": {"A": []}})", "knobs: A: it has no values");
  refused(R"({"knobs": {"A": {"split": 735134400, "parts": 9}}})", "knobs: A: it has more than");
  refused(R"({"arguments": [{"name": "x", "shape": [4]}]})", "arguments: none is an output");
  refused(R"({"reference": "y[i] = x[i]"})", "reference: there is no argument \"x\"");
  refused(R"({"language": "cuda"})", "grid: this key is missing");
}

TEST_CASE("the source and its local headers are in the key and in the definition, but their place is not") {
  const TempDir first;
  const TempDir second;
  Json spelling = kernel_with("{}");
  spelling.erase("files");
  for (const TempDir* dir : {&first, &second}) {
    std::filesystem::create_directory(dir->file("inc"));
    replace_file(dir->file("k.c"), "#include <math.h>\n # include \"inc/a.h\"\n#include \"absent.h\"\n");
    replace_file(dir->file("inc/a.h"), "#pragma once\n#include \"b.h\"\n");
    replace_file(dir->file("inc/b.h"), "#include \"a.h\"\nint deep;");
  }
  const Task task = make_task(spelling, first.path());
  CHECK(make_task(spelling, second.path()).key == task.key);
  replace_file(first.file("inc/b.h"), "int edited;");
  CHECK(make_task(spelling, first.path()).key != task.key);

  const Task logged = make_task(task.definition);
  CHECK(logged.key == task.key);
  const std::string source = preprocessed_source(*logged.kernel, instantiate(*logged.kernel, {0}));
  CHECK(source.find("int deep;") != std::string::npos);
  CHECK(source.find("#line 3 \"k.c\"\n#include \"absent.h\"") != std::string::npos);
}

TEST_CASE("the truth is an expression that sees inout arguments as they were, or a file") {
  const TempDir dir;
  // Column-major and big-endian: [[1, 3], [2, 4]].
  replace_file(dir.file("x.npy"), npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }",
                                           {0, 1, 0, 2, 0, 3, 0, 4}));
  const Task task = make_task(kernel_with(R"({"reference": "y[i,j] = a * x[i,j] + y[i,j]", "arguments": [
      {"name": "y", "role": "inout", "shape": [2, 2], "value": "100 * i"}, {"name": "x", "shape": [2, 2], "file": "x.npy"},
      {"name": "a", "value": "A / 2"}, {"name": "z", "role": "output", "dtype": "int64", "shape": [4], "expected": "x.npy"}]})"),
                              dir.path());
  const auto expected = expected_bytes(*task.kernel, 1, [] {});
  CHECK(elements_in<float>(*expected[0]) == std::vector<float>{2, 106, 204, 308});
  CHECK(!expected[1]);
  CHECK(elements_in<int64_t>(*expected[3]) == std::vector<int64_t>{1, 3, 2, 4});

  replace_file(dir.file("x.npy"),
               npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (4,), }", "short"));
  check_refusal([&] { initial_bytes(task.kernel->arguments[1]); }, dir.file("x.npy"), {"has changed"});
  check_refusal([&] { make_task(task.definition); }, "argument 2: file:", {"needs 16 bytes"});
}

TEST_CASE("a recorded table reads the same however it was saved") {
  for (const char* text : {"tile,mode,time_ms,status\n8,a,1.5,ok\n4,b,,compile_error\n",
                           "A title\r\n\r\n\"tile\"; mode ;Time_MS;STATUS;\r\n8;\"a\";1,5;OK;\r\n# a "
                           "remark\r\n4.0;b;;Compile_Error"}) {
    const RecordedSpace space(text);
    CHECK(space.config_of(space.default_point()).dump() == R"({"tile":8,"mode":"a"})");
    CHECK(space.look_up({1, 0}).seconds == 0.0015);
    CHECK(space.look_up({0, 1}).status == RecordedSpace::Result::Status::kCompileError);
    CHECK(!space.normalize({0, 0}));
  }
  const auto read = [](const char* text) { return [text] { const RecordedSpace space(text); }; };
  check_refusal(read("a,time_ms\n1,2\n1,3\n"), "line 3: an earlier row has the same config");
  check_refusal(read("a,time_ms\n1,fast\n"), "line 2: time_ms: expected a positive number");
  check_refusal(read("a,time_ms\n1\n"), "line 2: it has 1 cells");
  check_refusal(read("a,time\n1,2\n"), "it has no column \"time_ms\"");
}

}  // namespace
}  // namespace autotune
