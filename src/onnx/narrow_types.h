// The values and the codes of the narrow types (element_type.h).
//
// Codes are packed as in ONNX's files: row-major, the first in the lowest bits of a byte, and with zeros
// after the last. Expressions decode them, so a constant stays packed in memory for as long as nothing stores
// it.
#pragma once

#include <optional>
#include <string_view>

#include "onnx/field.h"
#include "onnx/graph.h"

namespace autotune::graph {

// As Cast's attributes.
struct Narrowing {
  bool saturate = true;
  std::string_view round_mode = "up";
};
// As `cast`, to any readable type. To a narrow integer, a float is rounded to the nearest and an integer
// wraps round.
Expr cast_to(const Expr& value, ElementType type, const Narrowing& narrowing = {});

// Of the array that holds a tensor. It is flat if several elements share a byte.
Shape packed_shape(const Shape& shape, ElementType type);
// Where each row starts at a byte. The result includes what fills a row's last byte.
FieldPtr unpacked_rows(const FieldPtr& bytes, ElementType type);
FieldPtr unpacked(const FieldPtr& bytes, const Shape& shape, ElementType type);
// The values are those of the type.
FieldPtr packed(const FieldPtr& values, ElementType type);

// The same, at once. `packed` takes values of any DType, and rounds them to a float. It throws InputError for
// one that an integer cannot hold exactly.
Literal unpacked(const Elements& bytes, const Shape& shape, ElementType type);
Elements packed(const Literal& values, ElementType type);

// A narrow type among the node's inputs and outputs, unless its operator only moves or converts such values.
std::optional<ElementType> misplaced_narrow_type(const Graph& graph, const Operation& node);

}  // namespace autotune::graph
