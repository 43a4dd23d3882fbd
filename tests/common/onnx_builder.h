// Small ONNX files for tests, written straight in protobuf's wire format. Each function returns fields of
// the message that its comment names, and fields are joined with +.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace autotune::onnx_builder {

using Bytes = std::string;
using Names = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

constexpr int kFloat = 1;
constexpr int kInt64 = 7;
constexpr int kBool = 9;

inline Bytes varint(uint64_t value) {
  Bytes bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline Bytes number(int field, int64_t value) { return varint(field * 8) + varint(value); }
inline Bytes block(int field, const Bytes& bytes) {
  return varint(field * 8 + 2) + varint(bytes.size()) + bytes;
}

inline Bytes numbers(int field, const Numbers& values) {
  Bytes bytes;
  for (const int64_t value : values) bytes += number(field, value);
  return bytes;
}

inline Bytes blocks(int field, const Names& values) {
  Bytes bytes;
  for (const std::string& value : values) bytes += block(field, value);
  return bytes;
}

// Of a node.
inline Bytes integer(const std::string& name, int64_t value) {
  return block(5, block(1, name) + number(3, value));
}
inline Bytes text(const std::string& name, const std::string& value) {
  return block(5, block(1, name) + block(4, value));
}
inline Bytes subgraph(const std::string& name, const Bytes& graph) {
  return block(5, block(1, name) + block(6, graph));
}
inline Bytes ints(const std::string& name, const Numbers& values) {
  return block(5, block(1, name) + numbers(8, values));
}
inline Bytes reference(const std::string& name, const std::string& to) {
  return block(5, block(1, name) + block(21, to));
}
inline Bytes domain(const std::string& name) { return block(7, name); }

inline Bytes node_fields(const std::string& op, const Names& inputs, const Names& outputs,
                         const Bytes& more = {}) {
  return blocks(1, inputs) + blocks(2, outputs) + block(4, op) + more;
}

// A dimension that is not a number is open.
inline Bytes value_fields(const std::string& name, const Names& dims, int type) {
  Bytes shape;
  for (const std::string& dim : dims) {
    const bool fixed = !dim.empty() && dim.find_first_not_of("-0123456789") == std::string::npos;
    shape += block(1, fixed ? number(1, std::stoll(dim)) : block(2, dim));
  }
  return block(1, name) + block(2, block(1, number(1, type) + block(2, shape)));
}

// Of a graph.
inline Bytes node(const std::string& op, const Names& inputs, const Names& outputs, const Bytes& more = {}) {
  return block(1, node_fields(op, inputs, outputs, more));
}
inline Bytes input(const std::string& name, const Names& dims, int type = kFloat) {
  return block(11, value_fields(name, dims, type));
}
inline Bytes output(const std::string& name) { return block(12, block(1, name)); }
inline Bytes stored(const std::string& name, const Names& dims) {
  return block(13, value_fields(name, dims, kFloat));
}
inline Bytes constant(const std::string& name, const Numbers& shape, const Numbers& values) {
  return block(5, numbers(1, shape) + number(2, kInt64) + numbers(7, values) + block(8, name));
}
// Without data, unless `more` gives some.
inline Bytes weight(const std::string& name, const Numbers& shape, const Bytes& more = {}) {
  return block(5, numbers(1, shape) + number(2, kFloat) + block(8, name) + more);
}

// Of a tensor.
inline Bytes external(const std::string& location) {
  return block(13, block(1, "location") + block(2, location)) + number(14, 1);
}

// Of a model.
inline Bytes model(const Bytes& graph, int opset = 17) {
  return number(1, 8) + block(7, graph) + block(8, number(2, opset));
}
// In the domain "local", from "x" to "y", of one node.
inline Bytes function(const std::string& name, const Bytes& node_fields, const Bytes& more = {}) {
  return block(
      25, block(1, name) + block(4, "x") + block(5, "y") + block(7, node_fields) + block(10, "local") + more);
}

// Unlike replace_file it does not wait for the disk, since tests save thousands of models.
inline void save(const std::string& path, const Bytes& bytes) {
  unlink(path.c_str());
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  expect(write_all(file.get(), bytes), "cannot save a model");
}

}  // namespace autotune::onnx_builder
