// One oneDNN primitive and its tensors behind a C interface, for ctypes.
#include <cstdint>
#include <dnnl.hpp>
#include <map>
#include <string_view>
#include <unordered_map>

namespace {

using dnnl::memory;
using Tag = memory::format_tag;

// Mirrors `Request` in onednn.py. Shapes are NCHW, and the data is channels last.
struct Request {
  const char* primitive;
  const char* layout;
  void *x, *weights, *bias, *y;
  int64_t input[4], output[4], kernel[2], padding[4], stride, dilation, groups, type;
  float weight_scale;
};

struct Layer {
  dnnl::primitive primitive;
  std::unordered_map<int, memory> arguments;
  memory result;
};

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);

Tag Layout(std::string_view name) {
  if (name == "blocked") {
    const auto avx512 = static_cast<unsigned>(dnnl::cpu_isa::avx512_core);
    const auto isa = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
    return (isa & avx512) == avx512 ? Tag::nChw16c : Tag::nChw8c;
  }
  return name == "nhwc" ? Tag::nhwc : name == "nchw" ? Tag::nchw : Tag::any;
}

// Reference implementations take seconds and never win.
bool IsReference(const dnnl::primitive_desc_base& chosen) {
  return std::string_view(chosen.impl_info_str()).starts_with("ref");
}

Layer* Create(const Request& r) {
  const auto describe = [&](const memory::dims& dims, Tag tag) {
    return memory::desc(dims, static_cast<memory::data_type>(r.type), tag);
  };
  const std::string_view name = r.primitive;
  const bool matrix = name == "matmul" || name == "inner_product";
  const int rank = matrix ? 2 : 4;
  const memory::dims input(r.input, r.input + rank), output(r.output, r.output + rank);
  const memory::dims kernel(r.kernel, r.kernel + 2), stride(2, r.stride), gaps(2, r.dilation - 1);
  const memory::dims before(r.padding, r.padding + 2), after(r.padding + 2, r.padding + 4);
  const auto x = describe(input, Layout(r.layout)), y = describe(output, Layout(r.layout));
  const auto inference = dnnl::prop_kind::forward_inference;
  const int64_t k = input[1] / r.groups, n = output[1] / r.groups;

  memory::desc weights, bias;
  const auto any_weights = [&] { return describe(weights.get_dims(), Tag::any); };
  const bool quantized = r.type == dnnl_s8;
  dnnl::primitive_attr scaling;
  if (quantized) scaling.set_scales_mask(DNNL_ARG_WEIGHTS, 0);
  const auto as_bias = [&](const memory::dims& dims, Tag tag) {
    return quantized ? memory::desc(dims, memory::data_type::f32, tag) : describe(dims, tag);
  };
  bias = as_bias({output[1]}, Tag::a);
  dnnl::primitive_desc chosen;
  if (name == "convolution") {
    weights = r.groups == 1 ? describe({n, k, kernel[0], kernel[1]}, Tag::ohwi)
                            : describe({r.groups, n, k, kernel[0], kernel[1]}, Tag::gohwi);
    chosen = dnnl::convolution_forward::primitive_desc(
        engine, inference, dnnl::algorithm::convolution_direct, x, any_weights(), bias, y, stride,
        gaps, before, after, scaling);
  } else if (name == "inner_product") {
    weights = describe({n, k}, Tag::ab);
    chosen = dnnl::inner_product_forward::primitive_desc(engine, inference, x, any_weights(), bias,
                                                         y, scaling);
  } else if (name == "matmul") {
    weights = describe({k, n}, Tag::ba);
    bias = as_bias({1, n}, Tag::ab);
    chosen = dnnl::matmul::primitive_desc(engine, x, any_weights(), bias, y, scaling);
  } else if (!name.ends_with("pool")) {
    using enum dnnl::algorithm;
    const auto kind = name == "mean"  ? reduction_mean
                      : name == "max" ? reduction_max
                                      : reduction_min;
    chosen = dnnl::reduction::primitive_desc(engine, kind, x, y, 0, 0);
  } else {
    const auto kind = name == "max_pool" ? dnnl::algorithm::pooling_max
                                         : dnnl::algorithm::pooling_avg_exclude_padding;
    chosen = dnnl::pooling_forward::primitive_desc(engine, inference, kind, x, y, stride, kernel,
                                                   gaps, before, after);
  }
  if (IsReference(chosen)) return nullptr;

  const Tag plain = matrix ? Tag::ab : Tag::nhwc;
  auto* layer = new Layer{dnnl::primitive(chosen),
                          {{DNNL_ARG_DST, memory(chosen.dst_desc(), engine)}},
                          memory(describe(output, plain), engine, r.y)};
  const auto pack = [&](int argument, const memory::desc& given, void* data) {
    memory source(given, engine, data);
    memory packed(chosen.query_md(dnnl::query::exec_arg_md, argument), engine);
    dnnl::reorder(source, packed).execute(stream, source, packed);
    layer->arguments[argument] = packed;
  };
  pack(DNNL_ARG_SRC, describe(input, plain), r.x);
  if (!weights.is_zero()) {
    pack(DNNL_ARG_WEIGHTS, weights, r.weights);
    pack(DNNL_ARG_BIAS, bias, r.bias);
    const memory scale({{1}, memory::data_type::f32, Tag::a}, engine);
    *static_cast<float*>(scale.get_data_handle()) = r.weight_scale;
    if (quantized) layer->arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = scale;
  }
  return layer;
}

// Mirrors `FunctionRequest` in onednn.py. Shapes are NCHW, and the data is channels last.
struct FunctionRequest {
  const char* function;
  void *x, *right, *y;
  int64_t dims[4], right_dims[4], type, output_type;
  float alpha, beta;
};

Layer* CreateFunction(const FunctionRequest& r) {
  using enum dnnl::algorithm;
  static const std::map<std::string_view, dnnl::algorithm> binary = {
      {"add", binary_add},    {"subtract", binary_sub}, {"multiply", binary_mul},
      {"divide", binary_div}, {"min", binary_min},      {"max", binary_max}};
  static const std::map<std::string_view, dnnl::algorithm> unary = {
      {"clamp", eltwise_clip},
      {"relu", eltwise_relu},
      {"leaky_relu", eltwise_relu},
      {"sigmoid", eltwise_logistic},
      {"silu", eltwise_swish},
      {"hard_sigmoid", eltwise_hardsigmoid},
      {"hard_swish", eltwise_hardswish},
      {"gelu", eltwise_gelu_erf},
      {"gelu_tanh", eltwise_gelu_tanh},
      {"tanh", eltwise_tanh},
      {"exp", eltwise_exp},
      {"log", eltwise_log},
      {"sqrt", eltwise_sqrt},
      {"abs", eltwise_abs},
      {"negate", eltwise_linear},
      {"scalar_power", eltwise_pow}};
  const auto tensor = [](const int64_t* dims, int64_t type, void* data) {
    return memory({{dims, dims + 4}, static_cast<memory::data_type>(type), Tag::nhwc}, engine,
                  data);
  };
  const memory x = tensor(r.dims, r.type, r.x), right = tensor(r.right_dims, r.type, r.right),
               y = tensor(r.dims, r.output_type, r.y);
  const auto inference = dnnl::prop_kind::forward_inference;
  const std::string_view name = r.function;
  std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}};
  dnnl::primitive_desc_base chosen;
  if (name == "cast") {
    chosen = dnnl::reorder::primitive_desc(x, y);
  } else if (name == "prelu") {
    chosen = dnnl::prelu_forward::primitive_desc(engine, inference, x.get_desc(), right.get_desc(),
                                                 y.get_desc());
    arguments[DNNL_ARG_WEIGHTS] = right;
  } else if (binary.contains(name)) {
    chosen = dnnl::binary::primitive_desc(engine, binary.at(name), x.get_desc(), right.get_desc(),
                                          y.get_desc());
    arguments[DNNL_ARG_SRC_1] = right;
  } else if (unary.contains(name)) {
    chosen = dnnl::eltwise_forward::primitive_desc(engine, inference, unary.at(name), x.get_desc(),
                                                   y.get_desc(), r.alpha, r.beta);
  } else {
    return nullptr;
  }
  return IsReference(chosen) ? nullptr : new Layer{dnnl::primitive(chosen.get()), arguments, y};
}

}  // namespace

extern "C" {

const dnnl_version_t* version() { return dnnl_version(); }

// Returns null if oneDNN has no optimised implementation in the requested layout.
Layer* create(const Request* request) {
  try {
    return Create(*request);
  } catch (const dnnl::error&) {
    return nullptr;
  }
}

Layer* create_function(const FunctionRequest* request) {
  try {
    return CreateFunction(*request);
  } catch (const dnnl::error&) {
    return nullptr;
  }
}

// `strides` has those of x, then those of y.
Layer* create_reorder(int rank, int type, const int64_t* dims, const int64_t* strides, void* x,
                      void* y) {
  const auto tensor = [&](const int64_t* steps, void* data) {
    return memory({{dims, dims + rank},
                   static_cast<memory::data_type>(type),
                   memory::dims(steps, steps + rank)},
                  engine, data);
  };
  const memory from = tensor(strides, x), to = tensor(strides + rank, y);
  return new Layer{dnnl::reorder(from, to), {{DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}}, to};
}

void run(Layer* layer) { layer->primitive.execute(stream, layer->arguments); }

void store_output(Layer* layer) {
  memory& packed = layer->arguments[DNNL_ARG_DST];
  if (packed != layer->result)
    dnnl::reorder(packed, layer->result).execute(stream, packed, layer->result);
}

void destroy(Layer* layer) { delete layer; }
}
