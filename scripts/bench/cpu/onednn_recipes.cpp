#include "onednn_recipes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "support/error.h"

namespace autotune::bench {
namespace {

using dnnl::algorithm;
using Desc = dnnl::memory::desc;
using Numbers = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;
constexpr bool kEmptyIfUnsupported = true;

// The four main arguments of a primitive. The bias is empty if there is none.
struct Operands {
  Desc source;
  Desc weights;
  Desc bias;
  Desc destination;
};

// A task as one kind of primitive, with one choice of layouts.
struct Form {
  Operands given;
  Operands asked;
  size_t channel_dimension = 1;
  std::function<dnnl::primitive_desc(const Operands&, const dnnl::primitive_attr&)> describe;
  bool flat_bias = true;  // it has one dimension, rather than the destination's
};

Numbers strides_of(const Numbers& dims) { return fixed(Tensor{.shape = dims_of(dims)}.strides()); }

Desc row_major(const Numbers& dims) { return {dims, kFloat, strides_of(dims)}; }

// Row-major, except that the dimension `first` and the next change places in memory.
Desc with_swapped(const Numbers& dims, size_t first) {
  Numbers stored = dims;
  std::swap(stored[first], stored[first + 1]);
  Numbers strides = strides_of(stored);
  std::swap(strides[first], strides[first + 1]);
  return {dims, kFloat, strides};
}

Desc retagged(const Desc& desc, Tag tag) { return {desc.get_dims(), kFloat, tag}; }

Numbers numbers(const Json& list) {
  Numbers values;
  for (const Json& value : list.as_array()) values.push_back(value.as_int());
  return values;
}

// oneDNN lists the channels second, whatever the layout.
Desc image(Numbers shape, bool channels_last) {
  if (!channels_last) return row_major(shape);
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return {shape, kFloat, std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[shape.size() - 3]};
}

// oneDNN lists groups, outputs and inputs, also where ONNX stores the inputs first.
Desc filters(Numbers shape, int64_t groups, bool transposed) {
  shape[0] /= groups;
  if (transposed) std::swap(shape[0], shape[1]);
  if (groups > 1) shape.insert(shape.begin(), groups);
  return transposed ? with_swapped(shape, groups > 1 ? 1 : 0) : row_major(shape);
}

auto convolution_describer(const Json& conv, const dnnl::engine& engine) {
  const Numbers stride = numbers(conv.at("stride"));
  const Numbers pad = numbers(conv.at("pad"));
  const Numbers begins(pad.begin(), pad.begin() + std::ssize(stride));
  Numbers ends(pad.begin() + std::ssize(stride), pad.end());
  Numbers gaps = numbers(conv.at("dilation"));
  const Json* output_pad = conv.find("output_pad");
  for (size_t i = 0; i < stride.size(); ++i) {
    --gaps[i];
    if (output_pad != nullptr) ends[i] -= output_pad->as_array()[i].as_int();
  }
  return [=, transposed = output_pad != nullptr](
             const Operands& o, const dnnl::primitive_attr& attributes) -> dnnl::primitive_desc {
    if (transposed) {
      return dnnl::deconvolution_forward::primitive_desc(engine, kInference, algorithm::deconvolution_direct,
                                                         o.source, o.weights, o.bias, o.destination, stride,
                                                         gaps, begins, ends, attributes, kEmptyIfUnsupported);
    }
    return dnnl::convolution_forward::primitive_desc(engine, kInference, algorithm::convolution_auto,
                                                     o.source, o.weights, o.bias, o.destination, stride, gaps,
                                                     begins, ends, attributes, kEmptyIfUnsupported);
  };
}

// In the task's layout and, for channels-first, also between reorders to the layouts that oneDNN prefers.
std::vector<Form> convolution_forms(const Task& task, const dnnl::engine& engine) {
  const Json& conv = task.definition;
  const std::vector<Tensor>& tensors = task.compute.tensors;
  const bool channels_last = conv.at("layout").as_string().back() == 'C';
  const Operands given{
      image(fixed(tensors[0].shape), channels_last),
      filters(fixed(tensors[1].shape), conv.at("groups").as_int(), conv.at("op") == Json("conv_transpose")),
      {},
      image(fixed(tensors.back().shape), channels_last)};
  const Form plain{given,
                   {given.source, retagged(given.weights, Tag::any), {}, given.destination},
                   1,
                   convolution_describer(conv, engine)};
  std::vector<Form> forms = {plain};
  if (channels_last) return forms;

  constexpr Tag kOtherLayouts[][4] = {{Tag::any, Tag::nwc, Tag::nCw8c, Tag::nCw16c},
                                      {Tag::any, Tag::nhwc, Tag::nChw8c, Tag::nChw16c},
                                      {Tag::any, Tag::ndhwc, Tag::nCdhw8c, Tag::nCdhw16c}};
  for (const Tag tag : kOtherLayouts[tensors[0].shape.size() - 3]) {
    Form& form = forms.emplace_back(plain);
    form.asked.source = retagged(given.source, tag);
    form.asked.destination = retagged(given.destination, tag);
  }
  return forms;
}

// As a matmul and, where B is a layer's weights, also as an inner product.
std::vector<Form> matmul_forms(const Task& task, const dnnl::engine& engine) {
  const auto number = [&](const char* key) { return task.definition.at(key).as_int(); };
  const auto flag = [&](const char* key) { return task.definition.at(key).as_bool(); };
  const bool batched = number("batch") > 1;
  const auto matrix = [&](const char* rows, const char* columns, bool transposed) {
    Numbers dims = {number(rows), number(columns)};
    if (batched) dims.insert(dims.begin(), number("batch"));
    return transposed ? with_swapped(dims, dims.size() - 2) : row_major(dims);
  };
  const Operands given{matrix("m", "k", flag("transpose_a")),
                       matrix("k", "n", flag("transpose_b")),
                       {},
                       matrix("m", "n", false)};
  Form matmul{given, given, batched ? 2U : 1U,
              [=](const Operands& o, const dnnl::primitive_attr& attributes) {
                return dnnl::matmul::primitive_desc(engine, o.source, o.weights, o.bias, o.destination,
                                                    attributes, kEmptyIfUnsupported);
              }};
  matmul.flat_bias = false;
  if (flag("constant_b")) matmul.asked.weights = retagged(given.weights, Tag::any);
  if (!flag("constant_b") || batched) return {matmul};

  Form layer = matmul;
  layer.given.weights = matrix("n", "k", !flag("transpose_b"));
  layer.asked.weights = retagged(layer.given.weights, Tag::any);
  layer.describe = [=](const Operands& o, const dnnl::primitive_attr& attributes) {
    return dnnl::inner_product_forward::primitive_desc(engine, kInference, o.source, o.weights, o.bias,
                                                       o.destination, attributes, kEmptyIfUnsupported);
  };
  layer.flat_bias = true;
  return {matmul, layer};
}

const std::string& name_of_step(const Json& step) {
  return (step.is_object() ? step.at("op") : step).as_string();
}

void append_activation(dnnl::post_ops& post_ops, const Json& step) {
  struct Eltwise {
    algorithm kind = algorithm::undef;
    float alpha = 0;
    float beta = 0;
  };
  const auto parameter = [&](const char* key) {
    return step.find(key) ? static_cast<float>(step.at(key).as_number()) : 0;
  };
  const std::map<std::string, Eltwise> eltwises = {
      {"affine", {algorithm::eltwise_linear, parameter("alpha"), parameter("beta")}},
      {"relu", {algorithm::eltwise_relu}},
      {"relu6", {algorithm::eltwise_clip, 0, 6}},
      {"clip", {algorithm::eltwise_clip, parameter("min"), parameter("max")}},
      {"leaky_relu", {algorithm::eltwise_relu, parameter("alpha")}},
      {"elu", {algorithm::eltwise_elu, parameter("alpha")}},
      {"gelu", {algorithm::eltwise_gelu_erf}},
      {"gelu_tanh", {algorithm::eltwise_gelu_tanh}},
      {"tanh", {algorithm::eltwise_tanh}},
      {"sigmoid", {algorithm::eltwise_logistic}},
      {"silu", {algorithm::eltwise_swish, 1}},
      {"hardsigmoid", {algorithm::eltwise_hardsigmoid, parameter("alpha"), parameter("beta")}},
      {"hardswish", {algorithm::eltwise_hardswish, 1.0F / 6, 0.5F}},
      {"softplus", {algorithm::eltwise_soft_relu, 1}},
      {"mish", {algorithm::eltwise_mish}},
      {"exp", {algorithm::eltwise_exp}},
      {"abs", {algorithm::eltwise_abs}},
      {"neg", {algorithm::eltwise_linear, -1}},
  };
  const auto found = eltwises.find(name_of_step(step));
  expect(found != eltwises.end(), "an epilogue step has no oneDNN post-op");
  post_ops.append_eltwise(found->second.kind, found->second.alpha, found->second.beta);
}

// Binds the epilogue's tensors. A leading bias becomes the primitive's own; with `in_place`, the first
// `add` becomes a sum into the destination.
dnnl::post_ops bind_epilogue(const Json& steps, bool in_place, Form& form,
                             std::vector<Recipe::Binding>& bindings) {
  const Numbers output = form.given.destination.get_dims();
  Numbers channels(output.size(), 1);
  channels[form.channel_dimension] = output[form.channel_dimension];

  dnnl::post_ops post_ops;
  for (const Json& step : steps.as_array()) {
    const std::string& name = name_of_step(step);
    const auto tensor = static_cast<TensorId>(bindings.size());
    const int post_op_argument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops.len()) | DNNL_ARG_SRC_1;
    const algorithm binary = name == "bias" || name == "add" ? algorithm::binary_add : algorithm::binary_mul;
    if (name == "bias" && &step == steps.as_array().data()) {
      form.asked.bias = row_major(form.flat_bias ? Numbers{output[form.channel_dimension]} : channels);
      bindings.push_back({tensor, DNNL_ARG_BIAS, form.asked.bias});
    } else if (name == "bias" || name == "scale") {
      post_ops.append_binary(binary, row_major(channels));
      bindings.push_back({tensor, post_op_argument, row_major(channels)});
    } else if (name == "add" && std::exchange(in_place, false)) {
      post_ops.append_sum();
      bindings.push_back({tensor, DNNL_ARG_DST, form.given.destination});
    } else if (name == "add" || name == "mul") {
      post_ops.append_binary(binary, form.asked.destination);
      bindings.push_back({tensor, post_op_argument, form.given.destination});
    } else {
      append_activation(post_ops, step);
    }
  }
  return post_ops;
}

std::optional<Recipe> recipe_of(const Task& task, Form form, bool in_place) {
  std::vector<Recipe::Binding> bindings = {{0, DNNL_ARG_SRC, form.given.source},
                                           {1, DNNL_ARG_WEIGHTS, form.given.weights}};
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(bind_epilogue(task.definition.at("epilogue"), in_place, form, bindings));
  bindings.push_back({task.compute.stages.back().output, DNNL_ARG_DST, form.given.destination});

  const dnnl::primitive_desc primitive = form.describe(form.asked, attributes);
  if (!primitive) return std::nullopt;
  for (Recipe::Binding& binding : bindings)
    binding.wanted = primitive.query_md(dnnl::query::exec_arg_md, binding.argument);
  const bool reordered =
      bindings.front().wanted != form.given.source || bindings.back().wanted != form.given.destination;
  return Recipe{
      primitive, bindings,
      std::string(primitive.impl_info_str()) + (in_place ? ", sum" : "") + (reordered ? ", reorders" : "")};
}

}  // namespace

void refuse_unsupported(const Task& task) {
  const auto refuse = [&](std::string_view what) {
    throw InputError(fmt::format("task \"{}\": the benchmark cannot give {} to oneDNN", task.name, what),
                     "it compares float32 conv, conv_transpose and matmul tasks; leave this one out");
  };
  const Json& definition = task.definition;
  const std::string& op = definition.at("op").as_string();
  if (op != "conv" && op != "conv_transpose" && op != "matmul") refuse("the operator " + op);
  if (definition.at("dtype") != Json("float32")) refuse(definition.at("dtype").as_string());
  if (definition.find("batch_a") != nullptr) refuse("a broadcast batch");
  if (std::ranges::count(definition.at("epilogue").as_array(), Json("prelu")) > 0) refuse("prelu");
}

std::vector<Recipe> recipes_for(const Task& task, const dnnl::engine& engine) {
  const bool is_matmul = task.definition.at("op") == Json("matmul");
  const bool adds = std::ranges::count(task.definition.at("epilogue").as_array(), Json("add")) > 0;
  std::vector<Recipe> recipes;
  for (const Form& form : is_matmul ? matmul_forms(task, engine) : convolution_forms(task, engine)) {
    for (const bool in_place : adds ? std::vector{false, true} : std::vector{false}) {
      if (auto recipe = recipe_of(task, form, in_place)) recipes.push_back(std::move(*recipe));
    }
  }
  // The reference implementations never win, and can take minutes to lose.
  const auto is_reference = [](const Recipe& recipe) {
    return recipe.description.find("ref:") != std::string::npos;
  };
  if (!std::ranges::all_of(recipes, is_reference)) std::erase_if(recipes, is_reference);
  return recipes;
}

}  // namespace autotune::bench
