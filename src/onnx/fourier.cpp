#include "onnx/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace autotune::graph {
namespace {

using Complex = std::complex<double>;
using Complexes = std::vector<Complex>;

// Up to here one product is faster than two and the pass between them.
constexpr int64_t kLongestUnsplit = 128;
// Large enough for a product to run near its peak, so that few passes over memory are needed.
constexpr double kUsualRadix = 48;
// Its matrix takes 4 MiB.
constexpr int64_t kLargestPrimeRadix = 512;

// The largest first.
Ints prime_factors(int64_t number) {
  Ints factors;
  for (int64_t prime = 2; prime * prime <= number; ++prime) {
    for (; number % prime == 0; number /= prime) factors.push_back(prime);
  }
  if (number > 1 || factors.empty()) factors.push_back(number);
  std::ranges::reverse(factors);
  return factors;
}

// Factors of about equal size. The largest is last, as it is the width of the product before it.
Ints radices_of(int64_t length) {
  if (length <= kLongestUnsplit) return {length};
  Ints radices(static_cast<size_t>(std::ceil(std::log(real(length)) / std::log(kUsualRadix))), 1);
  for (const int64_t prime : prime_factors(length)) *std::ranges::min_element(radices) *= prime;
  std::erase(radices, 1);
  std::ranges::sort(radices);
  return radices;
}

// The transform as a real matrix: [parts of an input, inputs, outputs, parts of an output].
ValueId fourier_matrix(Expansion& op, ElementType type, int64_t parts, int64_t inputs,
                       const FourierSpec& spec) {
  return op.calculated({parts, inputs, spec.outputs, spec.is_real ? 1 : 2}, type, [=] {
    Reals elements;
    for (int64_t row = 0; row < parts * inputs; ++row) {
      for (int64_t output = 0; output < spec.outputs; ++output) {
        const Complex root = root_of_unity(spec.sign * (row % inputs) * output, spec.length);
        elements.push_back(row < inputs ? root.real() : -root.imag());
        if (!spec.is_real) elements.push_back(row < inputs ? root.imag() : root.real());
      }
    }
    return elements;
  });
}

// `x` is [rows, outer, 1 or 2, inner], with the parts third, and the factors are [outer, inner].
ValueId complex_product(Expansion& op, ValueId x, const std::function<Complexes()>& factors) {
  const int64_t outer = op.shape(x)[1].fixed(), inner = op.shape(x)[3].fixed();
  // (a + ib)(c + is) is (a, b) * c + (b, a) * (-s, s). The table has -s, s and c.
  const ValueId table = op.calculated({outer, 3, inner}, op.type(x), [=] {
    Reals elements(outer * 3 * inner);
    for (int64_t i = 0; const Complex& factor : factors()) {
      const int64_t first = i / inner * 3 * inner + i % inner;
      elements[first] = -factor.imag();
      elements[first + inner] = factor.imag();
      elements[first + 2 * inner] = factor.real();
      ++i;
    }
    return elements;
  });
  const auto backwards = [&](ValueId whole, int64_t axis, int64_t count) {
    return op.apply("Slice", {whole, op.ints({-1}), op.ints({-1 - count}), op.ints({axis}), op.ints({-1})});
  };
  if (op.shape(x)[2] == 1) return op.apply("Mul", {x, backwards(table, 1, 2)});
  return op.apply("Add", {op.apply("Mul", {x, op.slice(table, 1, 2, 3)}),
                          op.apply("Mul", {backwards(x, 2, 2), op.slice(table, 1, 0, 2)})});
}

// `x` is [rows, parts, inputs, rest]. Transforms along its inputs, and applies the twiddle factors. That
// leaves a transform of the length `rest` for each row and output: [rows * radix, 2, rest].
ValueId decimate(Expansion& op, ValueId x, int64_t radix, int sign) {
  const Dim rows = op.shape(x)[0];
  const Ints row = fixed(part_of(op.shape(x), 1));
  const int64_t depth = row[0] * row[1], rest = row[2];
  const ValueId matrix = fourier_matrix(op, op.type(x), row[0], row[1], {radix, radix, sign});
  const ValueId sums = op.apply("MatMul", {op.reshape(op.transpose(matrix, {2, 3, 0, 1}), {2 * radix, depth}),
                                           op.reshape(x, {rows, depth, rest})});
  const ValueId turned = complex_product(op, op.reshape(sums, {rows, radix, 2, rest}), [=] {
    Complexes twiddles;
    for (int64_t i = 0; i < radix * rest; ++i)
      twiddles.push_back(root_of_unity(sign * (i / rest) * (i % rest), radix * rest));
    return twiddles;
  });
  return op.reshape(turned, {rows * radix, 2, rest});
}

// Along the last two axes of `x`, which are the inputs and their parts in either order.
ValueId direct_transform(Expansion& op, ValueId x, bool has_parts_last, const FourierSpec& spec) {
  const Dim rows = op.shape(x)[0];
  const Ints row = fixed(part_of(op.shape(x), 1));
  const int64_t depth = row[0] * row[1], width = spec.outputs * (spec.is_real ? 1 : 2);
  const ValueId matrix =
      has_parts_last ? op.transpose(fourier_matrix(op, op.type(x), row[1], row[0], spec), {1, 0, 2, 3})
                     : fourier_matrix(op, op.type(x), row[0], row[1], spec);
  const ValueId sums = op.apply("MatMul", {op.reshape(x, {rows, depth}), op.reshape(matrix, {depth, width})});
  return op.reshape(sums, {rows, spec.outputs, width / spec.outputs});
}

// Real and imaginary parts lie in rows of their own, so that all passes but the last run along memory.
ValueId cooley_tukey(Expansion& op, ValueId x, const FourierSpec& spec) {
  const Ints radices = radices_of(spec.length);
  if (radices.size() == 1) return direct_transform(op, x, /*has_parts_last=*/true, spec);
  const Dim rows = op.shape(x)[0];
  const int64_t inputs = op.shape(x)[1].fixed();
  const int64_t missing = round_up(inputs, spec.length / radices[0]) - inputs;
  if (missing > 0) x = op.apply("Pad", {x, op.ints({0, 0, 0, 0, missing, 0})});
  x = op.transpose(x, {0, 2, 1});
  Ints digits = part_of(radices, 0, std::ssize(radices) - 1);
  int64_t rest = spec.length;
  for (const int64_t radix : digits) {
    rest /= radix;
    const Shape shape = op.shape(x);
    x = decimate(op, op.reshape(x, {shape[0], shape[1], shape[2] / rest, rest}), radix, spec.sign);
  }
  digits.push_back(ceil_div(spec.outputs, spec.length / rest));
  x = direct_transform(op, x, /*has_parts_last=*/false, {rest, digits.back(), spec.sign, spec.is_real});

  // Each pass has found one digit of the output's index, the lowest first.
  const Dim parts = op.shape(x)[2];
  Ints order = all_axes(std::ssize(digits) + 2);
  std::reverse(order.begin() + 1, order.end() - 1);
  x = op.transpose(op.reshape(x, Shape{rows} + dims_of(digits) + Shape{parts}), order);
  return op.slice(op.reshape(x, {rows, count_of(dims_of(digits)), parts}), 1, 0, spec.outputs);
}

// The forward transform of a constant whose length is a power of two. `roots` are the powers of some root of
// unity, of which every `step`th is for this length.
Complexes spectrum_of(Complexes signal, const Complexes& roots, size_t step = 1) {
  const size_t half = signal.size() / 2;
  if (half == 0) return signal;
  Complexes even(half), odd(half);
  for (size_t i = 0; i < half; ++i) {
    even[i] = signal[i] + signal[half + i];
    odd[i] = (signal[i] - signal[half + i]) * roots[i * step];
  }
  even = spectrum_of(std::move(even), roots, 2 * step);
  odd = spectrum_of(std::move(odd), roots, 2 * step);
  for (size_t i = 0; i < signal.size(); ++i) signal[i] = (i % 2 == 0 ? even : odd)[i / 2];
  return signal;
}

Complexes chirp_of(int64_t count, const FourierSpec& spec) {
  Complexes chirp;
  for (int64_t i = 0; i < count; ++i) chirp.push_back(root_of_unity(spec.sign * i * i, 2 * spec.length));
  return chirp;
}

// As 2jk is j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with
// one. The convolution is done by transforms of a convenient length.
ValueId bluestein(Expansion& op, ValueId x, const FourierSpec& spec) {
  const int64_t inputs = op.shape(x)[1].fixed();
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(inputs + spec.outputs - 1)));
  const auto times = [&](ValueId value, const std::function<Complexes()>& factors) {
    const Shape shape = op.shape(value);
    return op.reshape(complex_product(op, op.reshape(value, shape + Shape{1}), factors),
                      {shape[0], shape[1], 2});
  };
  x = cooley_tukey(op, times(x, [=] { return chirp_of(inputs, spec); }), {length, length, -1});
  x = times(x, [=] {
    const Complexes chirp = chirp_of(std::max(inputs, spec.outputs), spec);
    Complexes filter(length), roots;
    for (int64_t lag = 1 - inputs; lag < spec.outputs; ++lag)
      filter[(lag + length) % length] = std::conj(chirp[std::abs(lag)]) / real(length);
    for (int64_t i = 0; i < length / 2; ++i) roots.push_back(root_of_unity(-i, length));
    return spectrum_of(std::move(filter), roots);
  });
  x = times(cooley_tukey(op, x, {length, spec.outputs, 1}), [=] { return chirp_of(spec.outputs, spec); });
  return op.slice(x, 2, 0, spec.is_real ? 1 : 2);
}

}  // namespace

std::complex<double> root_of_unity(int64_t power, int64_t order) {
  const int64_t quarters = 4 * ((power % order + order) % order);
  Complex root = std::polar(1.0, std::numbers::pi / 2 * real(quarters % order) / real(order));
  for (int64_t turn = 0; turn < quarters / order; ++turn) root = {-root.imag(), root.real()};
  return root;
}

ValueId fourier_transform(Expansion& op, ValueId x, const FourierSpec& spec) {
  require(spec.length <= kLongestTransform, "its length is {}, and the most is {}", spec.length,
          kLongestTransform);
  return prime_factors(spec.length)[0] <= kLargestPrimeRadix ? cooley_tukey(op, x, spec)
                                                             : bluestein(op, x, spec);
}

}  // namespace autotune::graph
