// The C interface on the CPU, as its header promises it. tests/cli/test_libautotune.py has logs and GPUs.

#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "client.h"

namespace autotune::client {
namespace {

constexpr const char* kRows[] = {"rows=1..96", nullptr};

ModelHandle uncached(const Bytes& file, autotune_model_options options = {}) {
  const TempDir folder;
  save(folder.file("model.onnx"), file);
  options.cache = "off";
  return opened(folder.file("model.onnx"), options);
}

ModelHandle new_layer() { return uncached(Layer().file("rows"), {.dims = kRows, .threads = 2}); }

// Compiled once for all the tests that only call it.
const ModelHandle& shared_layer() {
  static const ModelHandle kModel = new_layer();
  return kModel;
}

Floats some_rows(int64_t rows, int seed = 1) { return whole_numbers(rows * Layer::kWidth, seed); }

bool is_right(const InstanceHandle& instance, int64_t rows, int seed = 1) {
  return answer(instance, some_rows(rows, seed)) == Layer()(some_rows(rows, seed));
}

TEST_CASE("a model tells its ports, with their ranges") {
  size_t count = 0;
  const autotune_port* x = autotune_model_inputs(shared_layer().get(), &count);
  REQUIRE(count == 1);
  CHECK(std::tuple(std::string(x->name), x->type, std::string(x->type_name), x->rank) ==
        std::tuple("x", kFloat, "float32", 2));
  const auto parts = [](const autotune_range& r) { return std::tuple(std::string(r.name), r.least, r.most); };
  CHECK(parts(x->shape[0]) == std::tuple("rows", 1, 96));
  CHECK(parts(x->shape[1]) == std::tuple("128", 128, 128));
  const autotune_port* y = autotune_model_outputs(shared_layer().get(), &count);
  REQUIRE(count == 1);
  CHECK(std::string(y->name) == "y");
  CHECK(parts(y->shape[0]) == parts(x->shape[0]));
  const Json report = report_of(shared_layer());
  CHECK(report.at("target").as_string().starts_with("cpu/"));
  CHECK(std::pair(report.at("tasks").as_int(), report.at("tuned").as_int()) ==
        std::pair<int64_t, int64_t>(1, 0));
}

TEST_CASE("one instance answers at sizes that grow and shrink, and the outputs are described for each") {
  const InstanceHandle instance = instance_of(shared_layer());
  for (const int64_t rows : {1, 17, 96, 2, 95}) {
    CAPTURE(rows);
    Floats x = some_rows(rows);
    const autotune_array input = rows_of(x);
    autotune_array output{};
    REQUIRE(autotune_model_describe_outputs(shared_layer().get(), &input, &output) == AUTOTUNE_OK);
    CHECK(std::tuple(output.type, output.rank, output.shape[0]) == std::tuple(kFloat, 2, rows));
    CHECK(autotune_array_bytes(&output) == x.size() * sizeof(float));
    CHECK(is_right(instance, rows));
  }
}

TEST_CASE("an array's bytes count packed types, and are none for what is no array") {
  const auto bytes = [](const autotune_array& array) { return autotune_array_bytes(&array); };
  constexpr int kInt4 = 22;
  CHECK(bytes({nullptr, kInt64, 0}) == 8);
  CHECK(bytes({nullptr, kInt4, 2, {3, 3}}) == 5);
  CHECK(bytes({nullptr, kFloat, 2, {0, 3}}) == 0);
  CHECK(bytes({nullptr, -5, 1, {3}}) == 0);
  CHECK(bytes({nullptr, kFloat, -1}) == 0);
  CHECK(bytes({nullptr, kFloat, 2, {-1, 3}}) == 0);
  CHECK(bytes({nullptr, kFloat, 2, {int64_t{1} << 40, (int64_t{1} << 40) + 1}}) == 0);
  CHECK(autotune_array_bytes(nullptr) == 0);
}

TEST_CASE("a wrong array is refused by name, nothing is written, and the next call works") {
  const InstanceHandle instance = instance_of(shared_layer());
  Floats x = some_rows(3), y(x.size(), -1);
  const autotune_array in = rows_of(x), out = rows_of(y);
  const auto refuses = [&](autotune_array input, autotune_array output, autotune_status status,
                           const char* words) {
    check_failure(autotune_instance_run(instance.get(), &input, &output), status, words);
  };
  const auto bad = AUTOTUNE_BAD_ARGUMENT;
  refuses({x.data(), kInt64, 2, {3, 128}}, out, bad, "input 'x' is int64, and must be float32");
  refuses({x.data(), 999, 2, {3, 128}}, out, bad, "and must be float32");
  refuses({nullptr, kFloat, 2, {3, 128}}, out, bad, "input 'x' has no data");
  refuses({reinterpret_cast<char*>(x.data()) + 1, kFloat, 2, {3, 128}}, out, bad, "input 'x' is not aligned");
  refuses({x.data(), kFloat, 17}, out, bad, "input 'x' has the rank 17");
  refuses({x.data(), kFloat, -1}, out, bad, "input 'x' has the rank -1");
  refuses({x.data(), kFloat, 1, {384}}, out, AUTOTUNE_BAD_SIZE, "input 'x' has the shape [384]");
  refuses({x.data(), kFloat, 2, {3, 64}}, out, AUTOTUNE_BAD_SIZE, "must have [rows, 128]");
  for (const int64_t rows : {int64_t{-1}, int64_t{0}, int64_t{97}, int64_t{1} << 62})
    refuses({x.data(), kFloat, 2, {rows, 128}}, out, AUTOTUNE_BAD_SIZE, "96");
  refuses(in, {y.data(), kBool, 2, {3, 128}}, bad, "output 'y' is bool");
  refuses(in, {nullptr, kFloat, 2, {3, 128}}, bad, "output 'y' has no data");
  refuses(in, {y.data(), kFloat, 2, {2, 128}}, bad,
          "output 'y' has the shape [2, 128], and must have [3, 128]");
  CHECK(y == Floats(x.size(), -1));
  CHECK(is_right(instance, 3));
}

TEST_CASE("a null pointer is a status") {
  const autotune_model* layer = shared_layer().get();
  const InstanceHandle instance = instance_of(shared_layer());
  Floats x = some_rows(1);
  autotune_array array = rows_of(x);
  autotune_model* model = shared_layer().get();
  autotune_instance* made = instance.get();
  const auto is_refused = [](autotune_status status) {
    check_failure(status, AUTOTUNE_BAD_ARGUMENT, "null");
  };
  is_refused(autotune_model_open(nullptr, nullptr, &model));
  is_refused(autotune_model_open("model.onnx", nullptr, nullptr));
  is_refused(autotune_model_describe_outputs(nullptr, &array, &array));
  is_refused(autotune_model_describe_outputs(layer, nullptr, &array));
  is_refused(autotune_model_describe_outputs(layer, &array, nullptr));
  is_refused(autotune_instance_create(nullptr, nullptr, &made));
  is_refused(autotune_instance_create(layer, nullptr, nullptr));
  is_refused(autotune_instance_run(nullptr, &array, &array));
  is_refused(autotune_instance_run(instance.get(), nullptr, &array));
  is_refused(autotune_instance_run(instance.get(), &array, nullptr));
  CHECK((model == nullptr && made == nullptr));
  size_t count = 1;
  CHECK((autotune_model_inputs(nullptr, &count) == nullptr && count == 0));
  CHECK(autotune_model_outputs(layer, nullptr) != nullptr);
  CHECK(autotune_model_report(nullptr) == nullptr);
  autotune_model_close(nullptr);
  autotune_instance_destroy(nullptr);
}

TEST_CASE("a model or an option that cannot be used is named") {
  const TempDir folder;
  const std::string path = folder.file("model.onnx"), log = folder.file("absent.log");
  const auto refuses = [&](autotune_model_options options, const std::string& words) {
    options.cache = "off";
    autotune_model* model = nullptr;
    check_failure(autotune_model_open(path.c_str(), &options, &model), AUTOTUNE_BAD_MODEL, words);
    CHECK(model == nullptr);
  };
  refuses({}, path);
  save(path, Layer().file("rows").substr(0, 100));
  refuses({}, path);
  save(path, model(input("x", {"2"}) + node("Frobnicate", {"x"}, {"y"}) + output("y")));
  refuses({}, "Frobnicate");
  save(path, Layer::file("2", external("absent.bin")));
  refuses({}, "absent.bin");
  save(path, Layer().file("rows"));
  const char* misspelt[] = {"rwos=2", nullptr};
  refuses({.dims = misspelt}, "rwos");
  const char* backwards[] = {"rows=9..1", nullptr};
  refuses({.dims = backwards}, "9..1 of 'rows'");
  const char* logs[] = {log.c_str(), nullptr};
  refuses({.logs = logs, .dims = kRows}, log);
  refuses({.dims = kRows, .target = "cdua"}, "cdua");
  refuses({.dims = kRows, .target = "cuda:0,1"}, "one device");
  refuses({.dims = kRows, .math = "bfloat"}, "bfloat16");
  refuses({.dims = kRows, .threads = -1}, "threads");
}

TEST_CASE("inputs that share a size must agree on it, and outputs may not overlap each other") {
  const ModelHandle model = uncached(
      onnx_builder::model(input("a", {"rows"}) + input("b", {"rows"}) + node("Add", {"a", "b"}, {"sum"}) +
                          node("Mul", {"a", "b"}, {"product"}) + output("sum") + output("product")),
      {.dims = kRows});
  const InstanceHandle instance = instance_of(model);
  Floats a = {1, 2, 3}, b = {4, 5, 6}, room(6);
  const auto run = [&](int64_t rows_of_b, float* sum, float* product) {
    const autotune_array inputs[] = {{a.data(), kFloat, 1, {3}}, {b.data(), kFloat, 1, {rows_of_b}}};
    const autotune_array outputs[] = {{sum, kFloat, 1, {3}}, {product, kFloat, 1, {3}}};
    return autotune_instance_run(instance.get(), inputs, outputs);
  };
  check_failure(run(2, room.data(), &room[3]), AUTOTUNE_BAD_SIZE,
                "input 'b' has the shape [2], and must have [rows = 3]");
  check_failure(run(3, room.data(), &room[2]), AUTOTUNE_BAD_ARGUMENT, "outputs 'sum' and 'product' overlap");
  REQUIRE(run(3, room.data(), &room[3]) == AUTOTUNE_OK);
  CHECK(room == Floats{5, 7, 9, 4, 10, 18});
  REQUIRE(run(3, b.data(), a.data()) == AUTOTUNE_OK);
  CHECK(std::pair(a, b) == std::pair(Floats{4, 10, 18}, Floats{5, 7, 9}));
}

TEST_CASE("an output may overlap an input") {
  const InstanceHandle instance = instance_of(shared_layer());
  const Floats x = some_rows(40);
  for (const int64_t shift : {0, 5}) {
    Floats room = x;
    room.resize(x.size() + shift);
    const autotune_array input{room.data(), kFloat, 2, {40, 128}}, output{&room[shift], kFloat, 2, {40, 128}};
    REQUIRE(autotune_instance_run(instance.get(), &input, &output) == AUTOTUNE_OK);
    CHECK(Floats(room.begin() + shift, room.end()) == Layer()(x));
  }
}

TEST_CASE("an index out of range names its node, and the next call works") {
  const ModelHandle model = uncached(
      onnx_builder::model(input("i", {"1"}, kInt64) + weight("table", {3}, block(9, raw({10, 20, 30}))) +
                          node("Gather", {"table", "i"}, {"y"}, block(3, "look-up")) + output("y")));
  const InstanceHandle instance = instance_of(model);
  int64_t index = 3;
  float found = 0;
  const autotune_array input{&index, kInt64, 1, {1}}, output{&found, kFloat, 1, {1}};
  check_failure(autotune_instance_run(instance.get(), &input, &output), AUTOTUNE_BAD_INPUT, "look-up");
  index = -1;
  CHECK(autotune_instance_run(instance.get(), &input, &output) == AUTOTUNE_OK);
  CHECK(found == 30);
}

TEST_CASE("instances run at once and outlive their model, and each thread has its own last error") {
  constexpr int kCallers = 8;
  ModelHandle model = new_layer();
  std::atomic<int> created = 0, wrong = 0;
  const auto call = [&, shared = model.get()](int caller) {
    autotune_instance* made = nullptr;
    autotune_instance_create(shared, nullptr, &made);
    const InstanceHandle instance(made, autotune_instance_destroy);
    ++created;
    answer(instance, some_rows(100 + caller));
    for (int turn = 0; turn < 4; ++turn) wrong += is_right(instance, 1 + caller + 9 * turn, caller) ? 0 : 1;
    wrong +=
        std::string(autotune_last_error()).find(std::to_string(100 + caller)) == std::string::npos ? 1 : 0;
  };
  std::vector<std::jthread> callers(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) callers[caller] = std::jthread(call, caller);
  while (created < kCallers) std::this_thread::yield();
  model.reset();
  callers.clear();
  CHECK(wrong == 0);
}

TEST_CASE("a caller's pool may run its bodies at once, in turn or in reverse") {
  using Body = void (*)(void*, int);
  using Run = void (*)(void*, int, Body, void*);
  const Run at_once = [](void* calls, int count, Body body, void* job) {
    ++*static_cast<int*>(calls);
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) threads[i] = std::jthread(body, job, i);
  };
  const Run in_turn = [](void* calls, int count, Body body, void* job) {
    ++*static_cast<int*>(calls);
    for (int i = 0; i < count; ++i) body(job, i);
  };
  const Run in_reverse = [](void* calls, int count, Body body, void* job) {
    ++*static_cast<int*>(calls);
    for (int i = count - 1; i >= 0; --i) body(job, i);
  };
  const bool has_two_threads = report_of(shared_layer()).at("threads").as_int() == 2;
  for (const Run run : {at_once, in_turn, in_reverse}) {
    for (const int count : {1, 2, 5}) {
      CAPTURE(count);
      int calls = 0;
      auto pool = std::make_unique<autotune_threads>(autotune_threads{count, run, &calls});
      const InstanceHandle instance = instance_of(shared_layer(), pool.get());
      pool.reset();
      for (const int64_t rows : {96, 1, 33}) CHECK(is_right(instance, rows));
      if (has_two_threads) CHECK(calls == (count > 1 ? 3 : 0));
    }
  }
  for (const autotune_threads pool : {autotune_threads{0, in_turn}, {4097, in_turn}, {2, nullptr}}) {
    autotune_instance* instance = nullptr;
    check_failure(autotune_instance_create(shared_layer().get(), &pool, &instance), AUTOTUNE_BAD_ARGUMENT,
                  "pool");
  }
}

TEST_CASE("a forked child runs and destroys what it inherits, and makes its own") {
  InstanceHandle inherited = instance_of(shared_layer()), idle = instance_of(shared_layer());
  REQUIRE(is_right(inherited, 96));
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    const bool are_right = is_right(inherited, 50) && is_right(instance_of(shared_layer()), 50);
    inherited.reset();
    idle.reset();
    _exit(are_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(is_right(inherited, 96));
}

TEST_CASE("the host's signal handlers, mask, variables and affinity stay, and no process is started") {
  const auto host_state = [] {
    std::vector<void (*)(int)> handlers;
    std::vector<int> blocked;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    for (int signal = 1; signal <= SIGSYS; ++signal) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      handlers.push_back(action.sa_handler);
      blocked.push_back(sigismember(&mask, signal));
    }
    Names variables;
    for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    rusage children{};
    getrusage(RUSAGE_CHILDREN, &children);
    return std::tuple(handlers, blocked, variables, CPU_COUNT(&cpus), children.ru_minflt);
  };
  const auto before = host_state();
  const TempDir folder;
  save(folder.file("model.onnx"), Layer().file("4"));
  const ModelHandle model = opened(folder.file("model.onnx"), {.cache = folder.file("cache").c_str()});
  const InstanceHandle instance = instance_of(model);
  CHECK(is_right(instance, 4));
  CHECK(host_state() == before);
}

}  // namespace
}  // namespace autotune::client
