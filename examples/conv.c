#include <stdio.h>
#include <stdlib.h>
#include <tilewright.h>

static void check(tw_status status) {
  if (status == TW_OK) return;
  fprintf(stderr, "%s\n", tw_last_error());
  exit(1);
}

int main(void) {
  const float weights[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, x[4] = {1, 1, 1, 1};
  float y[4];

  tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  conv.window.kernel[0] = conv.window.kernel[1] = 3;
  conv.window.same_padding = true;
  conv.input_channels = conv.output_channels = 1;
  conv.weights = weights;
  tw_operator* op;
  check(tw_conv2d_create(&conv, &op));

  tw_plan_desc shapes = TW_PLAN_DESC_INIT;
  shapes.input = (tw_layout){.type = TW_F32, .rank = 4, .dims = {1, 1, 4, 1}}; /* NHWC */
  tw_plan* plan;
  tw_plan_info info = TW_PLAN_INFO_INIT;
  check(tw_plan_create(op, &shapes, &plan));
  check(tw_plan_get_info(plan, &info));

  void* workspace = malloc(info.workspace_bytes);
  const tw_buffers buffers = {.size = sizeof buffers, .input = x, .output = y};
  check(tw_plan_run(plan, &buffers, workspace, info.workspace_bytes, NULL));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]); /* 2 3 3 2 */

  free(workspace);
  tw_plan_destroy(plan);
  tw_operator_destroy(op);
  return 0;
}
