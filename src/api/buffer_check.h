// The checks of a run's buffers, with the facts about each operand worked out once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "src/operators/tensor.h"
#include "src/runtime/error.h"

namespace tw {

inline bool ranges_meet(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const uintptr_t distance = reinterpret_cast<uintptr_t>(b) - reinterpret_cast<uintptr_t>(a);
  return a_bytes != 0 && b_bytes != 0 && (distance < a_bytes || -distance < b_bytes);
}

struct Workspace {
  Workspace(const void* first, size_t given_bytes, size_t needed_bytes)
      : data(first), bytes(needed_bytes) {
    if (given_bytes < bytes)
      invalid("workspace_bytes is %zu: the plan needs %zu", given_bytes, bytes);
    if (bytes != 0) non_null(data, "workspace");
  }

  const void* data;
  size_t bytes;
};

class BufferCheck {
 public:
  // A layout without a type stands for an operand that the plan does not take.
  BufferCheck(std::string name, const tw_layout& layout)
      : name_(std::move(name)),
        layout_(layout),
        bytes_(is_taken() ? span_bytes(layout) : 0),
        alignment_(element_bytes(layout.type)) {}

  const tw_layout& layout() const { return layout_; }
  bool is_taken() const { return layout_.type != TW_TYPE_NONE; }

  void check(const void* data, const Workspace& workspace) const {
    if (!is_taken()) invalid("%s is set, but this plan takes none", name_.c_str());
    if (bytes_ != 0) non_null(data, name_.c_str());
    if ((reinterpret_cast<uintptr_t>(data) & (alignment_ - 1)) != 0)
      invalid("%s is not aligned to its %zu-byte elements", name_.c_str(), alignment_);
    if (ranges_meet(workspace.data, workspace.bytes, data, bytes_))
      invalid("%s and the workspace overlap", name_.c_str());
  }

  // With `may_coincide`, the output may also be this operand, element for element.
  void check_apart(const void* data, const BufferCheck& output, const void* output_data,
                   bool may_coincide = false) const {
    if (!ranges_meet(data, bytes_, output_data, output.bytes_)) [[likely]]
      return;
    if (may_coincide && data == output_data && same_elements(layout_, output.layout_)) return;
    if (overlap(layout_, data, output.layout_, output_data)) {
      invalid("%s and %s overlap, or interleave other than as slices of one tensor", name_.c_str(),
              output.name_.c_str());
    }
  }

 private:
  std::string name_;
  tw_layout layout_;
  size_t bytes_, alignment_;
};

}  // namespace tw
