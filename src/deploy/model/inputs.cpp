#include "deploy/model/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "deploy/model/coverage.h"
#include "deploy/model/lowering.h"
#include "support/error.h"
#include "support/files.h"
#include "support/seeded.h"
#include "support/text.h"

namespace autotune::model {
namespace {

// Kernels hold whole numbers as floats.
constexpr double kLargestExact = 1 << 24;

graph::Reals values_of(const NpyArray& array) {
  graph::Reals values;
  for (size_t at = 0; at < array.bytes.size(); at += size_of(array.dtype))
    values.push_back(decode_one(array.dtype, reinterpret_cast<const std::byte*>(&array.bytes[at])));
  return values;
}

std::string bytes_of(const graph::Reals& values, DType dtype) {
  std::string bytes(values.size() * size_of(dtype), '\0');
  for (size_t i = 0; i < values.size(); ++i)
    encode_one(dtype, values[i], reinterpret_cast<std::byte*>(&bytes[i * size_of(dtype)]));
  return bytes;
}

std::string converted(const NpyArray& array, const Port& port) {
  if (array.dtype == port.dtype && !is_integer(port.dtype)) return array.bytes;
  const graph::Reals values = values_of(array);
  std::string bytes = bytes_of(values, port.dtype);
  if (!is_integer(port.dtype)) return bytes;
  const graph::Reals kept = values_of({port.dtype, port.shape, bytes});
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i];
    if (kept[i] != value || (port.is_bool && value > 1))
      throw InputError(fmt::format("element {} is {}, which is no {}", i, value,
                                   port.is_bool ? "bool" : name_of(port.dtype)));
    const auto limit = static_cast<double>(port.index_limit.value_or(0));
    if (port.index_limit && (value >= limit || value < -limit))
      throw InputError(fmt::format("element {} is {}, and picks among {} rows", i, value, limit));
    if (std::abs(value) > kLargestExact)
      throw InputError(fmt::format("element {} is {}, and whole numbers are exact only up to {}", i, value,
                                   kLargestExact));
  }
  return bytes;
}

// Ones suit a mask or a count.
std::string made_up(const Port& port, uint64_t seed) {
  Random random(seed);
  graph::Reals values(port.elements(), 1);
  for (double& value : values) {
    if (port.safe_index_limit) value = static_cast<double>(random.below(*port.safe_index_limit));
    if (!is_integer(port.dtype)) value = random.uniform();
  }
  return bytes_of(values, port.dtype);
}

}  // namespace

GivenInputs read_inputs(std::span<const std::string> flags) {
  GivenInputs given;
  for (const std::string& flag : flags) {
    const size_t sign = flag.find('=');
    if (sign == std::string::npos || sign + 1 == flag.size())
      throw InputError(fmt::format("--input: \"{}\" is not NAME=FILE.npy", printable(flag)));
    const std::string path = flag.substr(sign + 1);
    const std::string file = read_file(path);
    if (!given.emplace(flag.substr(0, sign), within(display_name(path), [&] { return parse_npy(file); }))
             .second)
      throw InputError(fmt::format("--input: '{}' is given twice", printable(flag.substr(0, sign))));
  }
  return given;
}

Model open_model(const std::string& path, ExtractOptions options, const GivenInputs& given) {
  for (const auto& [name, array] : given) {
    if (options.model.shapes.try_emplace(name, array.shape).first->second != array.shape)
      throw InputError(fmt::format("--shape of '{}' differs from its --input, which is {}", printable(name),
                                   graph::list_text(array.shape)),
                       "leave --shape out");
    if (options.model.values.contains(name))
      throw InputError(fmt::format("'{}' has both --value and --input", printable(name)), "leave one out");
    options.model.shapes_from_files.insert(name);
  }
  for (;;) {
    const graph::Graph graph = graph::import_onnx(path, options.model);
    const size_t fixed = options.model.arrays.size();
    for (const std::string& name : deciding_inputs(graph)) {
      if (given.contains(name)) options.model.arrays[name] = values_of(given.at(name));
    }
    if (options.model.arrays.size() == fixed)
      return within(display_name(path), [&] { return lower_graph(graph, options.layout); });
  }
}

std::vector<std::string> input_bytes(const Model& model, const GivenInputs& given) {
  std::vector<std::string> all;
  for (const Port& port : model.inputs) {
    const auto array = given.find(port.name);
    all.push_back(array == given.end() ? made_up(port, all.size())
                                       : within("--input " + printable(port.name),
                                                [&] { return converted(array->second, port); }));
  }
  return all;
}

}  // namespace autotune::model
