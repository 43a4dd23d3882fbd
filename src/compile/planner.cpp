#include "compile/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "codegen/cpu.h"
#include "codegen/gpu_source.h"
#include "ir/sizes.h"
#include "ir/test_data.h"
#include "plan/wire.h"
#include "support/hash.h"

namespace autotune {
namespace {

constexpr size_t kCachedCodeBytes = 4 << 20;

// They are in the order of their names, as sizes_of has them.
void give_sizes(Buffer& buffer, const SizeValues& sizes) {
  buffer.contents = Contents::kInline;
  for (const auto& [name, value] : sizes) wire::put(buffer.value, value);
  buffer.key = hash_bytes(buffer.value);
}

// `compute` is at those sizes.
Buffer buffer_for(const Compute& compute, const Tensor& tensor, TensorId id, const SizeValues& sizes) {
  // Scratch is part of each launch. Its empty buffer only keeps the ids in step.
  Buffer buffer{.name = tensor.name,
                .bytes = tensor.role == Role::kScratch ? 0 : tensor.bytes().at(sizes),
                .constant = tensor.is_constant(),
                .dtype = tensor.dtype};
  if (tensor.name == kSizesBuffer) {
    give_sizes(buffer, sizes);
  } else if (tensor.is_argument()) {
    seed(buffer, test_data(compute, id));
  } else if (tensor.role == Role::kDerived) {
    buffer.contents = Contents::kDerived;
    buffer.key = scramble(buffer.bytes);
  }
  return buffer;
}

// Without code yet. What it writes is keyed by the kernel and by the keys of what it reads.
Launch setup_launch(const Program& program, const Kernel& kernel, std::vector<Buffer>& buffers) {
  const BufferUse use = buffers_used(kernel);
  Launch launch{.name = kernel.name};
  uint64_t recipe = hash_combine(fingerprint(program, kernel), kernel.work_items.hash());
  for (const TensorId id : use.read) {
    if (program.buffers[id].role == Role::kScratch) continue;
    recipe = hash_combine(recipe, buffers[id].key);
    launch.arguments.push_back(id);
  }
  for (const TensorId id : use.written) {
    if (program.buffers[id].role == Role::kScratch) continue;
    buffers[id].key = hash_combine(hash_combine(recipe, launch.written.size()), buffers[id].key);
    launch.written.push_back(id);
  }
  return launch;
}

Binary::Sized sized_part(const Compute& compute, const Program& program, const SizeValues& sizes) {
  Binary::Sized sized{outline_plan(compute, program, sizes).buffers};
  for (const Kernel& kernel : program.kernels)
    (kernel.setup ? sized.setup_items : sized.call_items).push_back(kernel.work_items.at(sizes));
  return sized;
}

// What a kernel with no items would have written is empty, and so needs no making.
void set_items(std::vector<Launch>& launches, const std::vector<int64_t>& items,
               std::vector<Buffer>& buffers) {
  for (size_t i = launches.size(); i-- > 0;) {
    Launch& launch = launches[i];
    (launch.entry.empty() ? launch.items : launch.grid.x) = items[i];
    if (items[i] > 0) continue;
    for (const int32_t written : launch.written) buffers[written].contents = Contents::kComputed;
    launches.erase(launches.begin() + static_cast<ptrdiff_t>(i));
  }
}

// A constant that the call reads as it is counts too, since a library would have to keep it.
std::string constants_read_by(const Plan& plan) {
  std::set<BufferKey> keys;
  for (const Launch& launch : plan.call) {
    for (const int32_t argument : launch.arguments) {
      if (plan.buffers[argument].constant) keys.insert(plan.buffers[argument].key);
    }
  }
  return to_hex(hash_bytes(wire::encode(keys)));
}

}  // namespace

Plan Binary::plan_at(size_t sizes) const {
  const Sized& part = sized.at(sizes);
  Plan made{part.buffers, plan.setup, plan.call};
  set_items(made.setup, part.setup_items, made.buffers);
  set_items(made.call, part.call_items, made.buffers);
  return made;
}

CudaOptions cuda_options_for(const Target& target) {
  return {.architecture = target.gpu.architecture, .driver_release = target.gpu.driver_release};
}

Planner::Planner(Target target) : target_(std::move(target)), code_by_fingerprint_(kCachedCodeBytes) {}

void seed(Buffer& buffer, const SeededData& data) {
  const uint64_t range =
      uint64_t{std::bit_cast<uint32_t>(data.low)} << 32 | std::bit_cast<uint32_t>(data.high);
  buffer.contents = Contents::kSeeded;
  buffer.data = data;
  buffer.key = hash_combine(hash_combine(hash_combine(data.seed, range), buffer.bytes),
                            static_cast<uint64_t>(buffer.dtype));
}

Plan outline_plan(const Compute& compute, const Program& program, const SizeValues& sizes) {
  const Compute at_these = sizes.empty() ? compute : at_sizes(compute, sizes);
  Plan plan;
  for (TensorId id = 0; id < std::ssize(program.buffers); ++id)
    plan.buffers.push_back(buffer_for(at_these, program.buffers[id], id, sizes));
  for (const Kernel& kernel : program.kernels) {
    if (kernel.setup) plan.setup.push_back(setup_launch(program, kernel, plan.buffers));
  }
  return plan;
}

void add_code(Launch& setup, Launch compiled) {
  compiled.name = std::move(setup.name);
  compiled.written = std::move(setup.written);
  setup = std::move(compiled);
}

Binary Planner::plan(const Compute& compute, const Program& program, const BufferKeys& held,
                     const std::vector<SizeValues>& sizes) {
  const OpenSizes open = sizes_of(compute);
  if (open.empty()) {
    Binary binary = compile_call(program, outline_plan(compute, program));
    compile_setup(program, preparation_for(binary.plan, held), binary.plan);
    return binary;
  }
  const Program bound = bind_sizes(program, open);
  Binary binary = compile_call(bound, outline_plan(compute, bound, sizes_along(open, 1)));
  binary.packing = constants_read_by(binary.plan);
  for (const SizeValues& values : sizes) {
    const Binary::Sized& part = binary.sized.emplace_back(sized_part(compute, bound, values));
    compile_setup(bound, preparation_for({part.buffers, binary.plan.setup, binary.plan.call}, held),
                  binary.plan);
  }
  return binary;
}

Binary Planner::compile_call(const Program& program, Plan outline) {
  Plan plan = std::move(outline);
  uint64_t hash = 0;
  std::string warning;
  for (const Kernel& kernel : program.kernels) {
    if (kernel.setup) {
      hash = hash_combine(hash, fingerprint(program, kernel));
    } else {
      const auto& [launch, spill_bytes, ptx] = compiled(program, kernel);
      plan.call.emplace_back(launch).name = kernel.name;
      hash = hash_combine(hash_combine(hash, hash_bytes(launch.image)), kernel.work_items.hash());
      if (spill_bytes > 0) warning = spill_warning(kernel.name, spill_bytes);
    }
  }
  return {std::move(plan), to_hex(hash), std::move(warning)};
}

void Planner::compile_setup(const Program& program, const Preparation& todo, Plan& plan) {
  size_t i = 0;
  for (const Kernel& kernel : program.kernels) {
    if (!kernel.setup) continue;
    if (todo.runs_setup[i] && plan.setup[i].image.empty())
      add_code(plan.setup[i], compiled(program, kernel).launch);
    ++i;
  }
}

const CompiledKernel& Planner::compiled(const Program& program, const Kernel& kernel) {
  // Equal code may still take its buffers under other ids.
  uint64_t key = fingerprint(program, kernel);
  const BufferUse use = buffers_used(kernel);
  for (const TensorId id : use.read) key = hash_combine(key, id);
  for (const TensorId id : use.written) key = hash_combine(key, ~id);

  if (const CompiledKernel* known = code_by_fingerprint_.find(key)) return *known;
  CompiledKernel made = compile_kernel(program, kernel, target_);
  const size_t bytes = made.launch.image.size();
  return code_by_fingerprint_.insert(key, std::move(made), bytes);
}

std::string spill_warning(const std::string& kernel, int64_t spill_bytes) {
  return fmt::format("{} spills {} bytes of registers a thread", kernel, spill_bytes);
}

CompiledKernel compile_kernel(const Program& program, const Kernel& kernel, const Target& target,
                              bool keep_ptx) {
  if (target.kind == TargetKind::kCpu) {
    CpuCode code = compile_for_cpu(program, kernel, target);
    return {{.image = std::move(code.image),
             .entry_offset = code.entry_offset,
             .items = kernel.work_items.most(),
             .scratch_bytes = code.scratch_bytes,
             .features = std::move(code.features),
             .arguments = std::move(code.arguments)}};
  }
  GpuSource source = emit_gpu_source(program, kernel, target.kind);
  Launch launch{.image = std::move(source.text),
                .entry = std::move(source.entry),
                .grid = {kernel.work_items.most()},
                .block = {kernel.threads},
                .shared_bytes = source.dynamic_shared_bytes,
                .arguments = std::move(source.arguments)};
  if (target.kind == TargetKind::kOpenCl) return {std::move(launch)};
  CudaOptions options = cuda_options_for(target);
  options.keep_ptx = keep_ptx;
  CudaCode code = compile_cuda(launch.image, options);
  launch.image = std::move(code.cubin);
  return {std::move(launch), code.spill_bytes, std::move(code.ptx)};
}

}  // namespace autotune
