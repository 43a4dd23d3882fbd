#include "host_kernel.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <vector>

namespace stand_in {
namespace {

constexpr size_t kGuardBytes = 1 << 20;
constexpr size_t kAlignment = 256;
constexpr size_t kStackBytes = 256 << 10;

size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

unsigned volume(Dim3 size) { return size.x * size.y * size.z; }

Dim3 position(unsigned number, Dim3 size) {
  return {number % size.x, number / size.x % size.y, number / size.x / size.y};
}

// Fibers are made once and switch by _longjmp, since swapcontext makes a system call each time.
struct Fiber {
  GuardedMemory stack{kStackBytes};
  jmp_buf place{};
  bool started = false;
  bool finished = false;
};

struct Launch {
  void (*entry)(void* const*) = nullptr;
  void* const* arguments = nullptr;
  Fiber* running = nullptr;
  jmp_buf scheduler{};
  sigjmp_buf on_fault{};
  volatile CUresult fault = CUDA_SUCCESS;
};

Launch launch;

void yield() {
  if (_setjmp(launch.running->place) == 0) _longjmp(launch.scheduler, 1);
}

[[noreturn]] void fiber_main() {
  for (;;) {
    launch.entry(launch.arguments);
    launch.running->finished = true;
    yield();
  }
}

[[noreturn]] void start(Fiber& fiber) {
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
  give_up("cannot start a fiber");
}

void resume(Fiber& fiber) {
  launch.running = &fiber;
  if (_setjmp(launch.scheduler) != 0) return;
  if (fiber.started) _longjmp(fiber.place, 1);
  start(fiber);
}

// Every other block runs its threads backwards, to show a dependence in either direction.
void run_block(ThreadState& state, bool backwards) {
  static std::deque<Fiber> fibers;
  const unsigned threads = volume(state.block_size);
  if (fibers.size() < threads) fibers.resize(threads);
  for (unsigned t = 0; t < threads; ++t) fibers[t].finished = false;
  for (unsigned left = threads; left > 0;) {
    for (unsigned turn = 0; turn < threads; ++turn) {
      const unsigned t = backwards ? threads - 1 - turn : turn;
      if (fibers[t].finished) continue;
      state.thread = position(t, state.block_size);
      resume(fibers[t]);
      if (fibers[t].finished) --left;
    }
  }
}

void run_grid(ThreadState& state) {
  for (unsigned b = 0; b < volume(state.grid_size); ++b) {
    state.block = position(b, state.grid_size);
    run_block(state, b % 2 == 1);
  }
}

[[noreturn]] void abandon(CUresult fault) {
  launch.fault = fault;
  siglongjmp(launch.on_fault, 1);
}

// While it lives, a kernel's signal abandons the launch.
class FaultCatcher {
 public:
  FaultCatcher() {
    struct sigaction action{};
    action.sa_handler = [](int signal) {
      abandon(signal == SIGSEGV || signal == SIGBUS ? CUDA_ERROR_ILLEGAL_ADDRESS
                                                    : CUDA_ERROR_MISALIGNED_ADDRESS);
    };
    for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &action, &before_[i]);
  }
  FaultCatcher(const FaultCatcher&) = delete;
  FaultCatcher& operator=(const FaultCatcher&) = delete;
  ~FaultCatcher() {
    for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &before_[i], nullptr);
  }

 private:
  // The last two are the compiler's alignment check, on x86 and on Arm.
  static constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  struct sigaction before_[std::size(kSignals)]{};
};

// "_Z5scaleILi2EEvPf" is "scale<2>".
std::string unmangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> whole(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string_view text = whole.get();
  if (text.starts_with("void ")) text.remove_prefix(std::size("void"));
  return std::string(text.substr(0, text.find('(')));
}

std::string with_dynamic_shared_memory(std::string source) {
  const std::string declaration = "extern __shared__";
  for (size_t at = 0; (at = source.find(declaration, at)) != std::string::npos;) {
    source.replace(source.find("[]", at), 2, "[1 << 16]");
    source.replace(at, declaration.size(), "static");
  }
  return source;
}

// Returns the library's path.
std::string compile(const std::string& text, const std::string& folder) {
  const std::string stem = folder + "/" + std::to_string(std::hash<std::string>()(text));
  if (access((stem + ".so").c_str(), F_OK) == 0) return stem + ".so";
  std::FILE* file = std::fopen((stem + ".cpp").c_str(), "w");
  if (file == nullptr) give_up("cannot write in " + folder);
  std::fputs(text.c_str(), file);
  std::fclose(file);
  // The library gets its name last, as this process may be killed at any moment.
  const std::string command = "stem='" + stem + "'; TMPDIR='" + folder +
                              "' '" HOST_COMPILER
                              "' -std=c++20 -O1 -w -pipe -shared -fPIC -fno-strict-aliasing -fno-gnu-unique "
                              "-fsanitize=alignment -fsanitize-undefined-trap-on-error -Wl,-Bsymbolic "
                              "-include '" PRELUDE R"(' "$stem.cpp" -o "$stem.new" </dev/null >&2 && )"
                              R"(mv "$stem.new" "$stem.so")";
  // NOLINTNEXTLINE(bugprone-command-processor): the paths are the build's and the test's own
  if (std::system(command.c_str()) != 0) give_up("the host's compiler refused " + stem + ".cpp");
  return stem + ".so";
}

}  // namespace

void give_up(const std::string& why) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", why.c_str());
  std::abort();
}

GuardedMemory::GuardedMemory(size_t bytes) : size_(bytes) {
  const size_t usable = round_up(bytes, getpagesize());
  mapped_bytes_ = usable + 2 * kGuardBytes;
  mapping_ = static_cast<char*>(mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping_ == MAP_FAILED || mprotect(mapping_ + kGuardBytes, usable, PROT_READ | PROT_WRITE) != 0)
    give_up("the host is out of memory");
  data_ = mapping_ + kGuardBytes + usable - round_up(bytes, kAlignment);
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, mapped_bytes_); }

HostKernel::HostKernel(const std::string& source, const std::string& entry, const std::string& folder) {
  const std::string text = with_dynamic_shared_memory(source) +
                           "\nextern \"C\" void stand_in_entry(void* const* arguments) { stand_in::call(" +
                           unmangled(entry) + ", arguments); }\n";
  void* library = dlopen(compile(text, folder).c_str(), RTLD_NOW);
  if (library == nullptr) give_up(dlerror());
  library_.reset(library, dlclose);
  state_ = static_cast<ThreadState*>(dlsym(library, "stand_in_state"));
  entry_ = reinterpret_cast<decltype(entry_)>(dlsym(library, "stand_in_entry"));
}

std::span<char> HostKernel::variable(const std::string& name) const {
  void* address = dlsym(library_.get(), name.c_str());
  Dl_info info{};
  void* symbol = nullptr;
  if (address == nullptr || dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) == 0) return {};
  return {static_cast<char*>(address), static_cast<const Elf64_Sym*>(symbol)->st_size};
}

CUresult HostKernel::run(Dim3 grid, Dim3 block, void* const* arguments) const {
  *state_ = {.grid_size = grid, .block_size = block, .barrier = yield, .trap = [] {
               abandon(CUDA_ERROR_LAUNCH_FAILED);
             }};
  launch.entry = entry_;
  launch.arguments = arguments;
  const FaultCatcher catcher;
  if (sigsetjmp(launch.on_fault, 1) == 0) run_grid(*state_);
  return launch.fault;
}

}  // namespace stand_in
