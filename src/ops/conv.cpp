#include "ops/conv.h"

namespace autotune {
namespace {

// Where an output position meets the input, for one tap of the kernel.
struct Source {
  std::vector<Expr> position;
  std::vector<Expr> conditions;
};

Source source_of(const ConvSpec& conv, const std::vector<Axis>& outputs, const std::vector<Axis>& taps) {
  Source source;
  for (size_t i = 0; i < conv.window.size(); ++i) {
    const Slide& slide = conv.window[i];
    const Expr shift = taps[i].index() * slide.dilation - slide.pad_begin;
    if (conv.transposed) {
      const Expr stretched = outputs[i].index() - shift;
      source.position.push_back(stretched / slide.stride);
      source.conditions.push_back(equal(stretched % slide.stride, 0));
    } else {
      source.position.push_back(outputs[i].index() * slide.stride + shift);
    }
  }
  return source;
}

Expr has_input(const ConvSpec& conv, const Source& source) {
  std::vector<Expr> conditions = source.conditions;
  for (size_t i = 0; i < conv.window.size(); ++i)
    conditions.insert(conditions.end(),
                      {less(-1, source.position[i]), less(source.position[i], conv.window[i].size)});
  return all_of(conditions);
}

}  // namespace

Dims ConvSpec::output_size() const {
  Dims size;
  for (const Slide& slide : window) {
    size.push_back(transposed ? slide.transposed_output_size() : slide.output_size());
  }
  return size;
}

Dims ConvSpec::input_shape() const {
  return in_layout(layout, batch, {in_channels}, along(window, &Slide::size));
}

Dims ConvSpec::weight_shape() const {
  const Dims kernel = dims_of(along(window, &Slide::kernel));
  return transposed ? in_layout<Dim>(Layout::kChannelsFirst, in_channels, {out_channels / groups}, kernel)
                    : in_layout<Dim>(Layout::kChannelsFirst, out_channels, {in_channels / groups}, kernel);
}

Dims ConvSpec::output_shape() const { return in_layout(layout, batch, {out_channels}, output_size()); }

Dims ConvSpec::products() const {
  Dims extents = weight_shape();
  extents.push_back(batch);
  for (const Dim& extent : transposed ? along(window, &Slide::size) : output_size())
    extents.push_back(extent);
  return extents;
}

Compute compute_of(const ConvSpec& conv) {
  Compute compute;
  const Axis n{"n", conv.batch};
  const Axis g{"g", conv.groups};
  const Axis oc{"oc", conv.out_channels / conv.groups};
  const Axis ic{"ic", conv.in_channels / conv.groups};
  const std::vector<Axis> outputs = window_axes('o', conv.output_size());
  const std::vector<Axis> taps = window_axes('k', dims_of(along(conv.window, &Slide::kernel)));
  const Expr in_channel = g.index() * ic.extent + ic.index();
  const Expr out_channel = g.index() * oc.extent + oc.index();

  const Channel channel{out_channel, conv.out_channels};
  const Role role_of_weights = conv.constant_weights ? Role::kConstant : Role::kInput;
  const ProductOperands operands(compute, {"X", conv.input_shape(), Role::kInput, conv.dtype},
                                 {"W", conv.weight_shape(), role_of_weights, conv.dtype}, conv.integers,
                                 channel);
  const Source source = source_of(conv, outputs, taps);
  const Expr input = operands.input(in_layout(conv.layout, n.index(), {in_channel}, source.position),
                                    all_of(source.conditions));
  const Expr weight =
      operands.weight(in_layout(Layout::kChannelsFirst, conv.transposed ? in_channel : out_channel,
                                {conv.transposed ? oc.index() : ic.index()}, indices_of(taps)));
  Stage stage{.spatial = in_layout(conv.layout, n, {g, oc}, outputs),
              .indices = in_layout(conv.layout, n.index(), {out_channel}, indices_of(outputs)),
              .reduce = taps,
              .body = input * weight};
  if (!conv.finite_weights) {
    const Expr zero = constant(0, weight->dtype());
    stage.body = select(has_input(conv, source), stage.body, conv.transposed ? zero : zero * weight);
  }
  stage.reduce.push_back(ic);
  add_output_stage(compute, std::move(stage), conv.epilogue,
                   {"Y", conv.output_shape(), Role::kOutput, operands.result_type()}, channel);
  return compute;
}

}  // namespace autotune
