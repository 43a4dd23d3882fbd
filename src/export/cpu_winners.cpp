// A CPU's winners as one library, with a function to pack each task's constants and one to run it.
#include <fmt/format.h>

#include <algorithm>

#include "export/c_text.h"
#include "export/library.h"
#include "export/named_winner.h"
#include "export/size_interface.h"
#include "ir/sizes.h"
#include "support/parallel.h"
#include "target/host.h"

namespace autotune::exported {
namespace {

constexpr const char* kCommonDeclarations = R"(/* Each task has:
     _pack   lays its constants out in _PACKED_BYTES of your memory. Call it once; then they may be freed.
             It returns AUTOTUNE_BAD_INPUT if one has an element outside the range that its task states.
     _run    one call. Its workspace is _workspace_bytes() of your memory, which holds nothing between calls.
             With null for `threads`, it runs on the calling thread alone.
   Arrays are dense and row-major, must not overlap, and are fastest when aligned to 64 bytes. Calls may run at
   once if each has its own workspace and threads. */

/* A ready-made pool, for one call at a time, of no more threads than the affinity mask allows.
   Null if the system refuses. */
autotune_threads* tuned_threads_create(int count);
void tuned_threads_destroy(autotune_threads* threads);

const char* tuned_status_text(autotune_status status);

#define TUNED_THREADS @THREADS@ /* that the kernels were tuned for */
)";

constexpr const char* kCommonFunctions = R"(
AT_EXPORT autotune_threads* tuned_threads_create(int count) { return at_threads_create(count, NULL); }
AT_EXPORT void tuned_threads_destroy(autotune_threads* threads) { at_threads_destroy(threads); }
AT_EXPORT const char* tuned_status_text(autotune_status status) { return at_status_text(status); }
)";

constexpr const char* kDeclarations = R"(
@COMMENT@@SIZES@#define @MACRO@_PACKED_BYTES @PACKED_BYTES@
size_t @PREFIX@_workspace_bytes(int threads);
autotune_status @PREFIX@_pack(@CONSTANTS@void* packed);
autotune_status @PREFIX@_run(@ARRAYS@const void* packed, void* workspace, const autotune_threads* threads);
)";

constexpr const char* kFunctions = R"(
AT_EXPORT size_t @PREFIX@_workspace_bytes(int threads) { return at_workspace_bytes(&at_@PREFIX@_call, threads); }

AT_EXPORT autotune_status @PREFIX@_pack(@CONSTANTS@void* packed) {
@CHECKS@  void* const pointers[] = {@CONSTANT_POINTERS@NULL};
  void* workspace = at_allocate(at_workspace_bytes(&at_@PREFIX@_setup, 1));
  if (workspace == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  const autotune_status status = at_run_on_cpu(&at_@PREFIX@_setup, &(at_call){NULL, pointers}, packed, workspace, NULL);
  free(workspace);
  if (status != AUTOTUNE_OK) return status;
@COPIES@  return AUTOTUNE_OK;
}

AT_EXPORT autotune_status @PREFIX@_run(@ARRAYS@const void* packed, void* workspace, const autotune_threads* threads) {
  void* const pointers[] = {@ARRAY_POINTERS@NULL};
  return at_run_on_cpu(&at_@PREFIX@_call, &(at_call){@GIVEN@, pointers}, (void*)packed, workspace, threads);
}
)";

constexpr const char* kExample = R"(/* Runs one of the kernels once, on zeros. @SEAL@.
   cc example.c -L. -lautotune_kernels -Wl,-rpath,'$ORIGIN' -o example && ./example */
#include <stdio.h>
#include <stdlib.h>

#include "autotune_kernels.h"

int main(void) {
@ALLOCATIONS@  void* packed = malloc(@MACRO@_PACKED_BYTES);
  void* workspace = malloc(@PREFIX@_workspace_bytes(TUNED_THREADS));
  autotune_threads* threads = tuned_threads_create(TUNED_THREADS);

  autotune_status status = @PREFIX@_pack(@CONSTANTS@packed);
  if (status == AUTOTUNE_OK) status = @PREFIX@_run(@ARRAYS@packed, workspace, threads);
  tuned_threads_destroy(threads);
  printf("@PREFIX@: %s\n", tuned_status_text(status));
  return status != AUTOTUNE_OK;
}
)";

// Its arrays have the ids of the task's tensors.
model::Model model_of(const Winner& winner) {
  model::Model alone;
  model::Step step{winner.task.name, winner.task.compute, {}, std::make_shared<const Task>(winner.task)};
  for (const Tensor& tensor : step.compute.tensors) {
    step.arrays.push_back(tensor.role == Role::kTemporary ? model::kNoArray
                                                          : static_cast<model::ArrayId>(alone.arrays.size()));
    alone.arrays.push_back({tensor.name, tensor.elements(), tensor.dtype, tensor.role});
  }
  alone.sizes = sizes_of(step.compute);
  alone.steps = {std::move(step)};
  return alone;
}

// The arrays that one of the two functions takes.
struct Parameters {
  std::string declared, pointers, names;
  size_t count = 0;

  size_t add(const Tensor& tensor, const std::string& name) {
    declared +=
        fmt::format("{}{}* {}, ", tensor.is_argument() ? "const " : "", element_type(tensor.dtype), name);
    pointers += fmt::format("(void*){}, ", name);
    names += name + ", ";
    return count++;
  }
};

// Kernels rely on a promised range to keep their sums from saturating.
std::string range_check(const Tensor& tensor, const std::string& name) {
  if (!tensor.is_constant() || !tensor.values) return {};
  return fmt::format(
      "  for (size_t i = 0; {0} != NULL && i < {1}u; ++i) {{\n    const int64_t element = {0}[i];\n"
      "    if (element < {2} || element > {3}) return AUTOTUNE_BAD_INPUT;\n  }}\n",
      name, tensor.elements().fixed(), tensor.values->least, tensor.values->most);
}

struct Texts {
  std::string declarations;
  std::string example;
};

Texts add_to(Library& library, NamedWinner& winner, const model::Executable& executable) {
  Plan plan = executable.plan;
  const std::string& prefix = winner.prefix;
  const OpenSizes open = sizes_of(winner.task.compute);
  SizeInterface sizes(prefix, open, plan, /*has_instance=*/false);
  BufferLayout call(plan);
  BufferLayout setup(plan);
  call.pack_constants_of(plan.call);
  setup.pack_constants_of(plan.call);
  Parameters constants;
  Parameters arrays{.declared = sizes.parameter("", ", "), .names = sizes.argument("", ", ")};
  std::string checks;
  std::string copies;
  std::string allocations = sizes.example(sizes_along(open, 0.5));
  const std::vector<std::string> names = parameter_names(winner.task.compute);
  for (size_t id = 0; id < names.size(); ++id) {
    const Tensor& tensor = winner.task.compute.tensors[id];
    if (tensor.role == Role::kTemporary) continue;
    sizes.add_shape(names[id], tensor.shape, tensor.dtype);
    allocations += fmt::format(
        "  {0}* {1} = calloc({2}, sizeof({0}));\n", element_type(tensor.dtype), names[id],
        open.empty() ? std::to_string(tensor.elements().fixed()) : "shapes." + names[id] + ".elements");
    const size_t position = (tensor.is_constant() ? constants : arrays).add(tensor, names[id]);
    checks += range_check(tensor, names[id]);
    const std::optional<int32_t> buffer = executable.buffer_of[id];
    if (!buffer) continue;
    (tensor.is_constant() ? setup : call)
        .give_to_caller(*buffer, position, tensor.is_argument() ? AT_INPUT : AT_OUTPUT);
    if (const auto place = call.packed_at(*buffer)) {
      copies += fmt::format(
          "  if ({0} == NULL) return AUTOTUNE_BAD_ARGUMENT;\n  memcpy((char*)packed + {1}u, {0}, {2}u);\n",
          names[id], *place, tensor.bytes());
    }
  }
  call.put_rest_in_workspace(plan.call);
  setup.put_rest_in_workspace(plan.setup);
  library.add_plan("at_" + prefix + "_setup", setup, {}, plan.setup);
  library.add_plan("at_" + prefix + "_call", call, {}, plan.call);
  library.add_functions(filled_in(kFunctions, {{"PREFIX", prefix},
                                               {"CONSTANTS", constants.declared},
                                               {"CONSTANT_POINTERS", constants.pointers},
                                               {"CHECKS", checks},
                                               {"COPIES", copies},
                                               {"ARRAYS", arrays.declared},
                                               {"ARRAY_POINTERS", arrays.pointers},
                                               {"GIVEN", sizes.given()}}));
  library.add_functions(sizes.functions("at_" + prefix + "_call"));
  if (!open.empty()) winner.entry.set("sizes", sizes_json(plan.sizing));
  winner.entry.set("packed_bytes", call.packed_bytes())
      .set("workspace_bytes", call.workspace_bytes() + call.varying_bytes());
  winner.entry.set("workspace_bytes_per_thread", scratch_bytes_of(plan.call));
  return {filled_in(kDeclarations, {{"COMMENT", winner.comment},
                                    {"SIZES", sizes.declarations()},
                                    {"MACRO", upper_case(prefix)},
                                    {"PREFIX", prefix},
                                    {"PACKED_BYTES", std::to_string(call.packed_bytes())},
                                    {"CONSTANTS", constants.declared},
                                    {"ARRAYS", arrays.declared}}),
          filled_in(kExample, {{"ALLOCATIONS", allocations},
                               {"MACRO", upper_case(prefix)},
                               {"PREFIX", prefix},
                               {"CONSTANTS", constants.names},
                               {"ARRAYS", arrays.names}})};
}

}  // namespace

void write_cpu_winners(KernelSet& kernel_set) {
  Library::claim_files(kernel_set.destination, kKernelsName);
  std::vector<model::Model> models;
  std::ranges::transform(kernel_set.winners, std::back_inserter(models), model_of);
  std::vector<model::Executable> executables(models.size());
  in_parallel(std::ssize(executables), usable_threads(), [&](size_t i) {
    const Winner& winner = kernel_set.winners[i];
    executables[i] = compile_model(
        models[i], {kernel_set.device,
                    kernel_set.cache,
                    {{winner.task.key, {.config = winner.config, .intervals = winner.intervals}}}});
  });
  Library library(kKernelsName, kernel_set.device);
  library.add_functions(kCommonFunctions);
  std::string declarations =
      filled_in(kCommonDeclarations, {{"THREADS", std::to_string(kernel_set.device.threads)}});
  std::string example;
  for (size_t i = 0; i < executables.size(); ++i) {
    const Texts texts = add_to(library, kernel_set.winners[i], executables[i]);
    declarations += texts.declarations;
    if (i == 0) example = texts.example;
  }
  kernel_set.write_manifest();
  library.write(kernel_set.destination, kernel_set.title(), declarations, example);
}

}  // namespace autotune::exported
