// A sequence of operators, planned for one set of input shapes, with its buffers laid out.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "client/client.h"

namespace tw::ort {

using Shape = std::vector<size_t>;
using SharedOperator = std::shared_ptr<const client::Operator>;

template <class Constructor, class Desc>
SharedOperator share(Constructor constructor, const Desc& desc) {
  return std::make_shared<const client::Operator>(client::create(constructor, &desc));
}

// A tensor in a buffer. A buffer is a matrix whose rows are the last dimension, and may later
// become some columns of a wider one, so positions count rows and columns and not bytes.
struct View {
  bool empty() const;
  // Every `step`th index along an axis other than the last.
  View slice(size_t axis, size_t first, size_t length, size_t step = 1) const;
  View columns(size_t first, size_t count) const;
  // Adds or removes an axis of length 1, other than the last.
  View with_axis(size_t axis) const;
  View without_axis(size_t axis) const;

  size_t buffer;
  tw_type type;
  Shape shape;
  Shape row_steps;  // for each axis but the last
  size_t row = 0, column = 0;
  size_t groups = 0;  // if not 0, an operator sees the last axis as two, the first this long
};

class Program {
 public:
  explicit Program(size_t threads) : threads_(threads) {}

  // Building. Each run is given a pointer for each external tensor, in the order of these calls.
  View external_input(tw_type type, const Shape& shape);
  void external_output(const View& result);
  View allocate(tw_type type, const Shape& shape);
  // The residual and the result broadcast against each other.
  View apply(const SharedOperator& op, const View& input, const View* residual = nullptr,
             const View* right = nullptr);
  View transpose(const View& input, const std::vector<int32_t>& permutation);
  // Deals the columns of each group out in turn.
  View shuffle(const View& input, size_t groups);
  // Costs nothing if the whole of `from` can be computed in `to` to begin with.
  void copy(const View& from, const View& to);
  void finish();

  size_t memory_bytes() const { return arena_bytes_ + workspace_bytes_; }
  void run(std::span<void* const> externals, std::byte* memory, const tw_executor& executor) const;

 private:
  struct Buffer {
    tw_type type;
    size_t rows, columns;
    std::optional<size_t> external = std::nullopt;
    std::optional<size_t> parent = std::nullopt;  // the buffer that it is some columns of
    size_t parent_column = 0;
    size_t first_step = SIZE_MAX, last_step = 0;  // of a buffer without a parent
    size_t offset = 0;                            // in the arena
  };
  struct Address {
    std::optional<size_t> external;
    size_t offset;
  };
  struct Step {  // NOLINT(bugprone-reserved-identifier): the compiler names an index to copy it
    SharedOperator op;
    // Indexed by Operand.
    std::optional<View> views[4];
    bool is_copy = false;
    std::optional<client::Plan> plan = std::nullopt;
    Address addresses[4] = {};
  };
  enum Operand : uint8_t { kInput, kOutput, kResidual, kRight };

  View expand(View view, const Shape& shape);
  bool is_whole(const View& view) const;
  size_t root(size_t buffer) const;
  tw_layout layout(const View& view) const;
  client::Plan plan(const Step& step) const;
  void elide_copies();
  void reuse_residuals();
  void place_buffers();

  size_t threads_, externals_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
  size_t arena_bytes_ = 0, workspace_bytes_ = 0;
};

}  // namespace tw::ort
