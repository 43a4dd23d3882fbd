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
// ranges do not tell which it is, or the total is data, the shape that the file gives does. Failing that, a
// past whose length varies is one that grows.
Dim present_length(Inference& op, const Dim& capacity, const Dim& added) {
  if (op.node.integer("sliding_window_cache", 0) != 0) return capacity;
  const Dims stored = op.stored_shape(1).value_or(Dims());
  const auto is_stored = [&](const Dim& length) { return stored.size() == 4 && stored[2] == length; };
  Dim grown = capacity + added;
  if (!op.has_dims(kGqaTotal)) {
    if (capacity != 0 && is_stored(capacity)) return capacity;
    if (capacity == 0 || is_stored(grown) || !capacity.is_fixed()) return grown;
  }
  const Dim total = op.dim(kGqaTotal);
  const std::string complaint =
      fmt::format("its total_sequence_length is {}, but must be the past's {} rows and the {} new ones",
                  total, capacity, added);
  const Expr fits = at_least(capacity, total);
  if (is_true(fits) || (!is_false(fits) && is_stored(capacity))) {
    op.require_sizes(all_of({fits, at_least(total, added)}),
                     complaint + ", or hold those and fit in the past");
    op.set_dim("total_length", total);
    return capacity;
  }
  op.require_equal(grown, total, total.is_fixed() ? complaint + ", or fit in the past" : complaint);
  op.set_dim("total_length", grown);
  return grown;
}

void infer_group_query(Inference& op) {
  const int64_t heads = op.node.integer("num_heads"), kv_heads = op.node.integer("kv_num_heads");
  require(heads > 0 && kv_heads > 0 && heads % kv_heads == 0, "{} heads of queries cannot share {} of keys",
          heads, kv_heads);
  const bool is_packed = !op.has(kGqaKey), has_past = op.has(kGqaPastKey);
  const Dims q =
      dims_by_heads(op.shape(kGqaQuery, 3, 3), is_packed ? (Dim(kv_heads) * 2 + heads).fixed() : heads);
  const Dim capacity = has_past ? op.shape(kGqaPastKey, 4, 4)[2] : 0;
  const Dims cache{q[0], kv_heads, present_length(op, capacity, q[2]), q[3]};
  op.set_dim("present_length", cache[2]);
  op.yield({q[0], q[2], heads * q[3]});
  op.yield(cache, op.type(has_past ? kGqaPastKey : kGqaQuery));
  op.yield(cache, op.type(has_past ? kGqaPastKey : kGqaQuery));
  op.yield({q[0], heads, q[2], op.has_dims(kGqaTotal) ? op.dim(kGqaTotal) : cache[2]});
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
        present_(op.node.dim("present_length")),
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
    if (slides_) {
      const auto [keys, values] = slide(key, value);
      attend_to(query, keys, values);
    } else {
      append_and_attend(query, key, value);
    }
  }

 private:
  ValueId number(const Dim& n) { return position_value(op_, n); }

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
    require(count_of(op_.shape(given)) == 1, "its total_sequence_length is not a single number");
    if (op_.node.has("total_length")) {
      least_total_ = most_total_ = op_.node.dim("total_length");
      total_ = number(most_total_);
    } else {
      bound_total();
      total_ =
          op_.cast(op_.within(op_.reshape(given, {}), least_total_, most_total_, "total_sequence_length"),
                   DType::kInt32);
    }
    is_prompt_ = op_.apply("Equal", {total_, number(tokens_)});
  }

  void bound_total() {
    least_total_ = present_ != capacity_ ? present_ : tokens_;
    most_total_ = slides_ ? Dim(kMostPositions) : present_;
    if (!op_.has(kGqaBias) || least_total_ == most_total_) return;
    const Dim columns = op_.shape(input_of_rank(op_, kGqaBias, 4))[3];
    op_.require_sizes(
        all_of({at_least(columns, least_total_), at_least(most_total_, columns)}),
        fmt::format("its bias has {} columns, but needs from {} to {}", columns, least_total_, most_total_));
    least_total_ = most_total_ = columns;
  }

  void read_lengths() {
    const ValueId given = integer_input(op_, kGqaSeqlens);
    op_.require_equal(
        batch_, count_of(op_.shape(given)),
        fmt::format("its seqlens_k has the shape {} for a batch of {}", list_text(op_.shape(given)), batch_));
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

  void attend_to(ValueId query, ValueId keys, ValueId values) {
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

  // The cache keeps a prompt's padding, but a weight of 0 would not get rid of a NaN in it. So the values
  // get theirs only after they have been read.
  void append_and_attend(ValueId query, ValueId key, ValueId value) {
    const ValueId end = op_.apply("Add", {start_, number(tokens_)});
    const auto appended = [&](ValueId rows, ValueId cache) {
      return capacity_ == 0 ? rows : updated(rows, cache, end, present_);
    };
    const bool may_be_padded = tokens_.most() > 1 && !is_false(at_least(tokens_, least_total_));
    const ValueId keys = appended(key, past(kGqaPastKey, key)), old_values = past(kGqaPastValue, value);
    const ValueId values =
        may_be_padded ? updated(value, old_values, length_, present_) : appended(value, old_values);
    attend_to(query, op_.slice(keys, 2, 0, most_total_), op_.slice(values, 2, 0, most_total_));
    op_.yield(keys, 1);
    op_.yield(may_be_padded ? appended(value, values) : values, 2);
  }

  // A full cache drops its oldest rows, so many at once that a window's are left. From here on, positions
  // count from the past's first row. Yields the present, and returns the keys and the values to attend to.
  std::array<ValueId, 2> slide(ValueId key, ValueId value) {
    const int64_t size = op_.node.integer("local_window_size", -1);
    require(size > 0 && size <= capacity_.fixed(), "a sliding cache of {} rows does not suit a window of {}",
            capacity_, size);
    const ValueId at_once = number(capacity_ - size + 1);
    const auto dropped = [&](ValueId count) {
      const ValueId excess = op_.apply("Max", {op_.apply("Sub", {count, number(size)}), number(0)});
      return op_.apply("Mul", {op_.apply("Div", {excess, at_once}), at_once});
    };
    const ValueId before = dropped(start_), after = dropped(length_);
    const ValueId shift = op_.apply("Sub", {after, before}), kept = op_.apply("Sub", {length_, after});
    start_ = op_.apply("Sub", {start_, before});
    length_ = op_.apply("Sub", {length_, before});
    const std::array all = {updated(key, past(kGqaPastKey, key), length_, capacity_ + tokens_),
                            updated(value, past(kGqaPastValue, value), length_, capacity_ + tokens_)};
    for (size_t i = 0; i < all.size(); ++i)
      op_.yield(op_.apply("autotune.ShiftCache", {all[i], shift, kept}, {{"length", capacity_.fixed()}}),
                1 + i);
    return all;
  }

  ValueId past(size_t input, ValueId rows) {
    const Shape shape{batch_, kv_heads_, capacity_, op_.shape(rows)[3]};
    const ValueId cache =
        op_.has(input) ? input_of_shape(op_, input, shape) : op_.filled(0, op_.type(rows), shape);
    require(op_.type(cache) == op_.type(rows), "a cache of {} for {} is not covered",
            name_of(op_.type(cache)), name_of(op_.type(rows)));
    return cache;
  }

  // Rows from `end` on are zeros, whatever the past holds there.
  ValueId updated(ValueId rows, ValueId cache, ValueId end, const Dim& length) {
    return op_.apply("autotune.UpdateCache", {rows, cache, start_, end}, {{"length", dim_attribute(length)}});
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
  Dim batch_;
  Dim tokens_;
  Dim capacity_;  // the past's rows
  Dim present_;
  bool slides_;
  // What the shapes allow the total to be.
  Dim least_total_;
  Dim most_total_;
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
