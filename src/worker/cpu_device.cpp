#include "worker/cpu_device.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "support/arithmetic.h"
#include "support/error.h"
#include "support/files.h"
#include "worker/compare.h"
#include "worker/evict.h"

namespace autotune {
namespace {

// Holds a network's inputs, references and best packings, and keeps the process well under 1 GiB.
constexpr int64_t kStoreBytes = 384 << 20;
constexpr int64_t kPieceBytes = 64 << 10;
constexpr int64_t kScratchAlignment = 64;
constexpr int64_t kNearbyBytes = 1 << 20;

int64_t store_capacity(const Target& target) { return std::min(kStoreBytes, target.memory_bytes / 4); }

// Calls visit(offset, bytes) on the pool's threads, for pieces that together make up `total` bytes.
template <typename Visit>
void for_each_piece(ThreadPool& pool, int64_t total, const Visit& visit) {
  auto pieces = [&](int64_t first, int64_t end) {
    visit(first * kPieceBytes, std::min(end * kPieceBytes, total) - first * kPieceBytes);
  };
  const KernelEntry entry = [](void* const* arguments, int64_t first, int64_t end, void*) {
    (*static_cast<decltype(pieces)*>(arguments[0]))(first, end);
  };
  void* const arguments[] = {&pieces};
  pool.run(entry, arguments, ceil_div(total, kPieceBytes));
}

std::span<float> floats_in(const GuardedBuffer& buffer) {
  return {reinterpret_cast<float*>(buffer.data()), buffer.bytes() / sizeof(float)};
}

bool calls_library(const Plan& plan) { return plan.call.size() == 1 && plan.call.front().is_library; }

bool explain_if_near(const void* address, std::string_view name, const GuardedBuffer& buffer) {
  const int64_t offset = reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(buffer.data());
  if (buffer.bytes() == 0 || offset < -kNearbyBytes || offset >= buffer.bytes() + kNearbyBytes) return false;
  const bool inside = offset >= 0 && offset < buffer.bytes();
  // The heap may be in ruins, and Clang cannot link to the format_to_n of a libfmt that GCC built.
  char line[256] = {};
  std::snprintf(line, sizeof line, "it %s byte %" PRId64 " of %.*s, which has %" PRId64 " bytes%s\n",
                inside ? "wrote" : "touched", offset, static_cast<int>(name.size()), name.data(),
                buffer.bytes(), inside ? " and is read-only" : "");
  write_all(STDERR_FILENO, line);
  return true;
}

}  // namespace

CpuDevice::CpuDevice(const Host& host)
    : target_(host.target), pool_(host.cpus), store_(store_capacity(target_)) {}

void CpuDevice::upload(BufferKey key, int64_t total_bytes, int64_t offset, std::string_view piece) {
  const bool in_range = offset >= 0 && offset <= total_bytes && std::ssize(piece) <= total_bytes - offset;
  if (in_range && offset == 0 && total_bytes <= target_.memory_bytes) uploading_ = &store_.take(total_bytes);
  if (!in_range || uploading_ == nullptr || uploading_->bytes() != total_bytes) {
    throw InputError(fmt::format("cannot place byte {} of an upload of {} bytes", offset, total_bytes));
  }
  std::memcpy(uploading_->data() + offset, piece.data(), piece.size());
  if (offset + std::ssize(piece) == total_bytes) store_.keep(*std::exchange(uploading_, nullptr), key, true);
}

std::string_view CpuDevice::uploaded(BufferKey key) {
  const GuardedBuffer* buffer = store_.find(key);
  if (buffer == nullptr) return {};
  return {reinterpret_cast<const char*>(buffer->data()), static_cast<size_t>(buffer->bytes())};
}

void CpuDevice::unload() {
  library_.reset();
  buffers_.clear();
  scratch_.clear();
  setup_ = {};
  call_ = {};
  uploading_ = nullptr;
  store_.release_all();
}

void CpuDevice::drop_buffers() {
  unload();
  plan_ = {};
  store_.clear();
}

void CpuDevice::allocate(const Plan& plan) {
  validate(plan);
  unload();
  plan_ = plan;

  const Preparation todo = preparation_for(plan_, store_.keys());
  bind_buffers(todo);
  bind_scratch();
  for (size_t i = 0; i < plan_.setup.size(); ++i) {
    if (todo.runs_setup[i]) bind_launch(plan_.setup[i], setup_);
  }
  std::set<int32_t> constants;
  for (const Launch& launch : plan_.call) {
    if (!calls_library(plan_)) bind_launch(launch, call_);
    for (const int32_t argument : launch.arguments) {
      if (plan_.buffers[argument].constant) constants.insert(argument);
    }
  }
  call_constants_.assign(constants.begin(), constants.end());
}

void CpuDevice::bind_buffers(const Preparation& todo) {
  buffers_.resize(plan_.buffers.size());
  to_derive_.clear();
  // What is held is claimed first, or making room for the rest could evict it.
  double needed = 0;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    if (!todo.uses_buffer[i]) continue;
    needed += static_cast<double>(buffer.bytes);
    if (buffer.has_key() && !todo.makes_buffer[i]) buffers_[i] = store_.find(buffer.key);
    if (buffers_[i] != nullptr && buffers_[i]->bytes() != buffer.bytes) buffers_[i] = nullptr;
  }
  require_memory(needed, target_);
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (todo.uses_buffer[i] && buffers_[i] == nullptr) {
      buffers_[i] = &make_buffer(plan_.buffers[i], todo.makes_buffer[i]);
    }
    if (todo.makes_buffer[i]) to_derive_.push_back(i);
  }
}

GuardedBuffer& CpuDevice::make_buffer(const Buffer& buffer, bool made_by_setup) {
  require_makeable(buffer, made_by_setup);
  GuardedBuffer& memory = store_.take(buffer.bytes);
  if (buffer.contents == Contents::kSeeded) {
    const int element = size_of(buffer.dtype);
    for_each_piece(pool_, buffer.bytes, [&](int64_t offset, int64_t bytes) {
      encode_seeded(buffer.dtype, buffer.data, offset / element,
                    {memory.data() + offset, static_cast<size_t>(bytes)});
    });
    store_.keep(memory, buffer.key);
  }
  if (buffer.contents == Contents::kScalar || buffer.contents == Contents::kInline)
    std::memcpy(memory.data(), buffer.value.data(), buffer.bytes);
  if (made_by_setup) fill(memory, kPoisonByte);
  return memory;
}

void CpuDevice::bind_scratch() {
  int64_t bytes = 0;
  for (const Launch& launch : plan_.setup) bytes = std::max(bytes, launch.scratch_bytes);
  for (const Launch& launch : plan_.call) bytes = std::max(bytes, launch.scratch_bytes);
  for (int thread = 0; thread < pool_.threads(); ++thread) scratch_.push_back(&store_.take(bytes));
}

void CpuDevice::bind_launch(const Launch& launch, BoundLaunches& bound) const {
  if (launch.image.empty()) throw InputError(fmt::format("the plan has no code for {}", launch.name));
  std::byte* entry = bound.code.emplace_back(launch.image).start() + launch.entry_offset;
  std::vector<void*>& addresses = bound.addresses.emplace_back(addresses_for(launch));
  for (const GuardedBuffer* scratch : scratch_)
    addresses.push_back(scratch->guard() - round_up(launch.scratch_bytes, kScratchAlignment));
  bound.table.push_back({.kernel = reinterpret_cast<KernelEntry>(entry),
                         .arguments = addresses.data(),
                         .items = launch.items,
                         .scratch = addresses.data() + launch.arguments.size()});
}

std::vector<void*> CpuDevice::addresses_for(const Launch& launch) const {
  std::vector<void*> addresses;
  for (const int32_t argument : launch.arguments) addresses.push_back(buffers_[argument]->data());
  return addresses;
}

void CpuDevice::run_setup() {
  if (calls_library(plan_)) {
    pool_.sleep();  // OpenMP counts the caller's cores as it is loaded
    library_.emplace(plan_.call.front().image, target_.threads);
  }
  if (!setup_.table.empty()) pool_.launch(setup_.table);
  for (const int32_t derived : to_derive_) store_.keep(*buffers_[derived], plan_.buffers[derived].key);
  setup_ = {};
  to_derive_.clear();
}

void CpuDevice::poison() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (plan_.buffers[i].contents == Contents::kComputed) fill(*buffers_[i], plan_.buffers[i].poison);
  }
  for (const GuardedBuffer* scratch : scratch_) fill(*scratch, kPoisonByte);
}

void CpuDevice::restore() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    if (buffer.initial) std::memcpy(buffers_[i]->data(), buffers_[*buffer.initial]->data(), buffer.bytes);
  }
}

Seconds CpuDevice::time_library_calls(int64_t calls) {
  pool_.sleep();  // so the caller has all its cores
  const std::vector<void*> arguments = addresses_for(plan_.call.front());
  const Seconds start = monotonic_now();
  for (int64_t call = 0; call < calls; ++call) library_->call(arguments.data());
  return monotonic_now() - start;
}

Seconds CpuDevice::time_calls(int64_t calls) {
  if (library_) return time_library_calls(calls);
  pool_.wake();
  const Seconds start = monotonic_now();
  pool_.launch(call_.table, calls);
  return monotonic_now() - start;
}

void CpuDevice::make_constants_cold() {
  for (const int32_t constant : call_constants_) {
    const GuardedBuffer& buffer = *buffers_[constant];
    for_each_piece(pool_, buffer.bytes(), [&](int64_t offset, int64_t bytes) {
      evict_from_caches({buffer.data() + offset, static_cast<size_t>(bytes)});
    });
  }
}

std::optional<std::string> CpuDevice::find_mistake() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i] != nullptr && !buffers_[i]->canary_intact()) {
      return fmt::format("it wrote just outside {}", plan_.buffers[i].name);
    }
  }
  if (!std::ranges::all_of(scratch_, &GuardedBuffer::canary_intact))
    return "it wrote just outside its scratch";
  for (const Check& check : plan_.checks) {
    if (auto wrong = find_wrong_element(check)) return wrong;
  }
  return std::nullopt;
}

std::optional<std::string> CpuDevice::find_wrong_element(const Check& check) {
  const Buffer& output = plan_.buffers[check.found];
  const DType expected_dtype = plan_.buffers[check.expected].dtype;
  const int element = size_of(output.dtype);
  std::mutex mutex;
  const std::byte* found = buffers_[check.found]->data();
  const std::byte* expected = buffers_[check.expected]->data();
  std::optional<WrongElement> earliest = first_wrong_in_boxes(output, found, expected_dtype, expected, check);
  for_each_piece(pool_, output.bytes, [&](int64_t offset, int64_t bytes) {
    const std::span piece(found + offset, bytes);
    std::optional<WrongElement> wrong =
        check.boxes.empty()
            ? first_wrong_element(output, piece, expected_dtype,
                                  expected + offset / element * size_of(expected_dtype), check)
            : first_unwritten(output, piece);
    if (!wrong) return;
    wrong->position += offset / element;
    const std::lock_guard lock(mutex);
    if (!earliest || wrong->position < earliest->position) earliest = wrong;
  });
  return earliest ? std::optional(describe(*earliest, output.name, check)) : std::nullopt;
}

std::vector<float> CpuDevice::decoded(int32_t buffer) const {
  const DType dtype = plan_.buffers.at(buffer).dtype;
  std::vector<float> copy(plan_.buffers[buffer].bytes / size_of(dtype));
  decode(dtype, std::as_bytes(values(buffer)).data(), copy);
  return copy;
}

std::string CpuDevice::fetch(const FetchRequest& request) const {
  require_within(plan_, request);
  return {reinterpret_cast<const char*>(buffers_[request.buffer]->data()) + request.offset,
          static_cast<size_t>(request.bytes)};
}

std::span<const float> CpuDevice::values(int32_t buffer) const {
  if (buffers_.at(buffer) == nullptr) throw InputError("the plan does not use " + plan_.buffers[buffer].name);
  return floats_in(*buffers_[buffer]);
}

bool CpuDevice::explain_address(const void* address) const {
  bool is_near = false;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i] != nullptr) is_near |= explain_if_near(address, plan_.buffers[i].name, *buffers_[i]);
  }
  for (const GuardedBuffer* scratch : scratch_) is_near |= explain_if_near(address, "its scratch", *scratch);
  return is_near;
}

void CpuDevice::fill(const GuardedBuffer& buffer, uint8_t value) {
  for_each_piece(pool_, buffer.bytes(),
                 [&](int64_t offset, int64_t bytes) { std::memset(buffer.data() + offset, value, bytes); });
}

}  // namespace autotune
