#include <doctest/doctest.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "common/drivers.h"
#include "common/temp_dir.h"
#include "plans.h"
#include "support/process.h"
#include "worker/protocol.h"
#include "worker/supervisor.h"

namespace autotune {
namespace {

using doctest::Contains;

constexpr int64_t kElements = 1000;  // 4,000 bytes, so 32 lie between the end and the guard page

void read_to_end(Process& process) {
  while (!process.hung_up()) process.exchange(1);
}

// A zombie has ended; whether it is reaped is up to the system's first process.
bool is_running(pid_t pid) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), status);
  return !status.empty() && status.find(") Z") == std::string::npos;
}

bool ends_soon(pid_t pid) {
  for (int look = 0; look < 10000 && is_running(pid); ++look) usleep(1000);
  return !is_running(pid);
}

void hang(void* const*, int64_t, int64_t, void*) {
  while (true) pause();
}

struct Served {
  Frame receive() {
    while (true) {
      const std::optional<Frame> frame = take_frame(supervisor.output());
      if (frame && frame->kind != FrameKind::kHeartbeat) return *frame;
      if (frame) continue;
      REQUIRE_FALSE(supervisor.hung_up());
      supervisor.exchange(1);
    }
  }

  void open() {
    supervisor.send(Frame::of(OpenRequest{}).bytes());
    REQUIRE(receive().kind == FrameKind::kOpened);
  }

  void start_trial(const Plan& plan, Seconds limit = 60) {
    supervisor.send(Frame::of(TrialRequest{.plan = plan, .call_limit = limit}).bytes());
  }

  // Also proves that the next worker starts with nothing, and works.
  void expect_fault(FaultKind kind, const char* words) {
    const auto fault = receive().as<Fault>();
    CHECK(fault.kind == kind);
    CHECK(doctest::String(fault.message.c_str()) == Contains(words));
    open();
    start_trial(copy_plan(copy_kernel, 5));
    const auto done = receive().as<Done>();
    CHECK_FALSE(done.samples.empty());
    CHECK(done.held.size() == 1);
  }

  void expect_fault(KernelEntry kernel, FaultKind kind, const char* words, Seconds limit = 60) {
    open();
    start_trial(copy_plan(kernel, kElements), limit);
    expect_fault(kind, words);
  }

  Process supervisor{[] {
    for (const int signal : {SIGSEGV, SIGILL, SIGABRT}) std::signal(signal, SIG_DFL);  // doctest's handlers
    serve();
    return 0;
  }};
};

pid_t child_of(pid_t parent) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string status;
    std::getline(std::ifstream(entry.path() / "stat"), status);
    const size_t name_end = status.rfind(") ");
    if (name_end != std::string::npos && std::stoi(status.substr(name_end + 4)) == parent)
      return std::stoi(status);
  }
  bug("the process has no child");
}

template <int kArgument, int64_t kPosition>
void copy_and_stray(void* const* arguments, int64_t first, int64_t end, void* scratch) {
  copy_kernel(arguments, first, end, scratch);
  floats(arguments[kArgument])[kPosition] = 1;
}

TEST_CASE_FIXTURE(Served, "a crash is reported with its signal and the worker's last words") {
  const KernelEntry crash = [](void* const*, int64_t, int64_t, void*) {
    write_all(STDOUT_FILENO, "last words");
    std::abort();
  };
  expect_fault(crash, FaultKind::kCrashed, "SIGABRT (Aborted) while running the kernel: last words");
}

TEST_CASE_FIXTURE(Served, "a hang is stopped at the limit") {
  expect_fault(hang, FaultKind::kTimedOut, "of running the kernel", 0.05);
}

TEST_CASE_FIXTURE(Served, "a stray write is caught, however near, and its buffer named") {
  expect_fault(copy_and_stray<kOutput, kElements>, FaultKind::kWrongAnswer, "just outside y");
  expect_fault(copy_and_stray<kOutput, -1>, FaultKind::kWrongAnswer, "just outside y");
  expect_fault(copy_and_stray<kOutput, kElements + 8>, FaultKind::kStrayed, "byte 4032 of y, which has 4000");
  expect_fault(copy_and_stray<kInput, 3>, FaultKind::kStrayed, "wrote byte 12 of x");
  const KernelEntry overrun = [](void* const*, int64_t, int64_t, void* scratch) { floats(scratch)[16] = 1; };
  expect_fault(overrun, FaultKind::kStrayed, "byte 64 of its scratch");
}

TEST_CASE_FIXTURE(Served, "a kernel that writes nothing cannot pass on the output of the one before") {
  open();
  start_trial(copy_plan(copy_kernel, kElements));
  CHECK(receive().kind == FrameKind::kDone);
  start_trial(copy_plan([](void* const*, int64_t, int64_t, void*) {}, kElements));
  expect_fault(FaultKind::kWrongAnswer, "y[0] is unwritten");
}

TEST_CASE_FIXTURE(Served, "a worker that is killed from outside has not crashed") {
  open();
  start_trial(copy_plan(hang, kElements));
  kill(child_of(supervisor.pid()), SIGKILL);
  expect_fault(FaultKind::kLost, "SIGKILL");
}

TEST_CASE_FIXTURE(Served, "a plan that is malformed, or too large for the device, is refused") {
  Plan plan = copy_plan(copy_kernel, kElements);
  plan.call[0].arguments[0] = 9;
  open();
  start_trial(plan);
  expect_fault(FaultKind::kBadRequest, "no such buffer");
  start_trial(copy_plan(copy_kernel, int64_t{1} << 43));
  expect_fault(FaultKind::kRefused, "the buffers need");
}

TEST_CASE_FIXTURE(Served,
                  "a model is loaded from uploads, called, fetched and timed, and a trial may follow") {
  const std::string input(kElements * sizeof(float), 'x');
  LoadRequest load{copy_plan(copy_kernel, kElements), {.inputs = {kInput}, .outputs = {kOutput}}};
  Buffer& x = load.plan.buffers[kInput];
  x.contents = Contents::kUploaded;
  const auto ask = [&](const auto& request) {
    supervisor.send(Frame::of(request).bytes());
    return receive();
  };
  open();
  REQUIRE(ask(UploadRequest{x.key, x.bytes, 0, input}).kind == FrameKind::kDone);
  CHECK_FALSE(ask(load).as<Loaded>().failed_assertion);
  CHECK(ask(FetchRequest{kOutput, 0, x.bytes}).as<Fetched>().piece == input);
  const auto timed = ask(TimeRequest{.calls = 4, .by_launch = true}).as<Timed>();
  CHECK(timed.calls.size() == 4);
  CHECK(timed.launches.at(0) > 0);
  CHECK(ask(TrialRequest{copy_plan(copy_kernel, 5)}).as<Done>().held.size() == 1);
  supervisor.send(Frame::of(load).bytes());
  expect_fault(FaultKind::kBadRequest, "does not hold x");
}

TEST_CASE_FIXTURE(Served, "a hung worker does not outlive its supervisor or its host") {
  open();
  const pid_t worker = child_of(supervisor.pid());
  start_trial(copy_plan(hang, kElements));
  SUBCASE("the supervisor is killed") { kill(supervisor.pid(), SIGKILL); }
  SUBCASE("the host hangs up") { CHECK(supervisor.stop(60).describe() == "exited with status 0"); }
  CHECK(ends_soon(worker));
}

TEST_CASE_FIXTURE(Served, "input that is not the protocol is named for what it is") {
  std::string bytes = Frame::of(OpenRequest{}).bytes();
  const char* words = nullptr;
  SUBCASE("garbage") {
    bytes = "Welcome to the board!\n";
    words = "Welcome";
  }
  SUBCASE("another version") {
    bytes[4] = 99;
    words = "version 99, and this one version";
  }
  SUBCASE("a huge frame") {
    bytes[11] = 99;
    words = "the limit is";
  }
  supervisor.send(bytes);
  CHECK(doctest::String(receive().as<Fault>().message.c_str()) == Contains(words));
}

// The kernel has a thread for each element, `i`, and must copy x to y.
Plan opencl_plan(const std::string& body) {
  Plan plan = copy_plan(copy_kernel, kElements);
  plan.call = {{.name = "copy",
                .image = "kernel void copy(global const float* x, global float* y) {"
                         "  int i = get_global_id(0) + 100 * get_global_id(1) + 200 * get_global_id(2);" +
                         body + "}",
                .entry = "copy",
                .grid = {2, 1, 5},
                .block = {50, 2, 1},
                .arguments = {kInput, kOutput}}};
  return plan;
}

// Sets a variable for the processes that are started while it lives.
struct Variable {
  Variable(const char* name, const std::string& value) : name(name) {
    if (const char* old = std::getenv(name)) before = old;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { before ? setenv(name, before->c_str(), 1) : unsetenv(name); }

  const char* name;
  std::optional<std::string> before;
};

struct ServedOpenCl {
  void open() {
    served.supervisor.send(Frame::of(OpenRequest{choice}).bytes());
    const Frame reply = served.receive();
    if (reply.kind == FrameKind::kFault) FAIL(reply.as<Fault>().message);
    device = target_from_json(Json::parse(reply.as<Opened>().target));
  }

  Frame run(const TrialRequest& request) {
    served.supervisor.send(Frame::of(request).bytes());
    return served.receive();
  }

  void expect_fault(const TrialRequest& request, FaultKind kind, const char* words) {
    const auto fault = run(request).as<Fault>();
    CHECK(fault.kind == kind);
    CHECK(doctest::String(fault.message.c_str()) == Contains(words));
    if (!fault.spares_worker()) open();
  }

  TempDir folder;
  Variable temporary{"TMPDIR", folder.file("")};
  Served served;
  TargetChoice choice{.kind = TargetKind::kOpenCl};
  Target device;
};

TEST_CASE_FIXTURE(ServedOpenCl,
                  "on Oclgrind, each kind of bad kernel is told apart, and findings come back") {
  if (!has_oclgrind()) return;
  choice.opencl_library = kOclgrindLibrary;
  open();
  const auto stray = run({opencl_plan("y[i] = x[i]; if (i == 0) y[1000] = 1;")}).as<Done>();
  CHECK(doctest::String(stray.printed.c_str()) == Contains("Invalid write"));

  Plan too_wide = opencl_plan("y[i] = x[i];");
  too_wide.call[0].block = {1024, 2, 1};
  expect_fault({too_wide}, FaultKind::kUnlaunchable, "copy needs 2048 threads a block");
  expect_fault(
      {opencl_plan("local float t[1 << 20]; t[i] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = t[i ^ 1];")},
      FaultKind::kUnlaunchable, "bytes of shared memory");
  const auto good =
      run({opencl_plan("y[i] = x[i];"), {.cache = CacheMode::kCold, .most_samples = 1}}).as<Done>();
  CHECK(good.printed.empty());
  CHECK(good.held.size() == 1);

  expect_fault({opencl_plan("if (i != 7) y[i] = x[i];")}, FaultKind::kWrongAnswer, "y[7] is unwritten");
  expect_fault({opencl_plan("y[i] = nonsense;")}, FaultKind::kCompilerRefused, "'nonsense'");
}

TEST_CASE_FIXTURE(ServedOpenCl, "on PoCL, compiling and running have their own limits, and no file is left") {
  if (!has_opencl()) return;
  open();
  if (!device.uses_host_cores()) {
    MESSAGE("skipped: the first OpenCL device is a GPU, which an endless kernel may freeze");
    return;
  }
  const Plan endless = opencl_plan("while (((volatile global const float*)x)[0] < 2) y[i] = 0;");
  expect_fault({.plan = endless, .compile_limit = 0.001}, FaultKind::kCompilerTimedOut, "of compiling");
  expect_fault({.plan = endless, .call_limit = 0.02}, FaultKind::kTimedOut, "of running");
  expect_fault({opencl_plan("y[i] = x[i]; y[1000] = 1;")}, FaultKind::kWrongAnswer, "just outside y");
  expect_fault({opencl_plan("y[(long)i << 34] = 1;")}, FaultKind::kCrashed, "while running");
  CHECK(served.supervisor.stop(60).status == 0);
  CHECK(std::filesystem::is_empty(folder.file("")));
}

TEST_CASE("the supervisor leaves when the host falls silent") {
  Served served;
  served.supervisor.send(Frame::of(OpenRequest{.longest_silence = 1}).bytes());
  REQUIRE(served.receive().kind == FrameKind::kOpened);
  while (!served.supervisor.hung_up()) served.supervisor.exchange(1);
  CHECK(served.supervisor.stop(60).describe() == "exited with status 0");
}

TEST_CASE("a message survives the wire, and is refused if cut anywhere") {
  const std::string bytes = wire::encode(TrialRequest{copy_plan(copy_kernel, 9), {.best = 2.5}});
  CHECK(wire::encode(wire::decode<TrialRequest>(bytes)) == bytes);
  for (size_t cut = 0; cut < bytes.size(); ++cut) {
    CHECK_THROWS_AS(wire::decode<TrialRequest>(bytes.substr(0, cut)), EnvironmentError);
  }
}

TEST_CASE("a child has its own process group and none of our descriptors") {
  const Descriptor inheritable(fcntl(STDERR_FILENO, F_DUPFD, 77));
  Process child({"sh", "-c", "read line; test -e /proc/self/fd/77 || echo \"$line\"; echo oops >&2; exit 4"});
  CHECK(getpgid(child.pid()) == child.pid());
  child.send("clean\n");
  read_to_end(child);
  CHECK(child.output() == "clean\n");
  CHECK(child.with_errors(child.stop(60).describe()) == "exited with status 4: oops");
}

TEST_CASE("a program that cannot be started is an error with its cause") {
  CHECK_THROWS_WITH_AS(Process(std::vector<std::string>{"/no/such"}),
                       "cannot start /no/such: No such file or directory", EnvironmentError);
}

}  // namespace
}  // namespace autotune
