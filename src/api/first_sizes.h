// The size that each growing struct had in the first release that had it.
//
// A struct grows by fields that are zero by default. The first of them must not fit in the padding
// at the struct's end, which earlier programs leave undefined: start with a size_t or a pointer.
#pragma once

#include <cstddef>

#include "src/runtime/sizes.h"
#include "tilewright.h"

namespace tw {

// Only the structs below have one.
template <class Struct>
inline constexpr size_t kFirstSize = Struct::kMissingFirstSize;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define TW_FIRST_ENDED_WITH(Struct, field)     \
  template <>                                  \
  inline constexpr size_t kFirstSize<Struct> = \
      round_up(offsetof(Struct, field) + sizeof(Struct::field), alignof(Struct))
// NOLINTEND(bugprone-macro-parentheses)

TW_FIRST_ENDED_WITH(tw_conv2d_desc, arithmetic);
TW_FIRST_ENDED_WITH(tw_conv_transpose2d_desc, window_flags);
TW_FIRST_ENDED_WITH(tw_fully_connected_desc, arithmetic);
TW_FIRST_ENDED_WITH(tw_matmul_desc, clamp);
TW_FIRST_ENDED_WITH(tw_attention_desc, causality);
TW_FIRST_ENDED_WITH(tw_max_pool2d_desc, index_type);
TW_FIRST_ENDED_WITH(tw_average_pool2d_desc, count_padding);
TW_FIRST_ENDED_WITH(tw_reduce_desc, output_quantization);
TW_FIRST_ENDED_WITH(tw_elementwise_desc, output_type);
TW_FIRST_ENDED_WITH(tw_softmax_desc, log);
TW_FIRST_ENDED_WITH(tw_layer_norm_desc, rms);
TW_FIRST_ENDED_WITH(tw_group_norm_desc, channels_first);
TW_FIRST_ENDED_WITH(tw_resize_desc, sizes);
TW_FIRST_ENDED_WITH(tw_pad_desc, value);
TW_FIRST_ENDED_WITH(tw_conv3d_desc, window_flags);
TW_FIRST_ENDED_WITH(tw_conv_transpose3d_desc, window_flags);
TW_FIRST_ENDED_WITH(tw_pool3d_desc, window_flags);
TW_FIRST_ENDED_WITH(tw_resize3d_desc, sizes);
TW_FIRST_ENDED_WITH(tw_transpose_desc, rank);
TW_FIRST_ENDED_WITH(tw_depth_to_space_desc, output_layout);
TW_FIRST_ENDED_WITH(tw_pack_desc, row_alignment);
TW_FIRST_ENDED_WITH(tw_unpack_desc, n);
TW_FIRST_ENDED_WITH(tw_winograd_input_desc, padding);
TW_FIRST_ENDED_WITH(tw_winograd_output_desc, bias_count);
TW_FIRST_ENDED_WITH(tw_plan_desc, max_weight_bytes);
TW_FIRST_ENDED_WITH(tw_plan_info, multiply_adds);
TW_FIRST_ENDED_WITH(tw_buffers, indices);
TW_FIRST_ENDED_WITH(tw_node_desc, max_weight_bytes);
TW_FIRST_ENDED_WITH(tw_batch_norm_desc, axis);
TW_FIRST_ENDED_WITH(tw_graph_plan_desc, max_threads);
TW_FIRST_ENDED_WITH(tw_graph_plan_info, step_count);
TW_FIRST_ENDED_WITH(tw_step_info, multiply_adds);
TW_FIRST_ENDED_WITH(tw_graph_run_desc, cancel_context);

}  // namespace tw
