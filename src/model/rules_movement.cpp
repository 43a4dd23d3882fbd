// The operators that only say where each element comes from.
#include "model/affine.h"
#include "model/rule.h"
#include "support/error.h"

namespace autotune::model {
namespace {

// Beyond this, an index that is held as a float is no longer exact.
constexpr int64_t kMostRows = 1 << 24;

void reshape(const Call& call) { call.yield(reshaped(call.input(0), call.shape())); }

FieldPtr transposed(const FieldPtr& x, const graph::Ints& perm) {
  Shape shape;
  for (const int64_t axis : perm) shape.push_back(x->shape[axis]);
  return derive({x}, shape, [x, perm](const Indices& indices) {
    Indices source(indices.size());
    for (size_t d = 0; d < perm.size(); ++d) source[perm[d]] = indices[d];
    return x->at(source);
  });
}

void expand(const Call& call) {
  call.builder.store_unless_view(*call.input(0));
  call.yield([x = call.input(0)](const Indices& indices) { return broadcast_at(*x, indices); });
}

void tile(const Call& call) {
  call.builder.store_unless_view(*call.input(0));
  call.yield([x = call.input(0)](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] % x->shape[d];
    return x->at(indices);
  });
}

void slice(const Call& call) {
  call.yield([x = call.input(0), starts = call.node.ints("starts"),
              steps = call.node.ints("steps")](Indices indices) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indices[d] * steps[d] + starts[d];
    return x->at(indices);
  });
}

void split(const Call& call) {
  int64_t start = 0;
  for (size_t part = 0; part < call.results.size(); ++part) {
    if (call.results[part] == nullptr) throw InputError("one of its parts has no name");
    const auto at = [x = call.input(0), axis = call.axis(), start](Indices indices) {
      indices[axis] = indices[axis] + start;
      return x->at(indices);
    };
    call.yield(at, part);
    start += call.results[part]->shape[call.axis()];
  }
}

Expr folded_back(const Expr& index, int64_t extent, const std::string& mode) {
  if (mode == "edge" || extent == 1) return min(max(index, 0), extent - 1);
  if (mode == "wrap") return index % extent;
  const Expr within = index % (2 * extent - 2);
  return min(within, 2 * extent - 2 - within);
}

void pad(const Call& call) {
  const std::string mode = call.node.text("mode", "constant");
  if (mode != "constant" && call.input(0)->elements() == 0) throw InputError("it has no edge to repeat");
  call.yield(
      [x = call.input(0), value = call.input(1), pads = call.node.ints("pads"), mode](Indices indices) {
        for (size_t d = 0; d < indices.size(); ++d) {
          if (mode == "constant") {
            indices[d] = indices[d] - pads[d];
            continue;
          }
          // A negative pad crops first.
          const int64_t first = std::max<int64_t>(-pads[d], 0);
          const int64_t extent =
              std::max<int64_t>(x->shape[d] - first + std::min<int64_t>(pads[indices.size() + d], 0), 1);
          indices[d] = first + folded_back(indices[d] - pads[d] - first, extent, mode);
        }
        if (mode != "constant") return x->at(indices);
        return at_or(*x, indices, value != nullptr ? value->at(Indices(value->shape.size(), 0)) : 0.0);
      });
}

// A negative index counts from the end. One that is out of range is moved to the nearest row.
Expr row_from(const Expr& index, int64_t extent) {
  return to_index(select(less(index, 0.0), index + static_cast<double>(extent), index), {0, extent - 1});
}

void prepare_gather(const Call& call) {
  const int64_t extent = call.input(0)->shape[call.axis()];
  if (extent == 0 || extent > kMostRows) throw InputError("it must pick among 1 to 16,777,216 rows");
  call.builder.limit_indices(*call.input(1), extent);
  call.builder.store_unless_view(*call.input(1));
  if (call.input(1)->elements() > extent) call.builder.store_unless_view(*call.input(0));
}

void gather(const Call& call) {
  prepare_gather(call);
  call.yield([x = call.input(0), rows = call.input(1), axis = call.axis()](Indices indices) {
    const auto first = indices.begin() + static_cast<ptrdiff_t>(axis);
    const auto end = first + std::ssize(rows->shape);
    const Expr row = row_from(rows->at({first, end}), x->shape[axis]);
    indices.insert(indices.erase(first, end), row);
    return x->at(indices);
  });
}

void gather_elements(const Call& call) {
  prepare_gather(call);
  call.yield([x = call.input(0), rows = call.input(1), axis = call.axis()](Indices indices) {
    indices[axis] = row_from(rows->at(indices), x->shape[axis]);
    return x->at(indices);
  });
}

void depth_to_space(const Call& call) {
  const int64_t block = call.node.integer("blocksize");
  const bool block_first = call.node.text("mode", "DCR") == "DCR";
  call.yield([x = call.input(0), block, block_first, channels = call.shape()[1]](const Indices& i) {
    const Expr within = i[2] % block * block + i[3] % block;
    const Expr channel = block_first ? within * channels + i[1] : i[1] * (block * block) + within;
    return x->at({i[0], channel, i[2] / block, i[3] / block});
  });
}

void space_to_depth(const Call& call) {
  call.yield([x = call.input(0), block = call.node.integer("blocksize")](const Indices& i) {
    const Expr within = i[1] / x->shape[1];
    return x->at({i[0], i[1] % x->shape[1], i[2] * block + within / block, i[3] * block + within % block});
  });
}

}  // namespace

Rules movement_rules() {
  return {
      {"Reshape", reshape},
      {"Flatten", reshape},
      {"Squeeze", reshape},
      {"Unsqueeze", reshape},
      {"Transpose", [](const Call& call) { call.yield(transposed(call.input(0), call.node.ints("perm"))); }},
      {"Expand", expand},
      {"Tile", tile},
      {"Slice", slice},
      {"Split", split},
      {"Concat",
       [](const Call& call) { call.builder.concatenate(*call.results[0], call.inputs, call.axis()); }},
      {"Pad", pad},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"Resize", lower_resize},
  };
}

}  // namespace autotune::model
