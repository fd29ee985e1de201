// Softmax and the norms.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

constexpr float kUsualEpsilon = 1e-5F;

// A scale or a bias, which may be None.
class Parameter {
 public:
  Parameter(nb::handle object, const char* name) {
    if (!object.is_none())
      array_ = dense_array(real_numbers(object, name).attr("astype")("float32"), name);
  }

  bool given() const { return array_.array.is_valid(); }
  const float* data() const {
    return given() ? static_cast<const float*>(array_.array.data()) : nullptr;
  }
  std::vector<size_t> shape() const { return client::shape(array_.layout); }
  size_t count() const { return given() ? array_.array.size() : 0; }

 private:
  Array array_ = {};
};

void bind_layer_norm(nb::module_& module) {
  using LayerNorm = Typed<tw_layer_norm_create>;
  nb::class_<LayerNorm, Operator>(
      module, "LayerNorm",
      "Normalises over the last `axis_count` axes, which by default are as many as the scale or "
      "the bias has, or else one. With `rms`, the mean is taken to be 0.")
      .def(
          "__init__",
          [](LayerNorm* self, nb::handle scale_object, nb::handle bias_object,
             std::optional<int64_t> axis_count, float epsilon, bool rms) {
            const Parameter scale(scale_object, "scale"), bias(bias_object, "bias");
            if (scale.given() && bias.given() && scale.shape() != bias.shape())
              value_error("bias has shape {}: it must have the scale's, {}", bias.shape(),
                          scale.shape());
            const Parameter& either = scale.given() ? scale : bias;
            const size_t axes = axis_count ? to_size(*axis_count, "axis_count")
                                           : std::max<size_t>(either.shape().size(), 1);
            new (self) LayerNorm(tw_layer_norm_desc{sizeof(tw_layer_norm_desc), axes, scale.data(),
                                                    bias.data(), either.count(), epsilon, rms});
          },
          "scale"_a = nb::none(), "bias"_a = nb::none(), nb::kw_only(), "axis_count"_a = nb::none(),
          "epsilon"_a = kUsualEpsilon, "rms"_a = false);
}

void bind_group_norm(nb::module_& module) {
  using GroupNorm = Typed<tw_group_norm_create>;
  nb::class_<GroupNorm, Operator>(
      module, "GroupNorm",
      "Normalises each image's groups of adjacent channels, which are the last axis, or the second "
      "with `channels_first`. Instance norm has a group for each channel.")
      .def(
          "__init__",
          [](GroupNorm* self, int64_t channels, int64_t groups, nb::handle scale_object,
             nb::handle bias_object, float epsilon, bool channels_first) {
            const size_t count = to_size(channels, "channels");
            const auto read = [&](nb::handle object, const char* name) {
              Parameter values(object, name);
              if (values.given() && values.shape() != std::vector{count})
                value_error("{} has shape {}: it must have one value for each of the {} channels",
                            name, values.shape(), count);
              return values;
            };
            const Parameter scale = read(scale_object, "scale"), bias = read(bias_object, "bias");
            new (self) GroupNorm(tw_group_norm_desc{sizeof(tw_group_norm_desc), count,
                                                    to_size(groups, "groups"), scale.data(),
                                                    bias.data(), epsilon, channels_first});
          },
          "channels"_a, "groups"_a, "scale"_a = nb::none(), "bias"_a = nb::none(), nb::kw_only(),
          "epsilon"_a = kUsualEpsilon, "channels_first"_a = false);
}

}  // namespace

void bind_norms(nb::module_& module) {
  using Softmax = Typed<tw_softmax_create>;
  nb::class_<Softmax, Operator>(module, "Softmax",
                                "Softmax along an axis, or with `log` its logarithm.")
      .def(
          "__init__",
          [](Softmax* self, int32_t axis, bool log) {
            new (self) Softmax(tw_softmax_desc{sizeof(tw_softmax_desc), axis, log});
          },
          "axis"_a = -1, "log"_a = false);
  bind_layer_norm(module);
  bind_group_norm(module);
}

}  // namespace tw::python
