// Users' kernels and recorded tables, as far as the host reads them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "common/refusal.h"
#include "common/temp_dir.h"
#include "support/files.h"
#include "support/text.h"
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
           {"(4 / 2, 2 ** 62 // 3, 6 ^ 3 & 7, 2 ^ 3 | 0)", "[2.0,1537228672809129301,5,1]"},
           {"2 ^ 3", "8"},
           {"[a + c for a, (b, c) in zip((1, 2), [(3, 4), (5, 6)]) if a if b > 3 for d in 'xy']", "[8,8]"},
           {"[x for x, in [(1,)]] + (2 * [5, 6])[:-1][::2] + [{'a': 7}['a'], (9).bit_length()]",
            "[1,5,5,7,4]"},
           {"all(6 % n == 0 for n in (4, 0)) or 'a' not in {'b'} and math.sqrt(0x1_0)", "4.0"},
           {"max([1, 9]) - min(3, 4) + prod([2, 3])", "12"}}) {
    const Formula formula(text, {});
    CHECK(formula.evaluate().dump() == value);
    CHECK(Formula(formula.text(), {}).evaluate().dump() == value);
  }
  const auto evaluate = [](const char* text) { return [text] { Formula(text, {}).evaluate(); }; };
  check_refusal(evaluate("1 + 4 % 0"), "this divides by zero", {"1 + 4 % 0\n          ^"});
  check_refusal(evaluate("open('f')"), "there is no function \"open\"");
  check_refusal(evaluate("[range(9999) for i in range(9999)]"), "this makes more than");
  check_refusal(evaluate("[[0] * 9999] * 9999"), "this makes more than");
  check_refusal(evaluate("'ab' * 2 ** 40"), "this makes more than");
  check_refusal(evaluate("itertools.product(range(9999), range(9999))"), "this makes more than");
  check_refusal(evaluate("lambda p: p['A'] > 1"), "a formula cannot be a lambda");
  check_refusal(evaluate("1 << 2.0"), "this needs whole numbers");
  check_refusal(evaluate("[a for a, b in [1]]"), "this needs lists of 2 values");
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
  refused(R"({"sizes": [{"A": 1}]})", "knobs: A is also the name of a size");
  refused(R"({"sizes": [{"N": "big"}]})", "sizes: N: expected a number");
  refused(R"({"options": ["-O{a}"]})", "options: -O{a}: there is no knob or size \"a\"",
          {"did you mean \"A\""});
  refused(R"({"entry": "k<4>"})", "entry: it must be the name of a function", {"only c++ and cuda"});
  for (const char* entry : {"k<f(1)>", "k<1>,f", "k<1", "k<1>>", "k<1>x", "a:b", "a::"}) {
    check_refusal([&] { make_task(kernel_with(R"({"language": "c++"})").set("entry", entry)); },
                  "entry: it must be");
  }
  refused(R"({"launches": [{"entry": "k"}]})", "entry: it cannot go with \"launches\"");
  refused(R"({"reference": {"entry": "r", "arguments": ["Y"]}})",
          "reference: arguments: the task has no argument \"Y\"");
  refused(R"({"language": "cuda", "grid": 1, "block": 1, "check": {"entry": "c"}})",
          "check: it runs on the host");
  refused(R"({"arguments": [{"role": "local", "shape": [4]}]})",
          "argument 1: role: only OpenCL has local arguments");
  refused(R"({"arguments": [{"role": "output", "shape": ["A - 4"]}]})", "argument 1: shape: \"A - 4\" is 0");
  refused(R"({"arguments": [{"role": "scratch", "shape": [4], "check": "sum"}]})", "argument 1: check:");
}

TEST_CASE("a task has the key that release 0.1.0 gave it") {
  const Task task = make_task(
      kernel_with(R"({"knobs": {"A": [2.0, 0.5], "B": "[2^i for i in range(3)]"}, "options": ["-Iinc"],
      "constraints": ["B^2 < 9.0 && A in [2, 0.5]"], "reference": "y[i] = s * i", "tolerance": 1.0, "arguments": [
      {"name": "y", "role": "output", "dtype": "float64", "shape": [4.0]}, {"name": "s", "value": 3.0}]})"));
  CHECK(task.key == "64dc71c7de1edcac");
}

TEST_CASE("an instance has its config's options, shapes and entries, also after a journey through a log") {
  Json spelling = kernel_with(
      R"json({"language": "c++", "sizes": [{"N": 12}], "knobs": {"A": {"split": "N", "parts": 1}, "F": [2.0], "O": [""]},
      "options": ["-O{A_0} -I my dir", "{O}", "-DV={0}", "-DT=long long -DU={F}"], "flops": "2 * N",
      "launches": [{"entry": "ns::k<float, A_0 + N>", "arguments": ["w", "y"]}, {"entry": "k"}],
      "check": {"entry": "c", "source": "c.f90", "files": {"c.f90": "text"}}, "reference": {"entry": "r", "options": []},
      "arguments": [{"name": "y", "role": "output", "shape": ["N"], "check": "sum"},
                    {"name": "w", "role": "scratch", "shape": ["A_0 // 4", 2], "low": -1}]})json");
  spelling.erase("entry");
  const Task written = make_task(spelling, "/project");
  const Task task = make_task(Json::parse(to_json(written).dump()));
  CHECK(to_json(task).dump() == to_json(written).dump());
  CHECK(task.key == written.key);
  CHECK(task.name == "k[N=12]");
  CHECK(task.flops == 24);
  const UserKernel& kernel = *task.kernel;
  CHECK(kernel.folder == "/project");
  CHECK(kernel.check->language == Language::kFortran);
  CHECK(kernel.reference_kernel->options.empty());
  const KernelInstance instance = instantiate(kernel, kernel.space->default_point());
  CHECK(instance.options ==
        std::vector<std::string>{"-O12", "-I", "my dir", "-DV={0}", "-DT=long long", "-DU=2.0"});
  CHECK(instance.arguments[1].shape == std::vector<int64_t>{3, 2});
  CHECK(instance.calls[0].entry == "ns::k<float, 12 + 12>");
  CHECK(instance.calls[0].arguments == std::vector<size_t>{1, 0});
  CHECK(
      make_task(spelling.set("check",
                             Json::parse(R"({"entry": "c", "source": "c.f90", "files": {"c.f90": "edit"}})")))
          .key != task.key);
}

Task task_with_source(const std::string& source, const std::string& changes = "{}") {
  return make_task(kernel_with(changes).set(
      "files", Json::object({{"k.c", source}, {"h.h", "#ifndef H_H\n#define H_H\n#define A 1\n#endif"}})));
}

TEST_CASE("a knob is accused only where nothing can use it, or the source is sure to redefine it") {
  for (const char* source :
       {"int x = A;", "#include <other.h>", "#include \"absent.h\"", "_Pragma(\"unroll A\")",
        "#ifndef A\n#define A 1\n#endif", "#if !defined(A)\n#define A 1\n#endif",
        "#ifdef A\n#else\n#define A 1\n#endif", "#if A > 2\n#undef A\n#define A 2\n#endif",
        "#ifdef STANDALONE\n#include \"h.h\"\n#endif", "/*\n#define A 1\n*/ A"}) {
    CAPTURE(source);
    CHECK(task_with_source(source).notes.empty());
  }
  CHECK(task_with_source("#define PICK(d) TILE_##d", R"({"knobs": {"TILE_X": [1, 2]}})").notes.empty());
  CHECK(task_with_source("", R"({"options": ["-O{A}"]})").notes.empty());
  CHECK(task_with_source("", R"({"constraints": ["A > 1"]})").notes.empty());
  const char* fallback = "#ifndef kernel_tuner\n  # define A 1\n#endif";
  CHECK(task_with_source(fallback, R"({"options": ["-D", "kernel_tuner"]})").notes.empty());
  CHECK(has(task_with_source(fallback).notes.at(0), "A is redefined by the source at k.c:2"));
  CHECK(has(task_with_source("#include \"h.h\"").notes.at(0), "A is redefined by the source at h.h:3"));
  CHECK(has(task_with_source("#include <math.h>\n// A").notes.at(0), "A has no effect"));
  CHECK(has(task_with_source("A", R"({"constraints": ["2 ^ A > 1"]})").notes.at(0), "^ is taken as a power"));
}

TEST_CASE("Kernel Tuner's macros are defined where the source has no use of its own for their names") {
  const auto defines = [](const char* source, const std::string& option = "") {
    const Task task = task_with_source(
        source, R"({"language": "cuda", "grid": [1, "A * 2"], "block": 1, "options": [")" + option + "\"]}");
    return has(preprocessed_source(*task.kernel, instantiate(*task.kernel, {2})), "#define grid_size_y 8\n");
  };
  CHECK(defines("int f() { return grid_size_y; }"));
  CHECK(defines("#define ROWS grid_size_y"));
  CHECK(!defines("grid_size_y", "-Dgrid_size_y=3"));
  for (const char* source :
       {"void f(int grid_size_y);", "int a, grid_size_y = 1;", "p.grid_size_y", "#define grid_size_y 3", ""})
    CHECK(!defines(source, "-Dkernel_tuner=1"));
  for (const char* fallback : {"#ifndef grid_size_y\n#define grid_size_y 3\n#endif",
                               "#ifndef kernel_tuner\n#define grid_size_y 3\n#endif\ngrid_size_y"}) {
    CHECK(!defines(fallback));
    CHECK(defines(fallback, "-Dkernel_tuner=1"));
  }
}

TEST_CASE("a size is a macro unless the source declares its name") {
  const auto defines = [](const char* language, const char* source) {
    const Task task =
        task_with_source(source, R"({"sizes": [{"N": 8}], "language": ")" + std::string(language) + "\"}");
    return has(preprocessed_source(*task.kernel, instantiate(*task.kernel, {0})), "#define N 8\n");
  };
  CHECK(defines("c", "#ifndef N\nint N = 4;\n#endif\n#pragma unroll N\nint f(float a[N]) { return N; }"));
  CHECK(!defines("c", "void k(float* y, const int N);"));
  CHECK(!defines("c++", "template <int N> void k(float* y);"));
  CHECK(defines("fortran", "real :: y(2, N) ! of size N\nif (i .le. N) do i = 1, N"));
  for (const char* source :
       {"int f(int N);\n#ifndef N\n#define N 8\n#endif", "int f(int N);\n#if N > 4\n#endif",
        "int a = f(1, N), b[] = {1, N}, c = a * N;", "const V<unsigned char, N> v;", "a = delta_t * N;"}) {
    CAPTURE(source);
    CHECK(defines("c++", source));
  }
  for (const char* source :
       {"int M, N, K;", "void f(const int& N);", "void f(int\n N);", "void f(size_t* N);"}) {
    CAPTURE(source);
    CHECK(!defines("c++", source));
  }
  CHECK(defines("fortran", "integer :: m = 2 * N ! integer N\nprint *, 'N = ', N\ncall f(y, N)"));
  for (const char* source : {"integer, value :: m, N", "subroutine k(y, &\n ! and\n & N)", "integer*4 N",
                             "common /sizes/ N", "use sizes, only: N"}) {
    CAPTURE(source);
    CHECK(!defines("fortran", source));
  }
}

TEST_CASE("a size that the code may not get is warned of") {
  const auto notes = [](const std::string& source, const std::string& language = "c++") {
    return joined(
        task_with_source(source, R"({"sizes": [{"N": 8}], "knobs": {}, "language": ")" + language + "\"}")
            .notes,
        "\n");
  };
  for (const char* source :
       {"\nconst int N = 1 << 4;", "\nenum { N = 4 };", "#define M 4\nconstexpr int N = M;"})
    CHECK(has(notes(source), "k.c:2 gives that name a value of its own"));
  CHECK(has(notes("parameter (N = 4)", "fortran"), "k.c:1 gives that name a value"));
  CHECK(has(notes("int f(int N);\n#ifndef N\n#endif"), "k.c:2 takes it for one, so k.c:1 cannot declare"));
  CHECK(has(notes("#if __GNUC__ > 4\n#define N 4\n#endif"), "may be redefined by the source at k.c:2"));
  CHECK(has(notes("#include HEADER\nint f(int N);"), "if a header needs the macro"));
  for (const char* source :
       {"void k(int n) { int N = n; }", "void k(int N);", "#ifndef N\nint N = 4;\n#endif"})
    CHECK(notes(source).empty());
}

TEST_CASE("the headers that the options lead to are looked at too") {
  const TempDir dir;
  const auto with_header = [&](const char* header, const char* source, const char* option = "-O2") {
    replace_file(dir.file("v.h"), header);
    Json spelling = kernel_with(R"({"sizes": [{"N": 8}]})");
    spelling.set("options", Json::array({"-I.", option})).set("files", Json::object({{"k.c", source}}));
    return make_task(spelling, dir.path());
  };
  CHECK(!with_header("int f(int N);", "#include <v.h>").kernel->declared_sizes.empty());
  CHECK(with_header("#ifndef N\n#endif", "#include <v.h>\nint f(int N);").kernel->declared_sizes.empty());
  CHECK(has(with_header("#undef A\n#define A 4", "#include <v.h>").notes.at(0),
            "v.h:2, so its value does not"));
  CHECK(has(with_header("#ifndef N\n#endif", "A", "-include v.h").notes.at(0), "N is not yet defined at"));
}

TEST_CASE("a comment in Fortran hides no knob") {
  CHECK(task_with_source("! reads data/*.bin\ny = A", R"({"language": "fortran"})").notes.empty());
}

TEST_CASE("a default gives way at a size that it does not suit") {
  for (const char* space : {R"("constraints": ["A <= N"])", R"("knobs": {"A": {"from": 1, "to": "N"}})"}) {
    const auto at = [&](const std::string& size) {
      return task_with_source("A", R"({"default": {"A": 4}, "sizes": [{"N": )" + size + "}], " + space + "}");
    };
    CHECK(at("2").definition.at("default").at("A").as_number() <= 2);
    CHECK(has(at("2").notes.at(0), "the default does not suit this size"));
    CHECK(at("1e3").definition.at("default").at("A") == Json(4));
    CHECK(at("1e3").notes.empty());
    CHECK(at("1e3").name == "k[N=1000]");
  }
}

TEST_CASE("a result of one element needs no index") {
  const Task task = make_task(kernel_with(R"({"reference": "t += x[i]", "arguments": [
      {"name": "t", "role": "output", "shape": [1]}, {"name": "x", "shape": [4], "value": "i"}]})"));
  CHECK(elements_in<float>(*expected_bytes(*task.kernel, 1, [] {})[0]) == std::vector<float>{6});
}

TEST_CASE("every part of index notation can be worked out in float64") {
  for (const char* text :
       {"y[i] = 0.1 + (i < 0) + relu(-1) * sigmoid(i) + gelu(0) + clip(0, -1, 1) * tanh(pi)",
        "t[i] max= x[i + j]; y[i] = t[i] ** 3 * 100", "y[i] += 2.5 * x[j] * x[j] + 0 * i",
        "y[i] += 5 * x[j] * x[j] / 2", "y[i] = where(x[i] == 0.1, min(x[i], exp(i), sqrt(2)), 7)"}) {
    CAPTURE(text);
    const Task task = make_task(
        kernel_with(
            R"({"extents": {"j": 4}, "arguments": [{"name": "y", "role": "output", "dtype": "float64", "shape": [4]},
        {"name": "x", "dtype": "float64", "shape": [4], "value": 0.1}]})")
            .set("reference", text));
    CHECK(std::abs(elements_in<double>(*expected_bytes(*task.kernel, 1, [] {})[0])[3] - 0.1) < 1e-15);
  }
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
