// The loads and stores of CValues. A vector moves whole, in aligned pieces, in a loop, or lane by lane.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "codegen/c_values.h"
#include "ir/dot.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr int kWordBytes = 4;
constexpr int kWidestAccessBytes = 16;

bool is_multiple_of(const Expr& index, int64_t factor) { return constant_index(index % factor) == 0; }

// All of its bits are 0.
bool is_plain_zero(const Expr& fill) { return is_number(fill, 0) && !std::signbit(fill->number); }

// The lanes from `first` on, as a narrower vector.
Expr piece_of(const Expr& vector, int first, int lanes) {
  return rewrite(vector, Op::kLane, [&](const Expr&) { return first + lane(lanes); });
}

std::string words_type(size_t words) { return words == 1 ? "unsigned" : fmt::format("uint{}", words); }

std::string make_words(const std::vector<std::string>& words) {
  return words.size() == 1 ? words[0] : fmt::format("make_uint{}({})", words.size(), joined(words, ", "));
}

}  // namespace

bool CValues::moves_whole(TensorId buffer, const Expr& offset, const Expr& guard) const {
  return offset->lanes > 1 && offset->lanes <= d_.widest_vector &&
         buffers_[buffer].dtype == DType::kFloat32 && guard->lanes == 1 && slope_across_lanes(offset) == 1 &&
         (d_.unaligned_load != nullptr || is_multiple_of(at_lane(offset, 0), offset->lanes));
}

// Where the lanes are neighbours and the two ends pass the guard, so do all between: only an edge is
// ragged.
std::optional<Expr> CValues::passes_whole(TensorId buffer, const Expr& offset, const Expr& guard) const {
  const auto is_even = [](const Expr& e) {
    return e->op == Op::kNonNegative && slope_across_lanes(e->args[0]);
  };
  if (!moves_whole(buffer, offset, Expr::boolean(true)) || !std::ranges::all_of(conjuncts(guard), is_even))
    return std::nullopt;
  return all_of({at_lane(guard, 0), at_lane(guard, offset->lanes - 1)});
}

// Of the widest aligned pieces, each under one guard, in which what is no whole vector can move.
int CValues::piece_lanes(TensorId buffer, DType moved, const Expr& offset, const Expr& guard) const {
  if (!d_.moves_words || size_of(moved) > kWordBytes || moved == DType::kBool) return 1;
  const int stride = size_of(moved) / size_of(buffers_[buffer].dtype);
  const int fewest = std::max(kWordBytes / size_of(moved), 2);
  for (int lanes = std::min(offset->lanes, kWidestAccessBytes / size_of(moved)); lanes >= fewest;
       lanes /= 2) {
    bool fits = offset->lanes % lanes == 0;
    for (int first = 0; fits && first < offset->lanes; first += lanes) {
      const Expr piece = piece_of(offset, first, lanes);
      fits = slope_across_lanes(piece) == stride &&
             is_multiple_of(at_lane(piece, 0), int64_t{lanes} * stride) &&
             piece_of(guard, first, lanes)->lanes == 1;
    }
    if (fits) return lanes;
  }
  return 1;
}

// What one lane takes from memory: an element of its tensor, or a word of them.
DType CValues::moved_type(const Expr& load) const {
  const DType stored = buffers_[load->tensor()].dtype;
  return load->dtype() == DType::kWord && size_of(stored) < kWordBytes ? DType::kWord : stored;
}

// 1 unless it loads floats as float32s, or words.
int CValues::piece_lanes(const Expr& load) const {
  const DType moved = moved_type(load);
  const bool may_join = load->type == moved && (load->type == DType::kFloat32 || moved == DType::kWord);
  return may_join ? piece_lanes(load->tensor(), moved, load->offset(), load->guard()) : 1;
}

std::string CValues::element(TensorId buffer, const Expr& offset) {
  return name_of(buffer) + "[" + value(offset) + "]";
}

std::string CValues::address(TensorId buffer, const Expr& offset) {
  return name_of(buffer) + " + " + value(at_lane(offset, 0));
}

std::string CValues::viewed_as(const std::string& type, TensorId buffer, const Expr& offset) {
  return fmt::format("*({}{}*)({})", buffers_[buffer].role == Role::kScratch ? d_.shared : d_.global, type,
                     address(buffer, offset));
}

std::string CValues::if_guarded(const Expr& load, const std::string& read) {
  if (is_true(load->guard())) return read;
  const std::string guard = value(load->guard());
  return fmt::format("{} ? {} : {}", guard, read, spread(load->fill(), load->lanes));
}

std::string CValues::scalar_load(const Expr& load) {
  const DType dtype = buffers_[load->tensor()].dtype;
  if (moved_type(load) != dtype && is_multiple_of(load->offset(), kWordBytes / size_of(dtype)))
    return if_guarded(load, viewed_as("const unsigned", load->tensor(), load->offset()));
  if (load->type != dtype) return value(with_cast_apart(load, dtype));
  return if_guarded(load, c_.decoded(dtype, element(load->tensor(), load->offset())));
}

std::string CValues::vector_load(const Expr& load) {
  const Expr& offset = load->offset();
  if (!moves_whole(load->tensor(), offset, load->guard())) return looped_load(load);
  return if_guarded(
      load, is_multiple_of(at_lane(offset, 0), load->lanes)
                ? viewed_as("const " + float_type(load->lanes), load->tensor(), offset)
                : fmt::format(fmt::runtime(d_.unaligned_load), load->lanes, address(load->tensor(), offset)));
}

void CValues::plain_block(const std::string& head, const auto& emit_body) {
  line(head + " {");
  ++depth_;
  memo_.within_scope(emit_body);
  --depth_;
  line("}");
}

// Gives `emit_lane` the loop's variable, and a function that puts it in place of `lane`.
void CValues::lane_loop(int lanes, const auto& emit_lane) {
  const auto in_lane = [&](const Expr& e) {
    return rewrite(e, Op::kLane, [&](const Expr&) { return variable("$lane", {0, lanes - 1}); });
  };
  const std::string index = identifier("$lane");
  line("#pragma unroll 1");
  plain_block(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", index, lanes),
              [&] { emit_lane(index, in_lane); });
}

std::string CValues::lane_array(int lanes) {
  std::string name = fmt::format("t{}", ++temporaries_);
  line(fmt::format("float {}[{}];", name, lanes));
  return name;
}

std::string CValues::looped_load(const Expr& read) {
  std::string name = fmt::format("t{}", ++temporaries_);
  line(fmt::format("{} {};", float_type(read->lanes), name));
  const std::optional<Expr> whole = passes_whole(read->tensor(), read->offset(), read->guard());
  if (whole) {
    const Expr unguarded = load(read->tensor(), {read->offset()}, Expr::boolean(true), 0.0);
    plain_block("if (" + value(*whole) + ")", [&] { line(name + " = " + value(unguarded) + ";"); });
  }
  plain_block(whole ? "else" : "", [&] {
    const std::string lanes = lane_array(read->lanes);
    lane_loop(read->lanes, [&](const std::string& index, const auto& in_lane) {
      line(fmt::format("{}[{}] = {};", lanes, index, value(in_lane(read))));
    });
    line(name + " = " + fmt::format(fmt::runtime(d_.unaligned_load), read->lanes, lanes) + ";");
  });
  return name;
}

std::string CValues::lane_of_load(const Expr& load, int index) {
  const DType dtype = moved_type(load);
  const int lanes = piece_lanes(load);
  if (lanes == 1) return value(at_lane(load, index));
  const int within = index % lanes;
  const Expr piece = piece_of(load, index - within, lanes);
  if (piece->op != Op::kLoad || dtype == DType::kFloat32) return component(piece, within);
  std::string number =
      dtype == DType::kWord
          ? word_of_piece(piece, within)
          : c_.decoded(dtype, word_of_piece(piece, within / 2) + (within % 2 == 1 ? " >> 16" : ""));
  if (is_true(piece->guard()) || is_plain_zero(piece->fill())) return number;
  return fmt::format("({} ? {} : {})", value(piece->guard()), number, value(piece->fill()));
}

// Of a load of 16-bit floats or of words that is one piece. It is 0 where the guard fails.
std::string CValues::word_of_piece(const Expr& piece, int index) {
  constexpr uint64_t kAsWords = 255;  // beside the variants of its lanes
  const int count = piece->lanes * size_of(moved_type(piece)) / kWordBytes;
  const auto spell = [&] {
    std::string read = viewed_as("const " + words_type(count), piece->tensor(), piece->offset());
    if (!is_true(piece->guard()))
      read = fmt::format("{} ? {} : {}", value(piece->guard()), read,
                         make_words(std::vector<std::string>(count, "0")));
    return named(words_type(count), read);
  };
  return memo_.get(piece, spell, kAsWords) + (count == 1 ? "" : lane_suffix(index, count));
}

std::string CValues::word_of(const Expr& vector, int index, DType dtype) {
  if (dtype == DType::kFloat32) return "__float_as_uint(" + component(vector, index) + ")";
  if (is_integer(dtype)) {
    const int count = kWordBytes / size_of(dtype);
    if (count == 1) return "(unsigned)" + component(vector, index);
    std::vector<Expr> elements;
    for (int i = 0; i < count; ++i) elements.push_back(shuffle(vector, vector, {index * count + i}));
    return value(autotune::word_of(elements, dtype));
  }
  // Elements that already have the type keep their bits.
  const bool is_copy =
      vector->op == Op::kLoad && buffers_[vector->tensor()].dtype == dtype && is_plain_zero(vector->fill());
  if (const int lanes = is_copy ? piece_lanes(vector) : 1; lanes > 1) {
    const Expr piece = piece_of(vector, 2 * index / lanes * lanes, lanes);
    return piece->op == Op::kLoad ? word_of_piece(piece, index % (lanes / 2)) : "0";
  }
  const auto half = [&](int which) -> std::string {
    if (!is_copy) return c_.encoded(dtype, component(vector, which));
    const Expr load = at_lane(vector, which);
    if (load->op != Op::kLoad) return "0";
    const std::string read = element(load->tensor(), load->offset());
    return is_true(load->guard()) ? read : fmt::format("({} ? {} : 0)", value(load->guard()), read);
  };
  const std::string low = half(2 * index);
  return fmt::format("({} | (unsigned){} << 16)", low, half(2 * index + 1));
}

void CValues::emit(const LoadWords& s) {
  // Any card with bfloat16 tensor cores can round a pair in one instruction.
  const bool rounds_pairs = s.dtype == DType::kBFloat16 &&
                            (s.source->op != Op::kLoad || buffers_[s.source->tensor()].dtype != s.dtype);
  for (int i = 0; i < std::ssize(s.words); ++i) {
    const std::string word =
        rounds_pairs
            ? c_.inline_ptx("pack_bfloat16", {component(s.source, 2 * i), component(s.source, 2 * i + 1)})
            : word_of(s.source, i, s.dtype);
    line(value(s.words[i]) + " = " + word + ";");
  }
  memo_.wrote_accumulator();
}

void CValues::write(const Expr& guard, const std::string& statement) {
  line((is_true(guard) ? "" : "if (" + value(guard) + ") ") + statement + ";");
}

std::string CValues::whole_store(const Store& s, const std::string& text) {
  if (is_multiple_of(at_lane(s.offset, 0), s.offset->lanes))
    return viewed_as(float_type(s.offset->lanes), s.buffer, s.offset) + " = " + text;
  return fmt::format(fmt::runtime(d_.unaligned_store), s.offset->lanes, address(s.buffer, s.offset), text);
}

std::string CValues::words_store(TensorId buffer, const Expr& offset, const std::vector<std::string>& words) {
  return viewed_as(words_type(words.size()), buffer, offset) + " = " + make_words(words);
}

void CValues::looped_store(const Store& s) {
  const int count = s.offset->lanes;
  const std::string stored = named(float_type(count), spread(s.value, count));
  const std::optional<Expr> whole = passes_whole(s.buffer, s.offset, s.guard);
  if (whole) plain_block("if (" + value(*whole) + ")", [&] { line(whole_store(s, stored) + ";"); });
  plain_block(whole ? "else" : "", [&] {
    const std::string lanes = lane_array(count);
    line(fmt::format(fmt::runtime(d_.unaligned_store), count, lanes, stored) + ";");
    lane_loop(count, [&](const std::string& index, const auto& in_lane) {
      write(in_lane(s.guard), element(s.buffer, in_lane(s.offset)) + " = " +
                                  c_.encoded(buffers_[s.buffer].dtype, lanes + "[" + index + "]"));
    });
  });
}

void CValues::store_in_pieces(const Store& s, int lanes) {
  const DType dtype = buffers_[s.buffer].dtype;
  const int per_word = kWordBytes / size_of(dtype);
  for (int first = 0; first < s.offset->lanes; first += lanes) {
    const Expr guard = piece_of(s.guard, first, lanes);
    if (is_false(guard)) continue;
    std::vector<std::string> words;
    for (int i = first; i < first + lanes; i += per_word)
      words.push_back(word_of(s.value, i / per_word, dtype));
    write(guard, words_store(s.buffer, piece_of(s.offset, first, lanes), words));
  }
}

void CValues::emit(const StoreWords& s) {
  std::vector<std::string> words;
  for (const Expr& word : s.words) words.push_back(value(word));
  line(words_store(s.buffer, s.offset, words) + ";");
  memo_.wrote_buffer(s.buffer);
}

void CValues::emit(Store s) {
  const DType dtype = buffers_[s.buffer].dtype;
  s.value = cast(s.value, arithmetic_type(dtype));
  const int lanes = s.offset->lanes;
  if (moves_whole(s.buffer, s.offset, s.guard)) {
    write(s.guard, whole_store(s, spread(s.value, lanes)));
  } else if (const int piece = piece_lanes(s.buffer, dtype, s.offset, s.guard); piece > 1) {
    store_in_pieces(s, piece);
  } else if (lanes >= kLoopedLanes && lanes <= d_.widest_vector && s.value->type == DType::kFloat32) {
    looped_store(s);
  } else {
    for (int i = 0; i < lanes; ++i) {
      const Expr guard = at_lane(s.guard, i);
      if (is_false(guard)) continue;
      const std::string text = c_.encoded(dtype, component(s.value, i));
      write(guard, element(s.buffer, at_lane(s.offset, i)) + " = " + text);
    }
  }
  memo_.wrote_buffer(s.buffer);
}

}  // namespace autotune
