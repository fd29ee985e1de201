#include "src/operators/converting.h"

#include "src/operators/conversion.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

class WidenPlan final : public Plan {
 public:
  WidenPlan(const Tensors& layouts, int zero_point)
      : Plan(layouts), widen_(type_of(tensors.input().type), Type::f32), zero_point_(zero_point) {
    cost.slots = element_count(tensors.output()) / 4.0;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const ImageStrides from = ImageStrides::of(tensors.input()),
                       to = ImageStrides::of(tensors.output());
    const size_t y = region.rows.begin, x = region.columns.begin;
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      widen_({.src = from.at(buffers.inputs[kInput], n, y, x),
              .dst = to.at(buffers.outputs[kOutput], n, y, x),
              .count = extents.channels,
              .inner = {region.columns.size(), from.pixel, to.pixel},
              .outer = {region.rows.size(), from.row, to.row},
              .zero = zero_point_});
    }
  }

 private:
  Widener widen_;
  int zero_point_;
};

class NarrowPlan final : public Plan {
 public:
  NarrowPlan(const Tensors& layouts, ChannelEpilogue epilogue)
      : Plan(layouts),
        narrow_(Type::f32, type_of(tensors.output().type)),
        epilogue_(std::move(epilogue)) {
    cost.slots = element_count(tensors.output()) / 4.0;
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    const void* addend = residual(buffers);
    const ImageStrides from = ImageStrides::of(tensors.input()),
                       to = ImageStrides::of(tensors.output()),
                       added = addend != nullptr ? ImageStrides::of(tensors.inputs[kResidual])
                                                 : ImageStrides{};
    const size_t y = region.rows.begin, x = region.columns.begin;
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      narrow_({.src = from.at(buffers.inputs[kInput], n, y, x),
               .dst = to.at(buffers.outputs[kOutput], n, y, x),
               .count = extents.channels,
               .inner = {region.columns.size(), from.pixel, to.pixel},
               .outer = {region.rows.size(), from.row, to.row},
               .epilogue = epilogue_.at(0),
               .residual = added.at(addend, n, y, x),
               .residual_inner = added.pixel,
               .residual_outer = added.row});
    }
  }

 private:
  Narrower narrow_;
  ChannelEpilogue epilogue_;
};

}  // namespace

std::vector<Stage> converting(Stage inner, int input_zero_point, const ChannelEpilogue& epilogue) {
  const Tensors given = inner.tensors;
  const auto in_floats = [](const tw_layout& layout) {
    return dense_layout(TW_F32, dims_of(layout));
  };
  inner.tensors = {{in_floats(given.input())}, {in_floats(given.output())}};

  Stage narrow = {.tensors = given, .sources = inner.sources, .plan = [=](const Tensors& tensors) {
                    return std::make_unique<NarrowPlan>(tensors, epilogue);
                  }};
  narrow.tensors.inputs[kInput] = inner.tensors.output();
  narrow.sources[kInput] = Stage::kPrevious;
  const Stage widen = {.tensors = {{given.input()}, {inner.tensors.input()}},
                       .sources = {inner.sources[kInput]},
                       .plan = [=](const Tensors& tensors) {
                         return std::make_unique<WidenPlan>(tensors, input_zero_point);
                       }};
  inner.sources = {Stage::kPrevious};
  return {widen, inner, narrow};
}

}  // namespace tw
