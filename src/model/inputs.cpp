#include "model/inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/coverage.h"
#include "model/lowering.h"
#include "onnx/float_ranks.h"
#include "onnx/narrow_types.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/seeded.h"
#include "support/text.h"
#include "support/units.h"
#include "target/host.h"

namespace autotune::model {
namespace {

graph::Literal literal_of(const NpyArray& array) { return {array.dtype, dims_of(array.shape), array.bytes}; }

std::string bytes_for(const Port& port, const NpyArray& array) {
  if (port.narrow_type) return *packed(literal_of(array), *port.narrow_type).bytes();
  if (array.dtype == port.dtype && !port.index_limit) return array.bytes;
  const graph::Literal given = literal_of(array).converted(port.dtype);
  for (int64_t i = 0; port.index_limit && i < given.size(); ++i) {
    const int64_t index = given.integer(i);
    graph::require(index >= port.least_index && index < *port.index_limit,
                   "element {} is {}, and must be from {} to {}", i, index, port.least_index,
                   *port.index_limit - 1);
  }
  return given.bytes();
}

// Ones suit a mask or a count.
std::string made_up(const Port& port, const SizeValues& sizes, uint64_t seed) {
  if (port.narrow_type) {
    const Port wide{port.name, port.shape, port.narrow_type->dtype()};
    return bytes_for(port, {wide.dtype, values_at(port.shape, sizes), made_up(wide, sizes, seed)});
  }
  Random random(seed);
  std::string bytes(port.bytes().at(sizes), '\0');
  for (size_t at = 0; at < bytes.size(); at += size_of(port.dtype)) {
    double value = port.safe_index_limit ? static_cast<double>(random.below(*port.safe_index_limit)) : 1;
    if (port.index_limit) value = std::max(value, static_cast<double>(port.least_index));
    if (is_float(port.dtype)) value = random.uniform();
    encode_one(port.dtype, value, reinterpret_cast<std::byte*>(&bytes[at]));
  }
  return bytes;
}

void require_room_on_host(const Model& model, const SizeValues& sizes) {
  double bytes = 0;
  for (const Array& array : model.arrays) {
    if (array.data || array.role == Role::kInput || array.role == Role::kOutput)
      bytes += static_cast<double>(array.bytes().at(sizes));
  }
  if (const auto memory = static_cast<double>(usable_memory()); bytes > memory) {
    throw InputError(
        fmt::format("the model's inputs, outputs and weights need {} of memory, and there is only {}",
                    format_bytes(bytes), format_bytes(memory)),
        "give it smaller shapes with --shape or --dim");
  }
}

// An extent that has a range is judged with the sizes of the call.
bool allows(const graph::ShapeRange& allowed, const graph::Ints& shape) {
  return std::ranges::equal(allowed, shape, [](const graph::ExtentRange& range, int64_t extent) {
    return !range.is_fixed() || range.least == extent;
  });
}

}  // namespace

GivenInputs read_inputs(std::span<const std::string> flags) {
  GivenInputs given;
  for (const std::string& flag : flags) {
    const size_t sign = flag.find('=');
    if (sign == std::string::npos || sign + 1 == flag.size())
      throw InputError(fmt::format("--input: \"{}\" is not NAME=FILE.npy", printable(flag)));
    if (!given.emplace(flag.substr(0, sign), std::make_shared<NpyFile>(flag.substr(sign + 1))).second)
      throw InputError(fmt::format("--input: '{}' is given twice", printable(flag.substr(0, sign))));
  }
  return given;
}

Model open_model(const std::string& path, ExtractOptions options, const GivenInputs& given) {
  for (const auto& [name, file] : given) {
    const auto [allowed, is_from_file] =
        options.model.shapes.try_emplace(name, graph::exactly(file->shape()));
    if (!allows(allowed->second, file->shape()))
      throw InputError(fmt::format("--shape of '{}' differs from its --input, which is {}", printable(name),
                                   graph::list_text(file->shape())),
                       "leave --shape out");
    if (options.model.values.contains(name))
      throw InputError(fmt::format("'{}' has both --value and --input", printable(name)), "leave one out");
    if (is_from_file) options.model.shapes_from_files.insert(name);
  }
  for (;;) {
    const graph::Graph graph = graph::import_onnx(path, options.model);
    const size_t fixed = options.model.arrays.size();
    for (const std::string& name : deciding_inputs(graph)) {
      if (given.contains(name)) options.model.arrays.emplace(name, literal_of(given.at(name)->array()));
    }
    if (options.model.arrays.size() == fixed)
      return within(display_name(path), [&] { return lower_graph(graph, options.layout); });
  }
}

std::vector<std::string> input_bytes(const Model& model, const GivenInputs& given, const SizeValues& sizes) {
  require_room_on_host(model, sizes);
  std::vector<std::string> all;
  for (const Port& port : model.inputs) {
    const auto file = given.find(port.name);
    all.push_back(file == given.end() ? made_up(port, sizes, all.size())
                                      : within("--input " + printable(port.name),
                                               [&] { return bytes_for(port, file->second->array()); }));
  }
  for (const auto& [size, input] : model.scalar_sizes) {
    const Port& port = model.inputs[input];
    if (!given.contains(port.name))
      encode_one(port.dtype,
                 is_float(port.dtype) ? graph::float_of_rank(sizes.at(size)) : real(sizes.at(size)),
                 reinterpret_cast<std::byte*>(all[input].data()));
  }
  return all;
}

NpyArray array_of(const Port& port, std::string bytes, const SizeValues& sizes) {
  const graph::Ints shape = values_at(port.shape, sizes);
  if (!port.narrow_type) return {port.dtype, shape, std::move(bytes)};
  const graph::Literal values =
      unpacked(Elements(port.dtype, std::move(bytes)), dims_of(shape), *port.narrow_type);
  return {values.type(), shape, values.bytes()};
}

}  // namespace autotune::model
