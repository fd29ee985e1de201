#include "integrations/onnxruntime/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tw::ort {
namespace {

std::vector<int32_t> identity(size_t rank) {
  std::vector<int32_t> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

SharedOperator transposer(const std::vector<int32_t>& permutation) {
  return share(tw_transpose_create, tw_transpose_desc{sizeof(tw_transpose_desc), permutation.data(),
                                                      permutation.size()});
}

}  // namespace

bool View::empty() const { return std::ranges::count(shape, size_t{0}) != 0; }

View View::slice(size_t axis, size_t first, size_t length, size_t step) const {
  View part = *this;
  part.row += first * row_steps[axis];
  part.shape[axis] = length;
  part.row_steps[axis] *= step;
  return part;
}

View View::columns(size_t first, size_t count) const {
  View part = *this;
  part.column += first;
  part.shape.back() = count;
  return part;
}

View View::with_axis(size_t axis) const {
  View result = *this;
  const size_t step = axis < row_steps.size() ? shape[axis] * row_steps[axis] : 1;
  result.shape.insert(result.shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  result.row_steps.insert(result.row_steps.begin() + static_cast<ptrdiff_t>(axis), step);
  return result;
}

View View::without_axis(size_t axis) const {
  View result = *this;
  result.shape.erase(result.shape.begin() + static_cast<ptrdiff_t>(axis));
  result.row_steps.erase(result.row_steps.begin() + static_cast<ptrdiff_t>(axis));
  return result;
}

View Program::allocate(tw_type type, const Shape& shape) {
  View view = {buffers_.size(), type, shape, Shape(std::max<size_t>(shape.size(), 1) - 1)};
  size_t rows = 1;
  for (size_t axis = view.row_steps.size(); axis-- > 0; rows *= shape[axis])
    view.row_steps[axis] = rows;
  buffers_.push_back({type, rows, shape.empty() ? 1 : shape.back()});
  return view;
}

View Program::external_input(tw_type type, const Shape& shape) {
  View view = allocate(type, shape);
  buffers_.back().external = externals_++;
  return view;
}

void Program::external_output(const View& result) {
  buffers_[result.buffer].external = externals_++;
}

View Program::apply(const SharedOperator& op, const View& input, const View* residual,
                    const View* right) {
  Step step = {
      op,
      {input, std::nullopt, std::nullopt, right != nullptr ? std::optional(*right) : std::nullopt}};
  // This plan gives the shape, and keeps transformed weights for the final one.
  const tw_layout output = step.plan.emplace(plan(step)).info().output;
  const Shape own = client::shape(output);
  Shape shape = own;
  size_t repeats = 1;
  for (size_t axis = 0; residual != nullptr && axis < shape.size(); ++axis) {
    const size_t length = residual->shape[axis];
    if (length != 1 && length != own[axis] && (own[axis] != 1 || axis + 1 == shape.size()))
      throw std::invalid_argument("the two sides of an addition have shapes that do not broadcast");
    if (own[axis] == 1) repeats *= shape[axis] = length;
  }
  const std::optional<View> addend =
      residual != nullptr ? std::optional(expand(*residual, shape)) : std::nullopt;
  View result = allocate(output.type, shape);
  // A result that is broadcast is computed afresh for each place.
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    step.views[kOutput] = result, step.views[kResidual] = addend;
    for (size_t axis = 0, rest = repeat; axis < shape.size(); ++axis) {
      if (shape[axis] == own[axis]) continue;
      for (const Operand operand : {kOutput, kResidual})
        step.views[operand] = step.views[operand]->slice(axis, rest % shape[axis], 1);
      rest /= shape[axis];
    }
    steps_.push_back({op,
                      {step.views[0], step.views[1], step.views[2], step.views[3]},
                      false,
                      std::exchange(step.plan, std::nullopt)});
  }
  return result;
}

View Program::expand(View view, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape[axis] == shape[axis]) continue;
    Shape wider = view.shape;
    wider[axis] = shape[axis];
    const View next = allocate(view.type, wider);
    for (size_t i = 0; i < shape[axis]; ++i)
      copy(view, axis + 1 == shape.size() ? next.columns(i, 1) : next.slice(axis, i, 1));
    view = next;
  }
  return view;
}

View Program::transpose(const View& input, const std::vector<int32_t>& permutation) {
  return apply(transposer(permutation), input);
}

View Program::shuffle(const View& input, size_t groups) {
  std::vector<int32_t> permutation = identity(input.shape.size() + 1);
  std::swap(permutation.back(), permutation.end()[-2]);
  View result = allocate(input.type, input.shape);
  Step& step = steps_.emplace_back(Step{transposer(permutation), {input, result}});
  step.views[kInput]->groups = groups, step.views[kOutput]->groups = input.shape.back() / groups;
  return result;
}

void Program::copy(const View& from, const View& to) {
  steps_.push_back({transposer(identity(from.shape.size())), {from, to}, true});
}

bool Program::is_whole(const View& view) const {
  const Buffer& buffer = buffers_[view.buffer];
  return client::element_count(client::dense(view.type, view.shape)) ==
         buffer.rows * buffer.columns;
}

size_t Program::root(size_t buffer) const {
  const std::optional<size_t> parent = buffers_[buffer].parent;
  return parent ? root(*parent) : buffer;
}

tw_layout Program::layout(const View& view) const {
  tw_layout result = client::dense(view.type, view.shape);
  const size_t pitch = buffers_[root(view.buffer)].columns * tw_element_bytes(view.type);
  for (size_t axis = 0; axis < view.row_steps.size(); ++axis)
    result.strides[axis] = view.row_steps[axis] * pitch;
  if (view.groups != 0) {
    result.dims[result.rank - 1] = view.groups;
    result.dims[result.rank++] = view.shape.back() / view.groups;
  }
  return result;
}

client::Plan Program::plan(const Step& step) const {
  tw_plan_desc desc = TW_PLAN_DESC_INIT;
  desc.max_threads = threads_;
  tw_layout* const layouts[] = {&desc.input, &desc.output, &desc.residual, &desc.right};
  for (size_t operand = 0; operand < std::size(layouts); ++operand) {
    if (step.views[operand]) *layouts[operand] = layout(*step.views[operand]);
  }
  return {*step.op, desc};
}

// The source of a copy into some columns of a buffer moves there, if nothing else has placed it.
void Program::elide_copies() {
  for (Step& step : steps_) {
    if (!step.is_copy) continue;
    const View &from = *step.views[kInput], &to = *step.views[kOutput];
    Buffer& source = buffers_[from.buffer];
    if (source.external || source.parent || !is_whole(from) ||
        source.rows != buffers_[to.buffer].rows)
      continue;
    source.parent = to.buffer, source.parent_column = to.column;
    step.op = nullptr;
  }
  std::erase_if(steps_, [](const Step& step) { return !step.op; });
}

// A sum overwrites a residual that nothing needs afterwards, which is still in cache.
void Program::reuse_residuals() {
  std::vector<bool> has_parts(buffers_.size());
  std::vector<size_t> last_use(buffers_.size());
  for (const Buffer& buffer : buffers_) {
    if (buffer.parent) has_parts[*buffer.parent] = true;
  }
  for (size_t index = 0; index < steps_.size(); ++index) {
    for (const std::optional<View>& view : steps_[index].views) {
      if (view) last_use[view->buffer] = index;
    }
  }
  const std::vector<Buffer> before = buffers_;
  const auto stands_alone = [&](const View& view) {
    return is_whole(view) && !has_parts[view.buffer] && !before[view.buffer].parent &&
           !before[view.buffer].external;
  };
  for (size_t index = 0; index < steps_.size(); ++index) {
    const auto& [input, output, residual, right] = steps_[index].views;
    if (residual && last_use[residual->buffer] == index && stands_alone(*residual) &&
        stands_alone(*output) && input->buffer != residual->buffer &&
        !(right && right->buffer == residual->buffer)) {
      buffers_[output->buffer].parent = residual->buffer;
    }
  }
}

// Each buffer takes the lowest place that is free for as long as it is in use.
void Program::place_buffers() {
  std::vector<Buffer*> order;
  for (size_t index = 0; index < steps_.size(); ++index) {
    for (const std::optional<View>& view : steps_[index].views) {
      if (!view) continue;
      Buffer& buffer = buffers_[root(view->buffer)];
      if (buffer.first_step == SIZE_MAX && !buffer.external) order.push_back(&buffer);
      buffer.first_step = std::min(buffer.first_step, index), buffer.last_step = index;
    }
  }
  const auto end = [](const Buffer* buffer) {
    constexpr size_t kAlignment = 64;
    const size_t bytes = buffer->rows * buffer->columns * tw_element_bytes(buffer->type);
    return buffer->offset + (bytes + kAlignment - 1) / kAlignment * kAlignment;
  };
  std::vector<const Buffer*> live;  // by offset
  for (Buffer* buffer : order) {
    std::erase_if(live, [&](const Buffer* other) { return other->last_step < buffer->first_step; });
    auto next = live.begin();
    for (; next != live.end() && (*next)->offset < end(buffer); ++next) buffer->offset = end(*next);
    live.insert(next, buffer);
    arena_bytes_ = std::max(arena_bytes_, end(buffer));
  }
}

void Program::finish() {
  elide_copies();
  reuse_residuals();
  place_buffers();
  for (Step& step : steps_) {
    step.plan = plan(step);
    workspace_bytes_ = std::max(workspace_bytes_, step.plan->info().workspace_bytes);
    for (size_t operand = 0; operand < std::size(step.views); ++operand) {
      if (!step.views[operand]) continue;
      const View& view = *step.views[operand];
      size_t column = view.column;
      const Buffer* buffer = &buffers_[view.buffer];
      for (; buffer->parent; buffer = &buffers_[*buffer->parent]) column += buffer->parent_column;
      step.addresses[operand] = {buffer->external,
                                 buffer->offset + (view.row * buffer->columns + column) *
                                                      tw_element_bytes(view.type)};
    }
  }
}

void Program::run(std::span<void* const> externals, std::byte* memory,
                  const tw_executor& executor) const {
  for (const Step& step : steps_) {
    const auto at = [&](Operand operand) -> std::byte* {
      const auto& [external, offset] = step.addresses[operand];
      if (!step.views[operand]) return nullptr;
      return (external ? static_cast<std::byte*>(externals[*external]) : memory) + offset;
    };
    tw_buffers buffers = client::buffers(at(kInput), at(kOutput), at(kResidual));
    buffers.right = at(kRight);
    step.plan->run(buffers, memory + arena_bytes_, &executor);
  }
}

}  // namespace tw::ort
