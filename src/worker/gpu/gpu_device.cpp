#include "worker/gpu/gpu_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "worker/compare.h"

namespace autotune {
namespace {

constexpr int64_t kStoreBytes = 512 << 20;
constexpr int64_t kLeastStoredBytes = kStoreBytes / 1024;  // what a buffer counts as, lest tiny ones pile up
constexpr size_t kCachedKernels = 256;
// A cache does not always evict its oldest line, so filling it once would leave some behind.
constexpr int64_t kCacheFillings = 2;

size_t store_capacity_for(const Target& gpu) { return std::min(kStoreBytes, gpu.memory_bytes / 4); }

using Canary = std::array<std::byte, 256>;

Canary fresh_canary() {
  Canary canary;
  canary.fill(std::byte{0xfe});
  return canary;
}

void require_fit(const Launch& launch, std::string_view what, int64_t wanted, int64_t most) {
  if (wanted <= most) return;
  throw DeviceFailed({FaultKind::kUnlaunchable, fmt::format("{} needs {} {}, and can have {} on this device",
                                                            launch.name, wanted, what, most)});
}

void require_fit(const Launch& launch, std::string_view what, const Extents& wanted, const Extents& most) {
  require_fit(launch, fmt::format("{} along x", what), wanted.x, most.x);
  require_fit(launch, fmt::format("{} along y", what), wanted.y, most.y);
  require_fit(launch, fmt::format("{} along z", what), wanted.z, most.z);
}

}  // namespace

GpuDevice::GpuDevice(std::unique_ptr<GpuDriver> driver, PhaseClock* clock)
    : driver_(std::move(driver)),
      clock_(clock),
      store_(store_capacity_for(target())),
      modules_(kCachedKernels) {}

BufferKeys GpuDevice::held_keys() const {
  BufferKeys keys = store_.keys();
  for (const auto& [key, storage] : uploads_) keys.insert(key);
  return keys;
}

void GpuDevice::upload(BufferKey key, int64_t total_bytes, int64_t offset, std::string_view piece) {
  if (offset == 0) uploading_.clear();
  if (offset != std::ssize(uploading_) || total_bytes > target().memory_bytes ||
      offset + std::ssize(piece) > total_bytes) {
    throw InputError(fmt::format("cannot place byte {} of an upload of {} bytes", offset, total_bytes));
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(piece));
  uploading_.reserve(total_bytes);
  uploading_.insert(uploading_.end(), bytes.begin(), bytes.end());
  if (std::ssize(uploading_) < total_bytes) return;
  uploads_[key] =
      std::make_shared<Storage>(Storage{.bytes = total_bytes, .uploaded = std::exchange(uploading_, {})});
}

std::string_view GpuDevice::uploaded(BufferKey key) {
  const auto upload = uploads_.find(key);
  if (upload == uploads_.end()) return {};
  return {reinterpret_cast<const char*>(upload->second->uploaded.data()), upload->second->uploaded.size()};
}

void GpuDevice::unload() {
  setup_ = {};
  call_ = {};
  buffers_.clear();
  has_been_called_ = false;
}

void GpuDevice::drop_buffers() {
  unload();
  plan_ = {};
  uploads_.clear();
  store_ = LruCache<BufferKey, Shared>(store_capacity_for(target()));
}

void GpuDevice::drop_kernels() {
  unload();
  modules_ = LruCache<uint64_t, std::shared_ptr<Module>>(kCachedKernels);
}

void GpuDevice::allocate(const Plan& plan) {
  validate(plan);
  unload();
  plan_ = plan;

  const Preparation todo = preparation_for(plan_, held_keys());
  bind_buffers(todo);
  for (size_t i = 0; i < plan_.setup.size(); ++i) {
    if (todo.runs_setup[i]) bind_launch(plan_.setup[i], setup_);
  }
  for (const Launch& launch : plan_.call) bind_launch(launch, call_);
}

void GpuDevice::bind_buffers(const Preparation& todo) {
  buffers_.resize(plan_.buffers.size());
  to_derive_.clear();
  // What is held is claimed first, or keeping the rest could evict it.
  double needed = 0;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (!todo.uses_buffer[i]) continue;
    needed += static_cast<double>(plan_.buffers[i].bytes);
    if (!todo.makes_buffer[i]) buffers_[i] = find_held(plan_.buffers[i]);
  }
  for (const auto& [key, storage] : std::exchange(uploads_, {})) keep(key, storage);
  require_memory(needed, target());

  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    const Buffer& buffer = plan_.buffers[i];
    if (!todo.uses_buffer[i] || buffers_[i] != nullptr || buffer.bytes == 0 || !buffer.is_in_memory())
      continue;
    require_makeable(buffer, todo.makes_buffer[i]);
    buffers_[i] = buffer.contents == Contents::kSeeded ? make_seeded(buffer) : make_writable(buffer);
    if (buffer.contents == Contents::kInline)
      buffers_[i]->memory->write(0, std::as_bytes(std::span(buffer.value)));
    if (!todo.makes_buffer[i]) continue;
    buffers_[i]->memory->fill(buffer.bytes, kPoisonByte);
    to_derive_.push_back(i);
  }
}

GpuDevice::Shared GpuDevice::find_held(const Buffer& buffer) {
  // An empty upload has nothing that a driver could allocate.
  if (!buffer.has_key() || buffer.bytes == 0) return nullptr;
  const auto upload = uploads_.find(buffer.key);
  const Shared* held = upload != uploads_.end() ? &upload->second : store_.find(buffer.key);
  return held != nullptr && (*held)->bytes == buffer.bytes ? *held : nullptr;
}

// It has no canary, so that a tool that checks bounds sees even the nearest stray read.
GpuDevice::Shared GpuDevice::make_seeded(const Buffer& buffer) {
  std::vector<std::byte> values(buffer.bytes);
  encode_seeded(buffer.dtype, buffer.data, 0, values);
  auto storage =
      std::make_shared<Storage>(Storage{buffer.bytes, std::make_unique<GpuMemory>(*driver_, buffer.bytes)});
  storage->memory->write(0, values);
  keep(buffer.key, storage);
  return storage;
}

GpuDevice::Shared GpuDevice::make_writable(const Buffer& buffer) {
  auto storage = std::make_shared<Storage>(
      Storage{.bytes = buffer.bytes, .has_canary = buffer.bytes == 0 || !driver_->facts().checks_bounds});
  storage->memory =
      std::make_unique<GpuMemory>(*driver_, buffer.bytes + (storage->has_canary ? sizeof(Canary) : 0));
  if (storage->has_canary) storage->memory->write(buffer.bytes, fresh_canary());
  return storage;
}

void GpuDevice::keep(BufferKey key, const Shared& storage) {
  store_.insert(key, storage, std::max(storage->bytes, kLeastStoredBytes));
}

void GpuDevice::bind_launch(const Launch& launch, BoundLaunches& bound) {
  const GpuFacts& facts = driver_->facts();
  require_fit(launch, "blocks", launch.grid, facts.max_grid);
  require_fit(launch, "threads", launch.block, facts.max_block);
  BoundLaunches::Parts parts{launch.name, kernel_of(launch)};
  const GpuKernel& kernel = *parts.kernel;
  const auto split = static_cast<int64_t>(kernel.get()->threads);
  require_fit(launch, "threads a block",
              split != 0 ? split : launch.block.x * launch.block.y * launch.block.z,
              kernel.limits().max_threads);
  if (kernel.signature()) require_suitable_arguments(launch, *kernel.signature());
  int64_t shared_bytes = kernel.limits().shared_bytes;
  for (const int32_t argument : launch.arguments) {
    Buffer& buffer = plan_.buffers[argument];
    if (buffer.contents == Contents::kLocal) shared_bytes += buffer.bytes;
    void* value = buffer.contents == Contents::kScalar ? buffer.value.data() : nullptr;
    parts.values.push_back(buffer.is_in_memory() ? memory_of(argument).as_argument() : value);
    parts.sizes.push_back(buffer.is_in_memory() ? sizeof(at_memory) : buffer.bytes);
  }
  require_fit(launch, "bytes of shared memory", shared_bytes, facts.max_shared_bytes);
  driver_->allow_shared_bytes(kernel, launch.shared_bytes);
  for (const int32_t symbol : launch.symbols)
    driver_->write_symbol(kernel.owner(), plan_.buffers[symbol].name, contents_of(symbol, read_back_));

  const auto size = [](int64_t count) { return static_cast<size_t>(count); };
  bound.table.push_back({.kernel = kernel.get(),
                         .grid = {size(launch.grid.x), size(launch.grid.y), size(launch.grid.z)},
                         .block = {size(launch.block.x), size(launch.block.y), size(launch.block.z)},
                         .shared_bytes = size(launch.shared_bytes),
                         .argument_count = parts.values.size(),
                         .values = parts.values.data(),
                         .sizes = parts.sizes.data()});
  bound.parts.push_back(std::move(parts));
}

std::shared_ptr<GpuKernel> GpuDevice::kernel_of(const Launch& launch) {
  if (launch.image.empty()) throw InputError(fmt::format("the plan has no code for {}", launch.name));
  const uint64_t key = program_key(launch);
  const auto* known = modules_.find(key);
  Module& module = known != nullptr ? **known : *modules_.insert(key, std::make_shared<Module>(), 1);
  std::shared_ptr<GpuKernel>& kernel = module.kernels[launch.entry];
  if (kernel != nullptr) return kernel;
  const CompilingSpell spell(clock_);
  kernel = std::make_shared<GpuKernel>(*driver_, launch, module.first);
  if (module.first == nullptr) module.first = kernel;
  return kernel;
}

void GpuDevice::require_suitable_arguments(const Launch& launch, const Signature& signature) const {
  if (const auto mistake = argument_mistake(plan_, launch, signature, Scalars::kCopied))
    throw DeviceFailed({FaultKind::kUnlaunchable, *mistake});
}

GpuMemory& GpuDevice::memory_of(int32_t buffer) {
  // No driver allocates nothing, so an empty buffer is only a canary.
  if (buffers_[buffer] == nullptr) buffers_[buffer] = make_writable(plan_.buffers[buffer]);
  Storage* storage = buffers_[buffer].get();
  if (storage->memory == nullptr) {
    storage->memory = std::make_unique<GpuMemory>(*driver_, storage->bytes);
    storage->memory->write(0, std::exchange(storage->uploaded, {}));
  }
  return *storage->memory;
}

// So a fault names its kernel, and a driver that compiles at the first launch does so outside the time.
Seconds GpuDevice::run_one_by_one(const BoundLaunches& launches) {
  Seconds total = 0;
  for (size_t i = 0; i < launches.table.size(); ++i) {
    try {
      total += driver_->time({&launches.table[i], 1}, 1);
    } catch (DeviceFailed& failed) {
      failed.fault.message = launches.parts[i].name + ": " + failed.fault.message;
      throw;
    }
  }
  return total;
}

void GpuDevice::run_setup() {
  run_one_by_one(std::exchange(setup_, {}));
  for (const int32_t derived : std::exchange(to_derive_, {}))
    keep(plan_.buffers[derived].key, buffers_[derived]);
}

void GpuDevice::poison() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (plan_.buffers[i].contents != Contents::kComputed || plan_.buffers[i].bytes == 0) continue;
    buffers_[i]->memory->fill(buffers_[i]->bytes, plan_.buffers[i].poison);
  }
}

void GpuDevice::restore() {
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (const std::optional<int32_t> initial = plan_.buffers[i].initial)
      memory_of(i).write(0, contents_of(*initial, read_back_));
  }
}

Seconds GpuDevice::time_calls(int64_t calls) {
  if (calls == 0 || call_.table.empty() || std::exchange(has_been_called_, true))
    return driver_->time(call_.table, calls);
  const Seconds first = run_one_by_one(call_);
  return calls > 1 ? first + driver_->time(call_.table, calls - 1) : first;
}

void GpuDevice::make_constants_cold() {
  const int64_t bytes = kCacheFillings * target().last_level_bytes;
  if (cache_filler_ == nullptr) cache_filler_ = std::make_unique<GpuMemory>(*driver_, bytes);
  cache_filler_->fill(bytes, kPoisonByte);  // not zeros, which hardware may treat specially
}

std::optional<std::string> GpuDevice::find_mistake() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i] == nullptr || !buffers_[i]->has_canary) continue;
    Canary found;
    buffers_[i]->memory->read(buffers_[i]->bytes, found);
    if (found != fresh_canary()) return fmt::format("it wrote just outside {}", plan_.buffers[i].name);
  }
  for (const Check& check : plan_.checks) {
    const Buffer& output = plan_.buffers[check.found];
    std::vector<std::byte> copy;
    const std::span<const std::byte> expected = contents_of(check.expected, copy);
    const std::span<const std::byte> found = contents_of(check.found, read_back_);
    const DType expected_dtype = plan_.buffers[check.expected].dtype;
    std::optional<WrongElement> wrong =
        first_wrong_in_boxes(output, found.data(), expected_dtype, expected.data(), check);
    if (!wrong) {
      wrong = check.boxes.empty() ? first_wrong_element(output, found, expected_dtype, expected.data(), check)
                                  : first_unwritten(output, found);
    }
    if (wrong) return describe(*wrong, output.name, check);
  }
  return std::nullopt;
}

std::vector<float> GpuDevice::decoded(int32_t buffer) const {
  std::vector<std::byte> copy;
  const std::span<const std::byte> contents = contents_of(buffer, copy);
  const DType dtype = plan_.buffers[buffer].dtype;
  std::vector<float> values(contents.size() / size_of(dtype));
  decode(dtype, contents.data(), values);
  return values;
}

std::string GpuDevice::fetch(const FetchRequest& request) const {
  require_within(plan_, request);
  std::string piece(request.bytes, '\0');
  if (!piece.empty())
    buffers_[request.buffer]->memory->read(request.offset, std::as_writable_bytes(std::span(piece)));
  return piece;
}

// What is on the device is read into `copy`.
std::span<const std::byte> GpuDevice::contents_of(int32_t buffer, std::vector<std::byte>& copy) const {
  const Storage* storage = buffers_.at(buffer).get();
  if (storage == nullptr) throw InputError("the plan does not use " + plan_.buffers[buffer].name);
  if (storage->memory == nullptr) return storage->uploaded;
  copy.resize(storage->bytes);
  storage->memory->read(0, copy);
  return copy;
}

}  // namespace autotune
