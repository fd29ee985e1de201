// Resize, Upsample and Pad.
#include "integrations/onnxruntime/translator.h"
#include "integrations/onnxruntime/translators/images.h"

namespace tw::ort {
namespace {

// The value of a text attribute. The first choice is its default.
int32_t choice(const Node& node, const char* key,
               std::initializer_list<std::pair<std::string, int32_t>> choices) {
  const std::string given = node.text(key, choices.begin()->first);
  for (const auto& [name, value] : choices) {
    if (name == given) return value;
  }
  throw Refusal(std::string("the library has no such ") + key);
}

// Spreads the values for some axes over all axes. Without axes there is a value for each.
template <class T>
std::vector<T> for_each_axis(const Node& node, const std::vector<T>& values, const Integers& axes,
                             T otherwise) {
  if (axes.empty()) return values;
  require(values.size() == axes.size(), "its lists differ in length");
  std::vector<T> all(rank_of(node.input(0)), otherwise);
  for (size_t i = 0; i < axes.size(); ++i) all[axis_index(axes[i], std::ssize(all))] = values[i];
  return all;
}

// For each axis, a scale and a size as tw_resize_desc has them.
struct Target {
  explicit Target(const Node& node) {
    constexpr const char* kReason = "its scales or sizes are not constant";
    const Integers axes = node.attribute("axes", Integers{});
    if (node.input(3) != nullptr) sizes = integers(constant(node.input(3), kReason));
    if (sizes.empty()) {
      scales = node.has("scales")
                   ? node.attribute("scales", Floats{})
                   : floats(constant(node.input(node.version < 11 ? 1 : 2), kReason));
      scales = for_each_axis(node, scales, axes, 1.0F);
    } else {
      require(std::ranges::min(sizes) > 0, "a size is not positive");
      require(node.text("keep_aspect_ratio_policy", "stretch") == "stretch",
              "it keeps the aspect ratio");
      sizes = for_each_axis(node, sizes, axes, int64_t{0});
    }
    sizes.resize(std::max(sizes.size(), scales.size()));
    scales.resize(sizes.size(), 1);
  }

  // Where this rests on a declared length, each run must check it.
  bool keeps(const Value& input, size_t axis) const {
    if (sizes[axis] == 0) return scales[axis] == 1;
    return input.shape && input.shape->size() == sizes.size() &&
           (*input.shape)[axis] == sizes[axis];
  }

  Floats scales;
  Integers sizes;
};

// All but the scales and the sizes.
void describe(const Node& node, const Floats& scales, auto& desc) {
  require(node.integer("antialias", 0) == 0, "it antialiases");

  desc.interpolation = choice(node, "mode", {{"nearest", TW_NEAREST}, {"linear", TW_BILINEAR}});
  if (node.version < 11) {
    // The host rounds up along an axis that shrinks, and down along one that grows.
    const auto [least, most] = std::ranges::minmax(scales);
    require(desc.interpolation != TW_NEAREST || least >= 1 || most <= 1,
            "it rounds each axis its own way");
    desc.coordinates = TW_ASYMMETRIC;
    desc.rounding = least < 1 ? TW_CEIL : TW_FLOOR;
    return;
  }
  desc.coordinates = choice(node, "coordinate_transformation_mode",
                            {{"half_pixel", TW_HALF_PIXEL},
                             {"half_pixel_symmetric", TW_HALF_PIXEL_SYMMETRIC},
                             {"pytorch_half_pixel", TW_PYTORCH_HALF_PIXEL},
                             {"align_corners", TW_ALIGN_CORNERS},
                             {"asymmetric", TW_ASYMMETRIC}});
  desc.rounding = choice(node, "nearest_mode",
                         {{"round_prefer_floor", TW_ROUND_PREFER_FLOOR},
                          {"round_prefer_ceil", TW_ROUND_PREFER_CEIL},
                          {"floor", TW_FLOOR},
                          {"ceil", TW_CEIL}});
}

template <class Desc>
Tensor resize_with(Builder& builder, const Node& node, const Target& target, Desc desc,
                   tw_status (*constructor)(const Desc*, tw_operator**)) {
  const Value& input = *node.input(0);
  const size_t rank = target.sizes.size();
  require_image(rank);
  const size_t channels = rank == 4 && !target.keeps(input, 1) ? 3 : 1;
  require(target.keeps(input, 0) && target.keeps(input, channels),
          "it may resize the batch or the channels");
  describe(node, target.scales, desc);
  Tensor x = desc.interpolation == TW_NEAREST ? builder.stored(&input) : builder.floating(&input);
  for (size_t axis = 0, side = std::size(desc.sizes) + 2 - rank; axis < rank; ++axis) {
    if (axis != 0 && axis != channels) {
      desc.scales[side] = target.scales[axis];
      desc.sizes[side++] = target.sizes[axis];
    } else if (target.sizes[axis] != 0) {
      x = builder.checked(x, static_cast<int32_t>(axis), target.sizes[axis]);
    }
  }
  const client::Operator op = client::create(constructor, &desc);
  if (channels == 3) return builder.apply(op, {x});
  return from_nhwc(builder, builder.apply(op, {to_nhwc(builder, x, rank)}), rank);
}

Tensor resize(Builder& builder, const Node& node) {
  const Target target(node);
  return target.sizes.size() == 5
             ? resize_with(builder, node, target, tw_resize3d_desc TW_RESIZE3D_DESC_INIT,
                           tw_resize3d_create)
             : resize_with(builder, node, target, tw_resize_desc TW_RESIZE_DESC_INIT,
                           tw_resize_create);
}

double fill_value(const Node& node) {
  if (node.input(2) == nullptr) return node.attribute("value", 0.0F);
  const Value& value = constant(node.input(2), "its value is not constant");
  require(element_count(value) == 1, "its value is not one number");
  if (is_float(value.type)) return floats(value)[0];
  const int64_t integer = integers(value)[0];
  require(integer >= INT32_MIN && integer <= INT32_MAX, "its value has over 32 bits");
  return static_cast<double>(integer);
}

Tensor pad(Builder& builder, const Node& node) {
  const Integers pads = list(node, 1, "pads"), axes = list(node, 3, "axes");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  const Integers before = for_each_axis(node, Integers(pads.begin(), middle), axes, int64_t{0});
  const Integers after = for_each_axis(node, Integers(middle, pads.end()), axes, int64_t{0});
  require(!pads.empty() && before.size() == after.size() && before.size() <= TW_MAX_RANK,
          "it does not have two amounts for each axis");
  tw_pad_desc desc = TW_PAD_DESC_INIT;
  desc.rank = before.size();
  std::ranges::copy(before, desc.before);
  std::ranges::copy(after, desc.after);
  desc.mode =
      choice(node, "mode",
             {{"constant", TW_PAD_CONSTANT}, {"reflect", TW_PAD_REFLECT}, {"edge", TW_PAD_EDGE}});
  Tensor x = builder.stored(node.input(0));
  if (desc.mode == TW_PAD_CONSTANT) {
    desc.value = fill_value(node);
    // Zero is the one value that every quantization holds.
    if (x.quantization && desc.value != 0) x = builder.f32(node.input(0));
    if (x.quantization) desc.value = x.quantization->zero_point;
  }
  // The library crops first, but a crop may reach into a constant that the other end adds.
  tw_pad_desc crop = TW_PAD_DESC_INIT;
  for (size_t axis = 0; desc.mode == TW_PAD_CONSTANT && axis < desc.rank; ++axis) {
    const auto [least, most] = std::minmax(before[axis], after[axis]);
    if (least >= 0 || most <= 0) continue;
    crop.rank = desc.rank;
    if (before[axis] < 0) std::swap(crop.before[axis], desc.before[axis]);
    if (after[axis] < 0) std::swap(crop.after[axis], desc.after[axis]);
  }
  x = builder.apply(client::create(tw_pad_create, &desc), {x});
  return crop.rank != 0 ? builder.apply(client::create(tw_pad_create, &crop), {x}) : x;
}

}  // namespace

Translators resizing_translators() {
  return {{"Pad", pad}, {"Resize", resize}, {"Upsample", resize}};
}

}  // namespace tw::ort
