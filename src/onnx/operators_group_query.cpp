// ONNX Runtime's GroupQueryAttention: causal attention over a cache that may have rows to spare.
//
// `seqlens_k` is the number of tokens after this call, less one, for each row of the batch. It places the new
// tokens at the end of those. A call whose `total_sequence_length` is only that of the new tokens is a
// prompt: they start at 0, and may end in padding.

#include <array>

#include "onnx/attention.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

enum GroupQueryInput : uint8_t {
  kGqaQuery,
  kGqaKey,
  kGqaValue,
  kGqaPastKey,
  kGqaPastValue,
  kGqaSeqlens,
  kGqaTotal,
  kGqaCos,
  kGqaSin,
  kGqaPositions,
  kGqaBias,
  kGqaSinks,
  kGqaKeyScale,
  kGqaValueScale,
  kGqaQueryNorm,
  kGqaKeyNorm,
  kGqaQueryLengths,
};

// The present is as long as the past if that has room for the total, and is otherwise the total. Where the
// total is known only in a call, the shape that the file gives tells which it is.
Dim present_length(Inference& op, Dim capacity, Dim added) {
  if (op.node.integer("sliding_window_cache", 0) != 0) return capacity;
  if (!op.known(kGqaTotal)) {
    if (capacity == 0) return added;
    const Dims stored = op.stored_shape(1).value_or(Dims());
    if (stored.size() == 4 && (stored[2] == capacity || stored[2] == capacity + added)) return stored[2];
  }
  const Dim total = op.integer(kGqaTotal);
  require(total == capacity + added || (total >= added && total <= capacity),
          "its total_sequence_length is {}, but must be the past's {} rows and the {} new ones, or fit in "
          "the past",
          total, capacity, added);
  return std::max(total, capacity);
}

void infer_group_query(Inference& op) {
  const Dim heads = op.node.integer("num_heads"), kv_heads = op.node.integer("kv_num_heads");
  require(heads > 0 && heads.is_multiple_of(kv_heads), "{} heads of queries cannot share {} of keys", heads,
          kv_heads);
  const bool is_packed = !op.has(kGqaKey), has_past = op.has(kGqaPastKey);
  const Dims q = dims_by_heads(op.shape(kGqaQuery, 3, 3), (is_packed ? heads + 2 * kv_heads : heads).fixed());
  Dims cache = has_past ? op.shape(kGqaPastKey, 4, 4) : Dims{q[0], kv_heads, 0, q[3]};
  cache[2] = present_length(op, cache[2], is_packed ? q[2] : op.shape(kGqaKey, 3, 3)[1]);
  op.set("present_length", cache[2].fixed());
  op.yield({q[0], q[2], heads * q[3]});
  op.yield(cache, op.type(has_past ? kGqaPastKey : kGqaQuery));
  op.yield(cache, op.type(has_past ? kGqaPastKey : kGqaQuery));
  op.yield({q[0], heads, q[2], op.known(kGqaTotal) ? op.integer(kGqaTotal) : cache[2]});
}

class GroupQueryExpansion {
 public:
  explicit GroupQueryExpansion(Expansion& op)
      : op_(op),
        heads_(op.node.integer("num_heads")),
        kv_heads_(op.node.integer("kv_num_heads")),
        batch_(op.shape(op.input(kGqaQuery))[0]),
        tokens_(op.shape(op.input(kGqaQuery))[1]),
        capacity_(op.has(kGqaPastKey) ? op.shape(op.input(kGqaPastKey))[2] : 0),
        present_(op.node.integer("present_length")),
        slides_(op.node.integer("sliding_window_cache", 0) != 0) {}

  void run() && {
    refuse_uncovered();
    read_total();
    read_lengths();
    auto [query, key, value] = operands();
    if (op_.has(kGqaQueryNorm) || op_.has(kGqaKeyNorm)) {
      query = normalized(query, kGqaQueryNorm, "q_norm_epsilon");
      key = normalized(key, kGqaKeyNorm, "k_norm_epsilon");
    }
    if (op_.node.integer("do_rotary", 0) != 0) rotate(query, key);
    const auto [keys, values] = slides_ ? slide(key, value) : append(key, value);

    AttentionSpec spec{.query = op_.widened(query),
                       .key = op_.widened(keys),
                       .value = op_.widened(values),
                       .scale = scale_or_default(op_.node, op_.shape(query)[3]),
                       .softcap = op_.node.real("softcap", 0),
                       .bias = attention_bias_input(op_, kGqaBias, {batch_, heads_, tokens_, most_total_}),
                       .window = window(),
                       .sinks = sinks()};
    spec.zeroes_masked_rows = spec.bias != kAbsent || spec.window.left;
    op_.yield(join_heads(op_, attend(op_, spec).output));
  }

 private:
  ValueId number(int64_t n) { return op_.scalar(static_cast<double>(n), DType::kInt32); }

  void refuse_uncovered() const {
    require(!op_.has(kGqaQueryLengths), "its input query_seqlens is not covered");
    require(op_.node.integer("qk_output", 0) == 0, "'qk_output' is not covered");
    require(!op_.has(kGqaKeyScale) && !op_.has(kGqaValueScale), "a quantised cache is not covered");
    require(!slides_ || !op_.has(kGqaBias), "a bias on a sliding cache is not covered");
    for (const char* attribute : {"k_quant_type", "v_quant_type"})
      require(op_.node.text(attribute, "NONE") == "NONE", "a quantised cache is not covered");
    require(op_.has(kGqaKey) == op_.has(kGqaValue), "it has only one of key and value");
    require(op_.has(kGqaPastKey) == op_.has(kGqaPastValue), "it has only one of past_key and past_value");
  }

  void read_total() {
    const ValueId given = integer_input(op_, kGqaTotal);
    require(element_count(op_.shape(given)) == 1, "its total_sequence_length is not a single number");
    least_total_ = present_ > capacity_ ? present_ : tokens_;
    most_total_ = slides_ ? kMostPositions : present_;
    std::optional<double> exact = op_[given].scalar();
    if (!exact && op_.has(kGqaBias)) exact = op_.shape(input_of_rank(op_, kGqaBias, 4))[3];
    if (exact && *exact >= real(least_total_) && *exact <= real(most_total_))
      least_total_ = most_total_ = static_cast<int64_t>(*exact);
    const ValueId total =
        op_.within(op_.reshape(given, {}), least_total_, most_total_, "total_sequence_length");
    total_ = op_.cast(total, DType::kInt32);
    is_prompt_ = op_.apply("Equal", {total_, number(tokens_)});
  }

  void read_lengths() {
    const ValueId given = integer_input(op_, kGqaSeqlens);
    require(element_count(op_.shape(given)) == batch_, "its seqlens_k has the shape {} for a batch of {}",
            list_text(op_.shape(given)), batch_);
    const ValueId last = op_.cast(op_.reshape(given, {batch_}), DType::kInt64);
    const ValueId least = op_.apply("Where", {is_prompt_, number(0), number(tokens_ - 1)});
    const ValueId faults =
        op_.apply("Or", {op_.apply("Less", {last, op_.cast(least, DType::kInt64)}),
                         op_.apply("GreaterOrEqual", {last, op_.cast(total_, DType::kInt64)})});
    const std::string problem =
        "seqlens_k is out of range: it must be under total_sequence_length, and at "
        "least 0 for a prompt, or else the number of new tokens less 1";
    const ValueId checked = op_.apply("autotune.Assert", {last, faults}, {{"problem", problem}});
    length_ = op_.apply("Add", {op_.cast(checked, DType::kInt32), number(1)});
    start_ = op_.apply("Where", {is_prompt_, number(0), op_.apply("Sub", {length_, number(tokens_)})});
  }

  std::array<ValueId, 3> operands() {
    if (!op_.has(kGqaKey)) {
      const ValueId all = split_heads(op_, op_.input(kGqaQuery), heads_ + 2 * kv_heads_);
      return {op_.slice(all, 1, 0, heads_), op_.slice(all, 1, heads_, heads_ + kv_heads_),
              op_.slice(all, 1, heads_ + kv_heads_, heads_ + 2 * kv_heads_)};
    }
    const ValueId query = split_heads(op_, op_.input(kGqaQuery), heads_);
    const Shape shape{batch_, tokens_, kv_heads_ * op_.shape(query)[3]};
    return {query, split_heads(op_, input_of_shape(op_, kGqaKey, shape), kv_heads_),
            split_heads(op_, input_of_shape(op_, kGqaValue, shape), kv_heads_)};
  }

  ValueId normalized(ValueId heads, size_t weights, std::string_view own_epsilon) {
    const double epsilon = op_.node.real(own_epsilon, op_.node.real("qk_norm_epsilon", 1e-6));
    return op_.apply("RMSNormalization", {heads, input_of_shape(op_, weights, {op_.shape(heads)[3]})},
                     {{"epsilon", epsilon}});
  }

  void rotate(ValueId& query, ValueId& key) {
    const ValueId cos_table = input_of_rank(op_, kGqaCos, 2);
    const ValueId sin_table = input_of_shape(op_, kGqaSin, op_.shape(cos_table));
    const ValueId steps = positions_below(op_, tokens_);
    ValueId positions = op_.apply("Add", {op_.reshape(start_, {batch_, 1}), steps});
    if (op_.has(kGqaPositions)) {
      input_of_shape(op_, kGqaPositions, {batch_, tokens_});
      const ValueId given = op_.cast(integer_input(op_, kGqaPositions), DType::kInt64);
      // All the rows of a prompt count on from the very first position.
      const ValueId first = op_.slice(op_.slice(given, 0, 0, 1), 1, 0, 1);
      const ValueId counted = op_.apply("Add", {first, op_.cast(steps, DType::kInt64)});
      positions = op_.within(op_.apply("Where", {is_prompt_, counted, given}), 0, op_.shape(cos_table)[0] - 1,
                             "a position");
    }
    const ValueId cos = op_.apply("Gather", {cos_table, positions});
    const ValueId sin = op_.apply("Gather", {sin_table, positions});
    for (ValueId* x : {&query, &key})
      *x = rotate_pairs(op_, *x, cos, sin, op_.node.integer("rotary_interleaved", 0) != 0);
  }

  // These two yield the present, and return the keys and the values to attend to.
  std::array<ValueId, 2> append(ValueId key, ValueId value) {
    const ValueId end = op_.apply("Add", {start_, number(tokens_)});
    const ValueId keys = cached(key, kGqaPastKey, end, present_);
    ValueId values = cached(value, kGqaPastValue, end, present_);
    op_.yield(keys, 1);
    op_.yield(values, 2);
    // The cache keeps a prompt's padding, but a weight of 0 would not get rid of a NaN in it.
    if (tokens_ > 1 && least_total_ == tokens_) values = cached(value, kGqaPastValue, length_, present_);
    return {op_.slice(keys, 2, 0, most_total_), op_.slice(values, 2, 0, most_total_)};
  }

  // A full cache drops its oldest rows, so many at once that a window's are left. From here on, positions
  // count from the past's first row.
  std::array<ValueId, 2> slide(ValueId key, ValueId value) {
    const int64_t size = op_.node.integer("local_window_size", -1);
    require(size > 0 && size <= capacity_, "a sliding cache of {} rows does not suit a window of {}",
            capacity_, size);
    const ValueId at_once = number(capacity_ - size + 1);
    const auto dropped = [&](ValueId count) {
      const ValueId excess = op_.apply("Max", {op_.apply("Sub", {count, number(size)}), number(0)});
      return op_.apply("Mul", {op_.apply("Div", {excess, at_once}), at_once});
    };
    const ValueId before = dropped(start_), after = dropped(length_);
    const ValueId shift = op_.apply("Sub", {before, after}), kept = op_.apply("Sub", {length_, after});
    start_ = op_.apply("Sub", {start_, before});
    length_ = op_.apply("Sub", {length_, before});
    const std::array all = {cached(key, kGqaPastKey, length_, capacity_ + tokens_),
                            cached(value, kGqaPastValue, length_, capacity_ + tokens_)};
    for (size_t i = 0; i < all.size(); ++i) {
      op_.yield(op_.apply("autotune.UpdateCache", {all[i], op_.slice(all[i], 2, 0, 0), shift, kept},
                          {{"length", capacity_}}),
                1 + i);
    }
    return all;
  }

  // Rows from `end` on are zeros, whatever the past holds there.
  ValueId cached(ValueId rows, size_t past_input, ValueId end, int64_t length) {
    const Shape shape{batch_, kv_heads_, capacity_, op_.shape(rows)[3]};
    const ValueId past =
        op_.has(past_input) ? input_of_shape(op_, past_input, shape) : op_.filled(0, op_.type(rows), shape);
    require(op_.type(past) == op_.type(rows), "a cache of {} for {} is not covered", name_of(op_.type(past)),
            name_of(op_.type(rows)));
    if (capacity_ == 0 && end != length_) return rows;
    return op_.apply("autotune.UpdateCache", {rows, past, start_, end}, {{"length", length}});
  }

  KeyWindow window() const {
    const int64_t size = op_.node.integer("local_window_size", -1);
    const bool is_causal = op_.node.integer("causal", 1) != 0;
    require(size == -1 || (size > 0 && is_causal), "its local_window_size is {}", size);
    KeyWindow window{.offset = start_, .length = length_};
    if (size > 0) window.left = size - 1;
    if (is_causal) window.right = 0;
    return window;
  }

  ValueId sinks() {
    if (op_.has(kGqaSinks)) return op_.widened(input_of_shape(op_, kGqaSinks, {heads_}));
    if (op_.node.integer("smooth_softmax", 0) != 1) return kAbsent;
    return op_.widened(op_.filled(0, op_.type(op_.input(kGqaQuery)), {heads_}));
  }

  Expansion& op_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t batch_;
  int64_t tokens_;
  int64_t capacity_;  // the past's rows
  int64_t present_;
  bool slides_;
  // What the shapes allow the total to be.
  int64_t least_total_ = 0;
  int64_t most_total_ = 0;
  ValueId total_ = kAbsent;
  ValueId is_prompt_ = kAbsent;
  // For each row of the batch, where its new tokens start and how many it then has.
  ValueId start_ = kAbsent;
  ValueId length_ = kAbsent;
};

}  // namespace

OperatorRows group_query_operators() {
  return {
      expanded("com.microsoft.GroupQueryAttention",
               "causal=0|1 do_rotary=0|1 k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
               "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved=0|1 "
               "scale sliding_window_cache smooth_softmax=-1|0|1 softcap v_quant_type",
               infer_group_query, [](Expansion& op) { GroupQueryExpansion(op).run(); })};
}

}  // namespace autotune::graph
