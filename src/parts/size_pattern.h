// The sizes that a piece is called with, and what they have in common.
//
// Nobody gives ranges, and a host's graph seldom names its sizes, so they are learnt from the calls. An
// extent that has never changed is fixed. Those that have changed, and have always been equal, are one size.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "parts/piece.h"

namespace autotune::parts {

// Of each input of a piece: its type, if its elements decide a shape.
using DecidingInputs = std::vector<std::optional<DType>>;

// All of a call that a piece's code depends on. Input by input, `numbers` has the extents, or the elements of
// a deciding one. `form` has what cannot be a size: the ranks, and a deciding input's shape and fractions.
struct Sample {
  Ints form;
  Ints numbers;

  auto operator<=>(const Sample&) const = default;
};

// Nothing if a deciding input is too large to be one.
std::optional<Sample> sample_of(std::span<const ArrayView> inputs, const DecidingInputs& deciding);

struct SizePattern {
  struct Slot {
    int64_t factor = 0;  // the number itself, or 1 or -1 times the size
    std::optional<int32_t> size;

    static auto fields(auto& s) { return std::tie(s.factor, s.size); }
  };
  struct Size {
    int64_t least = 0;
    int64_t most = 0;
    int64_t largest_met = 0;

    static auto fields(auto& s) { return std::tie(s.least, s.most, s.largest_met); }
  };

  static SizePattern only(const Sample& sample);

  // The values of its sizes in that call; nothing if it does not admit the call.
  std::optional<Ints> sizes_in(const Sample& sample) const;
  // It admits that call too, and sizes up to `headroom` times the largest met. Nothing if no pattern can.
  std::optional<SizePattern> widened(const Sample& sample, int64_t headroom) const;

  Ints form;
  std::vector<Slot> slots;  // by number
  std::vector<Size> sizes;

  static auto fields(auto& p) { return std::tie(p.form, p.slots, p.sizes); }
};

std::string size_name(size_t size);
SizeValues named_sizes(const Ints& values);

// The piece at the sizes of the pattern. Its inputs are those that decide no shape, and then a stand-in for
// each size: a vector of that length, which is never read. Throws InputError.
graph::Graph graph_for(const Piece& piece, const DecidingInputs& deciding, const SizePattern& pattern);

}  // namespace autotune::parts
