#include "src/graph/program.h"

#include <algorithm>

#include "src/operators/conversion.h"
#include "src/operators/elementwise/elementwise.h"

namespace tw {
namespace {

// Plans take a broadcast dimension as one of length 1.
tw_layout without_repeats(const View& view) {
  tw_layout layout = view.layout;
  for (size_t i = 0; i < layout.rank; ++i)
    layout.dims[i] = layout.strides[i] == 0 ? 1 : layout.dims[i];
  return layout;
}

}  // namespace

std::vector<Stage> stages_of(const Part& part, bool chained) {
  Tensors tensors;
  tensors.inputs.reserve(part.inputs.size());
  for (const View& input : part.inputs)
    tensors.inputs.push_back(part.op ? input.layout : without_repeats(input));
  for (const View& output : part.outputs) tensors.outputs.push_back(output.layout);
  if (part.op) return part.op->stages(tensors, part.options);
  return list_of(Stage{
      .tensors = chained ? std::move(tensors) : coalesce(tensors),
      .sources = row_major_order(part.inputs.size()),
      .plan = [&part](const Tensors& chosen) { return plan_expression(chosen, part.expression); }});
}

Operation::Views Operation::inputs() const {
  Views views;
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const View& input : parts[i].inputs) {
      if (input.exists() && !is_previous(i, input)) views.push_back(input);
    }
  }
  return views;
}

Operation::Views Operation::outputs() const {
  Views views;
  if (parts.back().observes) views.push_back(parts.back().inputs[kInput]);
  for (const View& output : parts.back().outputs) views.push_back(output);
  return views;
}

size_t index_in(std::vector<View>& views, const View& view) {
  const size_t index = std::ranges::find(views, view) - views.begin();
  if (index == views.size()) views.push_back(view);
  return index;
}

std::vector<float> constant_values(const Program& program, const View& view) {
  const tw_layout& layout = view.layout;
  const size_t count = Extents::of(layout).channels,
               stride = layout.rank != 0 ? layout.strides[layout.rank - 1] : 0;
  const void* first = advance(program.buffers[view.buffer].constant->data.as<void>(), view.offset);
  std::vector<float> values(count + kMaxLanes);
  if (layout.type == TW_F32) {
    for (size_t i = 0; i < count; ++i)
      values[i] = *advance(static_cast<const float*>(first), i * stride);
  } else {
    Widener(type_of(layout.type), Type::f32)(
        {.src = first, .dst = values.data(), .count = 1, .inner = {count, stride, sizeof(float)}});
  }
  values.resize(count);
  return values;
}

}  // namespace tw
