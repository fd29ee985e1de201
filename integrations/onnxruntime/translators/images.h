// What the operators on images share. ONNX has their channels first, and the library last.
#pragma once

#include "integrations/onnxruntime/builder.h"

namespace tw::ort {

void require_image(size_t rank);

// The graph makes views of these, so they cost nothing between two operators. An image of rank 3
// gets a height of 1, and one of rank 5 is a volume.
Tensor to_nhwc(Builder& builder, const Tensor& x, size_t rank = 4);
Tensor from_nhwc(Builder& builder, const Tensor& y, size_t rank = 4);

// "NOTSET" unless the node asks for automatic padding.
std::string auto_pad(const Node& node);
// Each axis that the node lacks has a window of one pixel.
void read_window(const Node& node, const Integers& kernel, tw_window3d& window);
void read_window(const Node& node, const Integers& kernel, tw_window& window);
tw_window_flags padding_flags(const Node& node);

}  // namespace tw::ort
