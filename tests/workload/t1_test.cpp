#include "workload/t1/t1.h"

#include <doctest/doctest.h>

#include "common/refusal.h"
#include "common/temp_dir.h"
#include "support/files.h"
#include "task/user_kernel.h"
#include "workload/workload_file.h"

namespace autotune {
namespace {

Task task_of(const std::string& specification,
             const std::string& condition = "32 <= block_size_x * tile <= 200") {
  const TempDir dir;
  replace_file(dir.file("k.cu"), "");
  replace_file(dir.file("problem.json"), R"json({"General": {"FormatVersion": "1"}, "Unknown": 1,
      "ConfigurationSpace": {"TuningParameters": [
          {"Name": "block_size_x", "Type": "int", "Values": "[16] + list(range(48, 97, 48))", "Default": 48},
          {"Name": "tile", "Type": "int", "Values": "[i + 1 for i in range(3)]", "Default": [3]}],
        "Conditions": [{"Expression": ")json" +
                                             condition + R"json(", "Parameters": []}]},
      "kernelSpecification": {"KernelName": "k", "KernelFile": "k.cu", "CompilerOptions": [""], )json" +
                                             specification + "}}");
  return read_workload(dir.file("problem.json")).tasks.at(0);
}

std::vector<int64_t> at_default(const UserKernel& kernel, const std::vector<Formula>& sizes) {
  std::vector<int64_t> numbers;
  for (const Formula& size : sizes)
    numbers.push_back(size.whole_number(kernel.space->values(kernel.space->default_point())));
  return numbers;
}

TEST_CASE("a problem for Kernel Tuner launches by its ProblemSize, not by its stale GlobalSize") {
  const Task task =
      task_of(R"json("Language": "CUDA", "ProblemSize": [4096, 7], "GridDivX": ["block_size_x", "tile"],
      "GlobalSize": {"X": "262144"}, "LocalSize": {"X": "block_size_x"}, "SharedMemory": null, "Arguments": [
        {"Name": "out", "Type": "float2", "MemoryType": "Vector", "Size": "ProblemSize[1] + max(tile)", "FillType": "Constant", "FillValue": 0.0, "Output": 1},
        {"Name": "taps", "Type": "double", "MemoryType": "Vector", "Size": 5, "FillType": "Random", "AccessType": "ReadOnly", "MemType": "Constant"},
        {"Type": "int32", "MemoryType": "Scalar", "FillValue": 9}])json");
  const UserKernel& kernel = *task.kernel;
  CHECK(kernel.space->grid_size() == 9);
  CHECK(at_default(kernel, kernel.launches[0].grid) == std::vector<int64_t>{29, 7, 1});
  CHECK(at_default(kernel, kernel.launches[0].block) == std::vector<int64_t>{48, 1, 1});
  CHECK(kernel.arguments[0].shape == std::vector<int64_t>{10, 2});
  CHECK(kernel.arguments[0].is_result());
  CHECK(kernel.arguments[1].constant_memory);
  CHECK(kernel.arguments[2].role == KernelArgument::Role::kScalar);
}

TEST_CASE("a problem for KTT counts threads where it says so, and brings its reference") {
  const Task task = task_of(
      R"json("Language": "OpenCL", "GlobalSize": {"X": "960 // tile", "Y": 4}, "LocalSize": {"X": "block_size_x", "Y": 2},
      "Arguments": [{"Name": "y", "Type": "int32", "MemoryType": "Vector", "Size": 2, "FillType": "Generator", "DataSource": "i", "AccessType": "WriteOnly"}],
      "ReferenceArguments": [{"Name": "r", "TargetName": "y", "FillType": "Generator", "DataSource": "7 if i < 1 else 8", "ValidationThreshold": 0.5}])json");
  CHECK(at_default(*task.kernel, task.kernel->launches[0].grid) == std::vector<int64_t>{7, 2, 1});
  CHECK(expected_bytes(*task.kernel, 1, [] {})[0] == std::string{7, 0, 0, 0, 8, 0, 0, 0});
  CHECK(task.kernel->tolerance->absolute == 0.5);
}

TEST_CASE("arguments are passed by their Order") {
  const Task task = task_of(R"("Language": "C", "Arguments": [
      {"Name": "n", "Type": "int", "MemoryType": "Scalar", "FillValue": 2, "Order": 1},
      {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 2, "Order": 0}])");
  CHECK(task.kernel->arguments[0].name == "y");
}

TEST_CASE("a Default that breaks a condition moves as little as it can, and the others stay") {
  const char* specification =
      R"("Language": "C", "Arguments": [{"Type": "int4", "MemoryType": "Vector", "Size": 2}])";
  const Task task = task_of(specification, "tile ^ 3 != 0");
  CHECK(task.definition.at("default").dump() == R"({"block_size_x":48,"tile":2})");
  CHECK(task.notes.at(0).starts_with("the Default of tile, 3, breaks the condition \"xor(tile, 3) != 0\""));
  CHECK(task_of(specification, "block_size_x != 48 and tile < 3").definition.at("default").at("tile") ==
        Json(2));
}

TEST_CASE("local memory may follow a parameter, and KTT's modifiers apply") {
  const Task task = task_of(R"json("Language": "OpenCL", "GlobalSize": {"X": 960}, "Modifiers": [
        {"Type": "Global", "Dimension": "X", "Parameter": "tile", "Action": "Divide"},
        {"Type": "Local", "Dimension": "X", "Parameter": "block_size_x", "Action": "Multiply"}],
      "Arguments": [{"Type": "float3", "MemoryType": "Vector", "Size": 2},
                    {"Type": "float", "MemoryType": "Local", "Size": "block_size_x * 2 + max(tile)"}])json");
  const UserKernel& kernel = *task.kernel;
  CHECK(at_default(kernel, kernel.launches[0].grid) == std::vector<int64_t>{7, 1, 1});
  CHECK(kernel.arguments[0].shape == std::vector<int64_t>{2, 4});
  CHECK(kernel.arguments[1].role == KernelArgument::Role::kLocal);
  CHECK(kernel.arguments[1].shape_formulas.at(0).text() == "block_size_x * 2 + 3");
}

TEST_CASE("what cannot be run is refused by name") {
  check_refusal(
      [] {
        task_of(
            R"("Language": "CUDA", "GlobalSize": {"X": 1}, "Arguments": [{"Type": "float", "MemoryType": "Texture"}])");
      },
      "/", {"T1: KernelSpecification: argument 1: MemoryType"});
}

}  // namespace
}  // namespace autotune
