// Fourier transforms, their windows, and the mel scale.

#include <cmath>

#include "onnx/fourier.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

// Gives the node its output, and returns true, if there is nothing to transform.
bool yields_only_zeros(Expansion& op) {
  const ValueId x = op.input(0);
  require_real(op.type(x));
  const Shape shape = op.shape(op.node.output(0));
  if (count_of(op.shape(x)) != 0 && count_of(shape) != 0) return false;
  op.yield(op.filled(0, op.type(x), shape));
  return true;
}

void require_parts(int64_t parts) {
  require(parts == 1 || parts == 2, "its input's last extent is {}, not 1 for real or 2 for complex numbers",
          parts);
}

void infer_dft(Inference& op) {
  Dims shape = op.shape(0, 2);
  require_parts(shape.back().fixed());
  const int64_t axis = positive_axis(op.has(2) ? op.integer(2) : -2, op.rank(0));
  require(axis + 1 < op.rank(0), "its axis is the last, which holds the real and imaginary parts");
  const bool onesided = op.settle_integer("onesided", 0) != 0;
  const bool to_real = op.settle_integer("inverse", 0) != 0 && onesided;
  const int64_t length = op.has(1) ? op.integer(1) : (to_real ? 2 * (shape[axis] - 1) : shape[axis]).fixed();
  require(length > 0, "its length is {}", length);
  op.set("axis", axis);
  op.set("length", length);
  op.keep_inputs(1);
  shape[axis] = onesided && !to_real ? length / 2 + 1 : length;
  shape.back() = to_real ? 1 : 2;
  op.yield(shape);
}

// Each bin of half a spectrum stands for its mirror image too, unless it is its own, and then it is real.
ValueId with_mirror_images(Expansion& op, ValueId spectrum, int64_t length) {
  const int64_t bins = op.shape(spectrum)[1].fixed();
  return op.apply("Mul", {spectrum, op.calculated({bins, 2}, op.type(spectrum), [=] {
                            Reals weights(2 * bins, 2);
                            for (int64_t bin = 0; bin < bins; ++bin) {
                              if (2 * bin % length != 0) continue;
                              weights[2 * bin] = 1;
                              weights[2 * bin + 1] = 0;
                            }
                            return weights;
                          })});
}

void expand_dft(Expansion& op) {
  if (yields_only_zeros(op)) return;
  const int64_t axis = op.node.integer("axis"), length = op.node.integer("length");
  const bool inverse = op.node.integer("inverse") != 0, onesided = op.node.integer("onesided") != 0;
  const Shape given = op.shape(op.input(0)), made = op.shape(op.node.output(0));
  require(!onesided || given.back() == (inverse ? 2 : 1), "a one-sided {} takes {} numbers",
          inverse ? "inverse" : "transform", inverse ? "complex" : "real");
  const FourierSpec spec{length, made[axis].fixed(), inverse ? 1 : -1, inverse && onesided};
  const Dim kept = min(given[axis], spec.is_real ? length / 2 + 1 : length);
  const int64_t inputs = kept.most();
  const Dim before = count_of(part_of(given, 0, axis));
  const Dim after = count_of(part_of(given, axis + 1, std::ssize(given) - 1));

  ValueId x = op.slice(op.widened(op.input(0)), axis, 0, kept);
  if (kept != inputs) x = op.apply("Pad", {x, op.dims({0, inputs - kept}), kAbsent, op.ints({axis})});
  x = op.transpose(op.reshape(x, {before, inputs, after, given.back()}), {0, 2, 1, 3});
  x = op.reshape(x, {before * after, inputs, given.back()});
  x = fourier_transform(op, spec.is_real ? with_mirror_images(op, x, length) : x, spec);
  if (inverse) x = op.apply("Div", {x, op.scalar(real(length), op.type(x))});
  x = op.transpose(op.reshape(x, {before, after, spec.outputs, made.back()}), {0, 2, 1, 3});
  op.yield(op.reshape(x, made));
}

Dim frames_in(const Operation& node, const Dim& samples) {
  return max((samples - node.integer("length")) / node.integer("step") + 1, 0);
}

// Exporters leave out the last axis of a real signal.
void infer_stft(Inference& op) {
  const Dims signal = op.shape(0, 2, 3);
  if (signal.size() == 3) require_parts(signal[2].fixed());
  const int64_t step = op.integer(1);
  const int64_t length = op.has(3) ? op.integer(3) : (op.has(2) ? op.shape(2, 1, 1)[0] : signal[1]).fixed();
  op.require_sizes(all_of({Expr::boolean(step > 0 && length > 0), at_least(signal[1], length)}),
                   fmt::format("frames of {}, {} apart, do not fit {} samples", length, step, signal[1]));
  op.set("step", std::min(step, signal[1].most()));
  op.set("length", length);
  const int64_t bins = op.settle_integer("onesided", 1) != 0 ? length / 2 + 1 : length;
  op.yield({signal[0], frames_in(op.node, signal[1]), bins, 2});
}

void expand_stft(Expansion& op) {
  if (yields_only_zeros(op)) return;
  const int64_t length = op.node.integer("length");
  const Shape given = op.shape(op.input(0)), made = op.shape(op.node.output(0));
  const int64_t parts = given.size() == 3 ? given[2].fixed() : 1;
  require(parts == 1 || op.node.integer("onesided") == 0, "a one-sided transform takes real numbers");
  const ValueId signal = op.reshape(op.widened(op.input(0)), {given[0], given[1], parts});
  ValueId frames =
      op.apply("autotune.Frames", {signal}, {{"length", length}, {"step", op.node.integer("step")}});
  if (op.has(2)) {
    const ValueId window = op.input(2);
    require(fixed(op.shape(window)) == Ints{length},
            "its window has the shape {}, but its frames have {} samples", list_text(op.shape(window)),
            length);
    require(op.type(window) == op.type(op.input(0)), "its signal and its window differ in type");
    frames = op.apply("Mul", {frames, op.reshape(op.widened(window), {length, 1})});
  }
  frames = op.reshape(frames, {made[0] * made[1], length, parts});
  op.yield(op.reshape(fourier_transform(op, frames, {length, made[2].fixed()}), made));
}

// From [batch, samples, parts] to [batch, frames, length, parts].
void infer_frames(Inference& op) {
  const Dims signal = op.shape(0);
  op.yield({signal[0], frames_in(op.node, signal[1]), op.node.integer("length"), signal[2]});
}

void define_frames(const Definition& op) {
  op.store.store_unless_view(*op.input(0));
  op.yield_moved([signal = op.input(0), step = op.node.integer("step")](const Indices& i) {
    return signal->at({i[0], i[1] * step + i[2], i[3]});
  });
}

ElementType output_type_of(const Inference& op) { return op.type_named("output_datatype", DType::kFloat32); }

// `weight` is given the cosine of the place's phase.
OperatorRow window_row(std::string_view name, const std::string& coefficients,
                       double (*weight)(const Operation& node, double cosine)) {
  const auto definition = [weight](const Definition& op) {
    const int64_t size = op.shape()[0].fixed(),
                  period = op.node.integer("periodic", 1) != 0 ? size : size - 1;
    require(period > 0, "a symmetric window of one element is not defined");
    require(size <= kLongestTransform, "its size is {}, and the most is {}", size, kLongestTransform);
    Reals weights;
    for (int64_t i = 0; i < size; ++i) weights.push_back(weight(op.node, root_of_unity(i, period).real()));
    const DType dtype = is_float(op.dtype()) ? op.dtype() : DType::kFloat64;
    op.yield(op.store.table(op.node.name, {size}, Literal::of_reals(weights, {size}, dtype).elements()));
  };
  return {name, coefficients + "output_datatype periodic=0|1",
          [](Inference& op) { op.yield({op.integer(0)}, output_type_of(op)); }, definition, Takes::kNumbers};
}

double hann(const Operation& /*node*/, double cosine) { return (1 - cosine) / 2; }

double hamming(const Operation& node, double cosine) {
  return node.real("alpha", 0.54) - node.real("beta", 0.46) * cosine;
}

// 0.42 - 0.5 cos x + 0.08 cos 2x, in a form that is exact at the ends and in the middle.
double blackman(const Operation& node, double cosine) {
  return hann(node, cosine) * (1 - 0.32 * (1 + cosine));
}

void infer_mel_weights(Inference& op) {
  require(op.integer(1) >= 0, "its dft_length is {}", op.integer(1));
  op.yield({op.integer(1) / 2 + 1, op.integer(0)}, output_type_of(op));
}

// The bins at which the triangles have their corners, evenly spaced in mels. As in ONNX's reference and its
// runtimes, the last is one step short of the upper edge.
FieldPtr mel_corners(const Definition& op) {
  constexpr double kKneeHertz = 700;
  const auto number = [&](size_t input) {
    require(op.input(input)->elements() == 1, "input {} should have one element", input);
    return cast(op.input(input)->only_element(), DType::kFloat64);
  };
  const Expr lowest = call(Function::kLog1p, number(3) / kKneeHertz);
  const int64_t count = op.shape()[1].fixed() + 2;
  const Expr step = (call(Function::kLog1p, number(4) / kKneeHertz) - lowest) / real(count);
  FieldPtr corners = derive(
      {op.input(3)}, {count}, [=, length = number(1), rate = number(2), edge = number(3)](const Indices& i) {
        const Expr mel = lowest + cast(i[0], DType::kFloat64) * step;
        const Expr hertz = select(less(i[0], 1), edge, call(Function::kExpm1, mel) * kKneeHertz);
        return select(at_least(step, 0.0), call(Function::kFloor, (length + 1.0) * hertz / rate),
                      constant(-1, DType::kFloat64));
      });
  corners->dtype = DType::kFloat64;
  op.store.store(*corners);
  op.forbid(
      corners,
      [bins = real(op.shape()[0].fixed())](const Expr& bin) {
        return logical_not(all_of({at_least(bin, 0.0), at_least(bins, bin)}));
      },
      "its edges must rise, and lie between 0 and half the sample rate");
  return corners;
}

void define_mel_weights(const Definition& op) {
  op.yield([corners = mel_corners(op)](const Indices& i) {
    const Expr bin = cast(i[0], DType::kFloat64);
    const Expr peak = corners->at({i[1] + 1});
    const Expr foot = select(less(bin, peak), corners->at({i[1]}), corners->at({i[1] + 2}));
    const Expr distance = call(Function::kAbs, bin - peak), width = call(Function::kAbs, foot - peak);
    return select(less(distance, width), (width - distance) / width, cast(equal(bin, peak), DType::kFloat64));
  });
}

}  // namespace

OperatorRows signal_operators() {
  return {
      expanded("DFT", "inverse=0|1 onesided=0|1", infer_dft, expand_dft),
      expanded("STFT", "onesided=0|1", infer_stft, expand_stft),
      {"autotune.Frames", "length step", infer_frames, define_frames},
      window_row("HannWindow", "", hann),
      window_row("HammingWindow", "alpha beta ", hamming),
      window_row("BlackmanWindow", "", blackman),
      {"MelWeightMatrix", "output_datatype", infer_mel_weights, define_mel_weights, Takes::kNumbers},
  };
}

}  // namespace autotune::graph
