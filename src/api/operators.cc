// Entry points that create operators.
#include "src/api/boundary.h"
#include "src/dispatch/machine.h"
#include "src/operators/create.h"

namespace {

template <class Make>
tw_status create_operator(tw_operator** op, Make make) {
  return tw::to_status_in_default_mode([&] {
    tw::non_null(op, "op");
    tw::machine();  // reports a bad TILEWRIGHT_MAX_ISA
    *op = new tw_operator{.op = make(), .plans = {}};
  });
}

template <class Desc>
tw_status create_from(const Desc* desc, tw_operator** op) {
  return create_operator(op, [&] { return tw::create(tw::read_struct(desc, "desc")); });
}

}  // namespace

tw_status tw_conv2d_create(const tw_conv2d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_conv_transpose2d_create(const tw_conv_transpose2d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_fully_connected_create(const tw_fully_connected_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_matmul_create(const tw_matmul_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_attention_create(const tw_attention_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_max_pool2d_create(const tw_max_pool2d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_average_pool2d_create(const tw_average_pool2d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_reduce_create(const tw_reduce_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

const char* tw_function_name(tw_function function) {
  for (const tw::ElementwiseKernel* kernel : tw::kernel_table<tw::ElementwiseKernel>()) {
    if (kernel->function == function) return kernel->function_name;
  }
  return nullptr;
}

tw_status tw_elementwise_create(const tw_elementwise_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_softmax_create(const tw_softmax_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_layer_norm_create(const tw_layer_norm_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_group_norm_create(const tw_group_norm_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_conv3d_create(const tw_conv3d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_conv_transpose3d_create(const tw_conv_transpose3d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_max_pool3d_create(const tw_pool3d_desc* desc, tw_operator** op) {
  return create_operator(
      op, [&] { return tw::create_pool3d(tw::read_struct(desc, "desc"), tw::Reduction::max); });
}

tw_status tw_average_pool3d_create(const tw_pool3d_desc* desc, tw_operator** op) {
  return create_operator(
      op, [&] { return tw::create_pool3d(tw::read_struct(desc, "desc"), tw::Reduction::sum); });
}

tw_status tw_resize3d_create(const tw_resize3d_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_transpose_create(const tw_transpose_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_resize_create(const tw_resize_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_pad_create(const tw_pad_desc* desc, tw_operator** op) { return create_from(desc, op); }

tw_status tw_depth_to_space_create(const tw_depth_to_space_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_pack_create(const tw_pack_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_unpack_create(const tw_unpack_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_space_to_depth_create(const tw_depth_to_space_desc* desc, tw_operator** op) {
  return create_operator(op,
                         [&] { return tw::create_space_to_depth(tw::read_struct(desc, "desc")); });
}

tw_status tw_winograd_input_create(const tw_winograd_input_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_winograd_output_create(const tw_winograd_output_desc* desc, tw_operator** op) {
  return create_from(desc, op);
}

tw_status tw_winograd_weights_create(tw_operator** op) {
  return create_operator(op, tw::create_winograd_weights);
}

void tw_winograd_matrices(float* bt, float* at, float* g) {
  if (bt != nullptr) tw::copy_winograd_matrix(tw::Transform::input, bt);
  if (at != nullptr) tw::copy_winograd_matrix(tw::Transform::output, at);
  if (g != nullptr) tw::copy_winograd_matrix(tw::Transform::weights, g);
}

void tw_operator_destroy(tw_operator* op) { delete op; }
