// Every operator's constructor. Each checks its descriptor.
#pragma once

#include <memory>

#include "src/operators/operator.h"
#include "tilewright.h"
#include "ukernels/reduce/kernels.h"
#include "ukernels/winograd/kernels.h"

namespace tw {

std::shared_ptr<Operator> create(const tw_conv2d_desc& desc);
std::shared_ptr<Operator> create(const tw_conv_transpose2d_desc& desc);
std::shared_ptr<Operator> create(const tw_fully_connected_desc& desc);
std::shared_ptr<Operator> create(const tw_matmul_desc& desc);
std::shared_ptr<Operator> create(const tw_attention_desc& desc);
std::shared_ptr<Operator> create(const tw_max_pool2d_desc& desc);
std::shared_ptr<Operator> create(const tw_average_pool2d_desc& desc);
std::shared_ptr<Operator> create(const tw_reduce_desc& desc);
std::shared_ptr<Operator> create(const tw_elementwise_desc& desc);
std::shared_ptr<Operator> create(const tw_softmax_desc& desc);
std::shared_ptr<Operator> create(const tw_layer_norm_desc& desc);
std::shared_ptr<Operator> create(const tw_group_norm_desc& desc);
std::shared_ptr<Operator> create(const tw_resize_desc& desc);
std::shared_ptr<Operator> create(const tw_pad_desc& desc);
std::shared_ptr<Operator> create(const tw_conv3d_desc& desc);
std::shared_ptr<Operator> create(const tw_conv_transpose3d_desc& desc);
std::shared_ptr<Operator> create_pool3d(const tw_pool3d_desc& desc, Reduction reduction);
std::shared_ptr<Operator> create(const tw_resize3d_desc& desc);
std::shared_ptr<Operator> create(const tw_transpose_desc& desc);
std::shared_ptr<Operator> create(const tw_depth_to_space_desc& desc);
std::shared_ptr<Operator> create(const tw_pack_desc& desc);
std::shared_ptr<Operator> create(const tw_unpack_desc& desc);
std::shared_ptr<Operator> create_space_to_depth(const tw_depth_to_space_desc& desc);
std::shared_ptr<Operator> create(const tw_winograd_input_desc& desc);
std::shared_ptr<Operator> create(const tw_winograd_output_desc& desc);
std::shared_ptr<Operator> create_winograd_weights();

// A convolution with this window in place of the descriptor's.
std::shared_ptr<Operator> create_convolution(const tw_conv2d_desc& desc, const Window& window);

// The matrix of one transform of the standalone Winograd operators.
void copy_winograd_matrix(Transform transform, float* destination);

}  // namespace tw
