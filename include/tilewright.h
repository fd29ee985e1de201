/* Tilewright: CPU operators for neural-network inference.
 *
 * Every operator is used in three steps:
 *   1. tw_<operator>_create copies and packs its weights.
 *   2. tw_plan_create fixes the tensors' layouts and chooses an algorithm.
 *   3. tw_plan_run computes.
 *
 * A graph joins operators into a network, and is planned and run in the same way.
 *
 * There is no init call. Any function may be called from any thread, and threads may share
 * operators and plans. A call that fails returns a status, sets tw_last_error() and writes
 * nothing. The library never prints or aborts. Every thread of a run computes in the caller's
 * floating-point mode, and each has its own mode again afterwards.
 *
 * Structs that begin with `size` grow at their end in later releases. Start each from its
 * TW_*_INIT macro, which sets the size and the defaults. Every release takes the structs of every
 * earlier one.
 */
#ifndef TILEWRIGHT_H
#define TILEWRIGHT_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define TW_API __attribute__((visibility("default")))
#else
#define TW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status and machine ---- */

typedef enum tw_status {
  TW_OK = 0,
  TW_INVALID_ARGUMENT = 1,
  TW_UNSUPPORTED = 2, /* well-formed, but past what this release implements */
  TW_OUT_OF_MEMORY = 3,
  TW_CANCELLED = 4 /* only from tw_graph_run */
} tw_status;

/* The cause of this thread's last failure. Valid until its next one; never NULL. */
TW_API const char* tw_last_error(void);

/* "major.minor.patch". */
TW_API const char* tw_version(void);

/* The instruction set in use: the best that both the CPU and the library have, up to the tier
 * that the environment variable TILEWRIGHT_MAX_ISA names at first use. If it names no tier, this
 * returns NULL and creating an operator fails, both with a message. */
TW_API const char* tw_isa(void);

/* ---- Tensors ---- */

typedef int32_t tw_type;
enum { TW_TYPE_NONE = 0, TW_F32 = 1, TW_F16 = 2, TW_S8 = 3, TW_U8 = 4, TW_S32 = 5, TW_S64 = 6 };

/* 0 for a value that is no type. */
TW_API size_t tw_element_bytes(tw_type type);

#define TW_MAX_RANK 8

/* Strides are in bytes and must be multiples of the element size. A zero stride means dense: the
 * next dimension's length times its stride. So strides[2] alone gives an NHWC tensor a pixel
 * stride. The last dimension must be dense. A dimension may be zero. */
typedef struct tw_layout {
  tw_type type;
  uint32_t rank;
  size_t dims[TW_MAX_RANK];
  size_t strides[TW_MAX_RANK];
} tw_layout;

/* real = scale * (quantized - zero_point). Read for TW_S8 and TW_U8 tensors only. */
typedef struct tw_quantization {
  float scale;
  int32_t zero_point;
} tw_quantization;

/* Bounds on an output, as real values. NaN passes through. */
typedef struct tw_clamp {
  float min, max;
} tw_clamp;

/* A window that slides over height and width. Pairs are {height, width}, each 1 to 2^20, or
 * to 2^14 where size_t has 32 bits.
 * An output length is (length + padding - extent) / stride + 1, where extent is
 * dilation * (kernel - 1) + 1, and must be at least 1 unless same_padding meets an empty input. */
typedef struct tw_window {
  size_t kernel[2];
  size_t stride[2];
  size_t dilation[2];
  size_t padding[4]; /* top, left, bottom, right; each within the same limit */
  /* Pad so that an output length is ceil(length / stride), the smaller half first. `padding` must
   * then be zero. */
  bool same_padding;
} tw_window;

/* The same over {depth, height, width}. */
typedef struct tw_window3d {
  size_t kernel[3];
  size_t stride[3];
  size_t dilation[3];
  size_t padding[6]; /* front, top, left, back, bottom, right */
  bool same_padding;
} tw_window3d;

/* Other frameworks' variations on a window, which may be combined. */
typedef size_t tw_window_flags;
enum {
  TW_LARGER_HALF_FIRST = 1, /* of same_padding */
  /* For pooling: (length + padding - extent) / stride rounds towards zero. An image that is smaller
   * than the window then gives one window that is cut short, or an empty output. */
  TW_ROUND_TOWARDS_ZERO = 2,
  TW_COUNT_OVERHANG = 4 /* what that window lacks counts as padding, unless ceil_mode is set */
};

/* The types and scales of an operator with weights.
 *
 * Floats: tensors and weights are each TW_F32 or TW_F16. Arithmetic and the bias are f32, and an
 * f16 result is rounded once. The other fields are ignored.
 *
 * Quantized: tensors and weights are each TW_S8 or TW_U8. The bias is int32, in units of the
 * input's scale times the weights'. There is no residual. A result is the exact one rounded to the
 * nearest integer and saturated; within 2^-10 of a tie it may be either neighbour, but the same one
 * on every CPU and by every algorithm. Any bias works, but weights whose own sum of
 * products could overflow int32 are refused.
 *
 * Dynamically quantized: `type` is TW_F32, and the weights are TW_S8 or TW_U8. Each run quantizes
 * its whole input to u8, as ONNX's DynamicQuantizeLinear does: by the scale and zero point that
 * spread its range, with 0, over 255 steps. The sums are exact, and the bias and any residual are
 * f32. `input` and `output` are ignored. A NaN or an infinity in the input makes every output NaN.
 * Volumes lack it.
 */
typedef struct tw_arithmetic {
  tw_type type; /* of input, output and residual; TW_TYPE_NONE leaves it to each plan's input */
  tw_type weight_type;
  tw_quantization input, output;
  const float* weight_scales; /* one, or one for each output channel */
  size_t weight_scale_count;
  int32_t weight_zero_point;
} tw_arithmetic;

/* clang-format off */
#define TW_LAYOUT_INIT {TW_TYPE_NONE, 0, {0}, {0}}
#define TW_QUANTIZATION_INIT {1.0f, 0}
#define TW_CLAMP_INIT {-INFINITY, INFINITY}
#define TW_WINDOW_INIT {{1, 1}, {1, 1}, {1, 1}, {0, 0, 0, 0}, false}
#define TW_WINDOW3D_INIT {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0, 0, 0, 0, 0, 0}, false}
#define TW_ARITHMETIC_INIT {TW_F32, TW_F32, TW_QUANTIZATION_INIT, TW_QUANTIZATION_INIT, NULL, 0, 0}
/* clang-format on */

/* ---- Operators ----
 * A create call keeps no pointer from its descriptor. */

typedef struct tw_operator tw_operator;

/* Plans keep their operator alive, so this may come before tw_plan_destroy. NULL is ignored. */
TW_API void tw_operator_destroy(tw_operator* op);

typedef int32_t tw_weight_order;
enum { TW_OHWI = 0, TW_OIHW = 1, TW_IOHW = 2 };

/* [N, H, W, input_channels] -> [N, H', W', output_channels]:
 * clamp(convolution + bias + residual), with zero padding. A 1-D convolution has height 1.
 *
 * On ordinary data the error is at most 2e-5 of the largest output, or 2e-3 in f16. On any data,
 * an output's error is at most 1e-4 * (the sum of its |weights|) * (the largest |input| in its own
 * window), beside the rounding of the bias and to f16: a NaN, an infinity or a huge value
 * disturbs no other output. That holds for up to 100,000 weights in each output channel. Weights
 * that a person wrote, such as boxes, Sobel filters and shifts, get a plain sum of products, which
 * is exact wherever f32 holds every partial sum. */
typedef struct tw_conv2d_desc {
  size_t size;
  tw_window window;
  size_t input_channels;
  size_t output_channels;
  size_t groups;       /* divides both channel counts; input_channels makes it depthwise */
  const void* weights; /* dense, TW_OHWI or TW_OIHW, where I is input_channels / groups */
  tw_weight_order weight_order;
  const void* bias; /* one for each output channel, or NULL */
  tw_clamp clamp;
  tw_arithmetic arithmetic;
  tw_window_flags window_flags;
} tw_conv2d_desc;

/* clang-format off */
#define TW_CONV2D_DESC_INIT \
  {sizeof(tw_conv2d_desc), TW_WINDOW_INIT, 0, 0, 1, NULL, TW_OHWI, NULL, TW_CLAMP_INIT, \
   TW_ARITHMETIC_INIT, 0}
/* clang-format on */

TW_API tw_status tw_conv2d_create(const tw_conv2d_desc* desc, tw_operator** op);

/* Transposed convolution, with convolution's types and error bounds. Each input pixel adds its
 * product with the kernel to the output, `stride` further on than its neighbour's. An output length
 * is (length - 1) * stride + dilation * (kernel - 1) + 1 + output_padding - both paddings, so
 * padding crops. With same_padding it is length * stride, or the length with no padding if that is
 * less. */
typedef struct tw_conv_transpose2d_desc {
  size_t size;
  tw_window window;
  size_t output_padding[2]; /* added at the bottom and the right */
  size_t input_channels;
  size_t output_channels;
  size_t groups;
  /* Dense. TW_OHWI has I = input_channels / groups, as in LiteRT. TW_IOHW has O = output_channels /
   * groups, as in ONNX and PyTorch. */
  const void* weights;
  tw_weight_order weight_order;
  tw_arithmetic arithmetic; /* any but dynamically quantized */
  const void* bias;         /* one for each output channel, or NULL */
  tw_clamp clamp;
  tw_window_flags window_flags;
} tw_conv_transpose2d_desc;

/* clang-format off */
#define TW_CONV_TRANSPOSE2D_DESC_INIT \
  {sizeof(tw_conv_transpose2d_desc), TW_WINDOW_INIT, {0, 0}, 0, 0, 1, NULL, TW_OHWI, \
   TW_ARITHMETIC_INIT, NULL, TW_CLAMP_INIT, 0}
/* clang-format on */

TW_API tw_status tw_conv_transpose2d_create(const tw_conv_transpose2d_desc* desc, tw_operator** op);

/* [..., input_channels] -> [..., output_channels]: clamp(x * weights^T + bias + residual).
 * The leading dimensions must be evenly spaced, as the rows of one matrix are. */
typedef struct tw_fully_connected_desc {
  size_t size;
  size_t input_channels;
  size_t output_channels;
  const void* weights; /* dense [output_channels, input_channels] */
  const void* bias;    /* one for each output channel, or NULL */
  tw_clamp clamp;
  tw_arithmetic arithmetic;
} tw_fully_connected_desc;

/* clang-format off */
#define TW_FULLY_CONNECTED_DESC_INIT \
  {sizeof(tw_fully_connected_desc), 0, 0, NULL, NULL, TW_CLAMP_INIT, TW_ARITHMETIC_INIT}
/* clang-format on */

TW_API tw_status tw_fully_connected_create(const tw_fully_connected_desc* desc, tw_operator** op);

/* [..., M, K] by [..., K, N] -> [..., M, N]: clamp(input * right + bias + residual). Each side is
 * TW_F32 or TW_F16, arithmetic is f32, and the output has the input's type. The dimensions before
 * the matrices broadcast, as in NumPy. A leading dimension is the stride of a matrix's rows. */
typedef struct tw_matmul_desc {
  size_t size;
  bool transpose_input; /* it is [..., K, M] */
  bool transpose_right; /* it is [..., N, K] */
  /* A constant right side, which is packed once. Without these two, it is given to tw_plan_desc
   * and tw_buffers. */
  const void* right;
  tw_layout right_layout;
  const float* bias; /* bias_count floats, one for each column, or NULL */
  size_t bias_count;
  tw_clamp clamp;
} tw_matmul_desc;

/* clang-format off */
#define TW_MATMUL_DESC_INIT \
  {sizeof(tw_matmul_desc), false, false, NULL, TW_LAYOUT_INIT, NULL, 0, TW_CLAMP_INIT}
/* clang-format on */

TW_API tw_status tw_matmul_create(const tw_matmul_desc* desc, tw_operator** op);

/* Which keys query i attends to: all, those up to i, or those up to i + keys - queries. */
typedef int32_t tw_causality;
enum { TW_NOT_CAUSAL = 0, TW_CAUSAL = 1, TW_CAUSAL_AT_END = 2 };

/* softmax(scale * query * key^T + mask) * value for each head, in memory that does not grow with
 * the lengths. tw_plan_desc's input is the query, [..., heads, queries, size], and its right side
 * is the key,
 * [..., key_heads, keys, size]. The value is like the key, and the output like the query, but these
 * two may have another size. Each key head serves some adjacent heads. Tensors are TW_F32 or
 * TW_F16, arithmetic is f32, and the output has the query's type and batch.
 *
 * A mask is optional, and broadcasts to [..., heads, queries, keys]. Floats are added to the
 * scores. With TW_U8, a query attends to the keys where it is not 0. TW_S32 has a last dimension of
 * 1, and says to how many keys, from the first. A query that attends to none gets zeros. */
typedef struct tw_attention_desc {
  size_t size;
  /* Unless these are 0, the heads lie side by side, as projections give them: [..., length, heads *
   * size]. A key_heads of 0 is then `heads`. */
  size_t heads, key_heads;
  float scale; /* 0 stands for 1 / sqrt(size) */
  tw_causality causality;
} tw_attention_desc;

/* clang-format off */
#define TW_ATTENTION_DESC_INIT {sizeof(tw_attention_desc), 0, 0, 0, TW_NOT_CAUSAL}
/* clang-format on */

TW_API tw_status tw_attention_create(const tw_attention_desc* desc, tw_operator** op);

/* Pooling and reductions take TW_F32, TW_F16 (with f32 arithmetic, rounded once), TW_S8 and TW_U8,
 * and give the same type. A quantized result is the exact one rounded to the nearest integer and
 * saturated; within 2^-10 of a tie it may be either neighbour, but the same one on every CPU. */

/* What max and average pooling share: [N, H, W, C] -> [N, H', W', C]. A window that lies wholly in
 * the padding is refused, as is an empty image. Unless the window is global, padding of the width
 * is at most 8192, and an average's window has sides of at most 16384 and at most 65536 quantized
 * values. */
typedef struct tw_pooling {
  tw_window window;
  bool global; /* one window over the whole image; `window` is ignored */
  /* Round output lengths up, then drop a last window that would start past the input. */
  bool ceil_mode;
  tw_clamp clamp;
  tw_quantization input_quantization, output_quantization;
} tw_pooling;

typedef int32_t tw_indices;
enum {
  TW_NO_INDICES = 0,
  TW_WINDOW_INDICES = 1, /* ky * kernel width + kx */
  TW_PLANE_INDICES = 2   /* y * W + x */
};

/* The largest value of each window, or NaN if it holds one. Padding never wins. */
typedef struct tw_max_pool2d_desc {
  size_t size;
  tw_pooling pooling;
  /* Whether to write tw_buffers' indices too: where the first maximum, or NaN, is in row-major
   * order. Their time grows with the window's area. */
  tw_indices indices;
  /* TW_S32, TW_S64 or the input's own float type. One too narrow for the indices is refused. */
  tw_type index_type;
  tw_window_flags window_flags;
} tw_max_pool2d_desc;

/* The mean of each window. Padding is real zero. */
typedef struct tw_average_pool2d_desc {
  size_t size;
  tw_pooling pooling;
  bool count_padding; /* in the divisor; what ceil_mode adds past the padding never counts */
  tw_window_flags window_flags;
} tw_average_pool2d_desc;

/* clang-format off */
#define TW_POOLING_INIT \
  {TW_WINDOW_INIT, false, false, TW_CLAMP_INIT, TW_QUANTIZATION_INIT, TW_QUANTIZATION_INIT}
#define TW_MAX_POOL2D_DESC_INIT \
  {sizeof(tw_max_pool2d_desc), TW_POOLING_INIT, TW_NO_INDICES, TW_S32, 0}
#define TW_AVERAGE_POOL2D_DESC_INIT {sizeof(tw_average_pool2d_desc), TW_POOLING_INIT, false, 0}
/* clang-format on */

TW_API tw_status tw_max_pool2d_create(const tw_max_pool2d_desc* desc, tw_operator** op);
TW_API tw_status tw_average_pool2d_create(const tw_average_pool2d_desc* desc, tw_operator** op);

#define TW_ALL_AXES SIZE_MAX

typedef int32_t tw_reduction;
enum { TW_REDUCE_SUM = 0, TW_REDUCE_MEAN = 1, TW_REDUCE_MIN = 2, TW_REDUCE_MAX = 3 };

/* For tw_reduce_desc's flags. */
enum { TW_MEAN_OF_NOTHING_IS_ZERO = 1 };

/* Reduces a tensor over some of its axes. A sum's error is at most 2e-6 * (the sum of |x|) at any
 * length, unless a partial sum overflows f32. NaN propagates through min and max. Over an empty
 * axis a sum is 0, a mean NaN, a min +inf and a max -inf; when quantized, the zero point and the
 * type's extremes. */
typedef struct tw_reduce_desc {
  size_t size;
  tw_reduction kind;
  const int32_t* axes; /* in any order; negative ones count from the end; repeats merge */
  size_t axis_count;   /* 0 reduces nothing; TW_ALL_AXES reduces every axis, whatever the rank */
  bool keep_dims;
  tw_quantization input_quantization, output_quantization;
  size_t flags;
} tw_reduce_desc;

/* clang-format off */
#define TW_REDUCE_DESC_INIT \
  {sizeof(tw_reduce_desc), TW_REDUCE_SUM, NULL, 0, false, TW_QUANTIZATION_INIT, \
   TW_QUANTIZATION_INIT, 0}
/* clang-format on */

TW_API tw_status tw_reduce_create(const tw_reduce_desc* desc, tw_operator** op);

/* Functions of each element x, and of the matching elements y and z of further inputs. NaN
 * propagates through all of them. */
typedef int32_t tw_function;
enum {
  TW_ADD = 0,
  TW_SUBTRACT = 1,
  TW_MULTIPLY = 2,
  TW_DIVIDE = 3,
  TW_MIN = 4,
  TW_MAX = 5,
  TW_POWER = 6,        /* x^y */
  TW_PRELU = 7,        /* x < 0 ? x * y : x */
  TW_MULTIPLY_ADD = 8, /* x * y + z */
  TW_CLAMP = 9,        /* to [alpha, beta] */
  TW_RELU = 10,
  TW_LEAKY_RELU = 11, /* x < 0 ? alpha * x : x */
  TW_SIGMOID = 12,
  TW_SILU = 13,         /* x * sigmoid(x) */
  TW_HARD_SIGMOID = 14, /* alpha * x + beta, clamped to [0, 1] */
  TW_HARD_SWISH = 15,   /* x * (x / 6 + 1 / 2, clamped to [0, 1]) */
  TW_GELU = 16,
  TW_GELU_TANH = 17, /* GELU's approximation by tanh */
  TW_ERF = 18,
  TW_TANH = 19,
  TW_EXP = 20,
  TW_LOG = 21,
  TW_SIN = 22,
  TW_COS = 23,
  TW_SQRT = 24,
  TW_ABS = 25,
  TW_NEGATE = 26,
  TW_TRUNCATE = 27,   /* towards zero */
  TW_CAST = 28,       /* x */
  TW_QUANTIZE = 29,   /* x / alpha, rounded to nearest with ties to even, + beta; NaN gives beta */
  TW_DEQUANTIZE = 30, /* (x - beta) * alpha */
  TW_SELECT = 31,     /* x != 0 ? y : z, in the type of y */
  TW_IS_NAN = 32      /* 1 or 0 */
};

/* As the enumerator is spelled, in lower case and without TW_. NULL past the last function. */
TW_API const char* tw_function_name(tw_function function);

/* Applies a function to each element. x is tw_plan_desc's input, y its right side and z its
 * residual; they broadcast as in NumPy. The output may be an input of the same layout.
 *
 * Tensors are TW_F32 or TW_F16, and arithmetic is f32. TW_CAST, TW_DEQUANTIZE and the x of
 * TW_SELECT also take TW_S8, TW_U8 and TW_S32. TW_CAST and TW_QUANTIZE also give the first two,
 * saturated; a cast truncates, and takes NaN to 0. Functions other than the arithmetic ones are
 * within 4 ulp or 2e-7, whichever is larger. A NaN input gives NaN, except in the last two
 * functions, and that 1^NaN and NaN^0 are 1, as in C.
 *
 * Any other function of one or two values is quantized if `output_type` is TW_S8 or TW_U8. Its
 * inputs then have either of those types, and it dequantizes them and quantizes its result. One
 * input takes a table, and a sum, difference or product one kernel; these are the same on every
 * CPU. Within 2^-10 of a tie, the result may be either neighbour. */
typedef struct tw_elementwise_desc {
  size_t size;
  tw_function function;
  float alpha, beta;
  tw_type output_type; /* TW_TYPE_NONE is the type of x, or TW_F32 if that is quantized */
  tw_quantization input_quantization, right_quantization, output_quantization;
} tw_elementwise_desc;

/* clang-format off */
#define TW_ELEMENTWISE_DESC_INIT \
  {sizeof(tw_elementwise_desc), TW_CAST, 0, 0, TW_TYPE_NONE, TW_QUANTIZATION_INIT, \
   TW_QUANTIZATION_INIT, TW_QUANTIZATION_INIT}
/* clang-format on */

TW_API tw_status tw_elementwise_create(const tw_elementwise_desc* desc, tw_operator** op);

/* ---- Softmax and norms ----
 * They take TW_F32 or TW_F16, with f32 arithmetic. The output may be the input, if their layouts
 * are equal. Variances are taken about the mean, so a large offset costs no accuracy. */

/* exp(x) / (the sum of exp(x) along an axis), with no overflow. A line that holds NaN or +inf, or
 * nothing but -inf, gives NaN. */
typedef struct tw_softmax_desc {
  size_t size;
  int32_t axis; /* negative axes count from the end */
  bool log;     /* gives the logarithm instead */
} tw_softmax_desc;

/* (x - mean) / sqrt(variance + epsilon) * scale + bias, with the moments of the last axes. */
typedef struct tw_layer_norm_desc {
  size_t size;
  size_t axis_count;         /* at least 1 */
  const float *scale, *bias; /* `count` floats each; either may be NULL */
  size_t count;              /* the elements in those axes; read only with a scale or a bias */
  float epsilon;
  bool rms; /* takes the mean to be 0, which makes it an RMS norm */
} tw_layer_norm_desc;

/* The same with the moments of each image's groups of adjacent channels. The first axis counts
 * images, and the rank is at least 2. Instance norm has a group for each channel. */
typedef struct tw_group_norm_desc {
  size_t size;
  size_t channels;
  size_t groups;             /* divides the channels */
  const float *scale, *bias; /* one for each channel; either may be NULL */
  float epsilon;
  bool channels_first; /* whether they are the second axis, and not the last */
} tw_group_norm_desc;

/* clang-format off */
#define TW_SOFTMAX_DESC_INIT {sizeof(tw_softmax_desc), -1, false}
#define TW_LAYER_NORM_DESC_INIT {sizeof(tw_layer_norm_desc), 1, NULL, NULL, 0, 1e-5f, false}
#define TW_GROUP_NORM_DESC_INIT {sizeof(tw_group_norm_desc), 0, 1, NULL, NULL, 1e-5f, false}
/* clang-format on */

TW_API tw_status tw_softmax_create(const tw_softmax_desc* desc, tw_operator** op);
TW_API tw_status tw_layer_norm_create(const tw_layer_norm_desc* desc, tw_operator** op);
TW_API tw_status tw_group_norm_create(const tw_group_norm_desc* desc, tw_operator** op);

/* ---- Resizing and padding ---- */

typedef int32_t tw_interpolation;
enum { TW_NEAREST = 0, TW_BILINEAR = 1 };

/* Where output x lies in the input, as in ONNX. Positions past an edge take the value at the edge.
 */
typedef int32_t tw_coordinates;
enum {
  TW_HALF_PIXEL = 0,           /* (x + 1/2) / scale - 1/2 */
  TW_HALF_PIXEL_SYMMETRIC = 1, /* the same, but centred if the output's length was rounded down */
  TW_PYTORCH_HALF_PIXEL = 2,   /* as TW_HALF_PIXEL, but 0 in an output of length 1 */
  TW_ALIGN_CORNERS = 3,        /* x * (input's length - 1) / (output's length - 1) */
  TW_ASYMMETRIC = 4            /* x / scale */
};

/* How TW_NEAREST takes a position to a pixel. */
typedef int32_t tw_rounding;
enum { TW_ROUND_PREFER_FLOOR = 0, TW_ROUND_PREFER_CEIL = 1, TW_FLOOR = 2, TW_CEIL = 3 };

/* Resizes NHWC images to at most 2^24 pixels a side, without antialiasing. TW_NEAREST takes any
 * type, and TW_BILINEAR floats; it does not read a pixel whose weight is 0. As in ONNX Runtime,
 * positions are computed in f32, one within 1e-6 of a half is a tie, and an image that keeps its
 * size is copied. */
typedef struct tw_resize_desc {
  size_t size;
  tw_interpolation interpolation;
  tw_coordinates coordinates;
  tw_rounding rounding;
  float scales[2]; /* an output length is floor(length * scale) */
  size_t sizes[2]; /* one that is not 0 is the output's length, and its scale is ignored */
} tw_resize_desc;

typedef int32_t tw_pad_mode;
enum {
  TW_PAD_CONSTANT = 0,
  TW_PAD_REFLECT = 1, /* about the edge's element, and again as often as it takes */
  TW_PAD_EDGE = 2
};

/* Pads a tensor of any type. A negative amount crops, before anything is added. */
typedef struct tw_pad_desc {
  size_t size;
  size_t rank;
  int64_t before[TW_MAX_RANK], after[TW_MAX_RANK];
  tw_pad_mode mode;
  double value; /* for TW_PAD_CONSTANT; an integer type must hold it exactly */
} tw_pad_desc;

/* clang-format off */
#define TW_RESIZE_DESC_INIT \
  {sizeof(tw_resize_desc), TW_NEAREST, TW_HALF_PIXEL, TW_ROUND_PREFER_FLOOR, {1, 1}, {0, 0}}
#define TW_PAD_DESC_INIT {sizeof(tw_pad_desc), 0, {0}, {0}, TW_PAD_CONSTANT, 0}
/* clang-format on */

TW_API tw_status tw_resize_create(const tw_resize_desc* desc, tw_operator** op);
TW_API tw_status tw_pad_create(const tw_pad_desc* desc, tw_operator** op);

/* ---- Volumes ----
 * These take [N, D, H, W, C], and are otherwise as their forms for images. Weights have a depth
 * before their height, so TW_OHWI is [O, D, H, W, I]. */

typedef struct tw_conv3d_desc {
  size_t size;
  tw_window3d window;
  size_t input_channels;
  size_t output_channels;
  size_t groups;
  const void* weights;
  tw_weight_order weight_order;
  const void* bias;
  tw_clamp clamp;
  tw_arithmetic arithmetic;
  tw_window_flags window_flags;
} tw_conv3d_desc;

typedef struct tw_conv_transpose3d_desc {
  size_t size;
  tw_window3d window;
  size_t output_padding[3];
  size_t input_channels;
  size_t output_channels;
  size_t groups;
  const void* weights;
  tw_weight_order weight_order;
  tw_arithmetic arithmetic;
  const void* bias;
  tw_clamp clamp;
  tw_window_flags window_flags;
} tw_conv_transpose3d_desc;

/* For the maximum and for the average. There are no indices. In the limits on an average's window,
 * its depth times its height counts as one side. */
typedef struct tw_pool3d_desc {
  size_t size;
  tw_window3d window;
  bool global;
  bool ceil_mode;
  bool count_padding; /* for the average */
  tw_clamp clamp;
  tw_quantization input_quantization, output_quantization;
  tw_window_flags window_flags;
} tw_pool3d_desc;

typedef struct tw_resize3d_desc {
  size_t size;
  tw_interpolation interpolation; /* TW_BILINEAR is trilinear */
  tw_coordinates coordinates;
  tw_rounding rounding;
  float scales[3];
  size_t sizes[3];
} tw_resize3d_desc;

/* clang-format off */
#define TW_CONV3D_DESC_INIT \
  {sizeof(tw_conv3d_desc), TW_WINDOW3D_INIT, 0, 0, 1, NULL, TW_OHWI, NULL, TW_CLAMP_INIT, \
   TW_ARITHMETIC_INIT, 0}
#define TW_CONV_TRANSPOSE3D_DESC_INIT \
  {sizeof(tw_conv_transpose3d_desc), TW_WINDOW3D_INIT, {0, 0, 0}, 0, 0, 1, NULL, TW_OHWI, \
   TW_ARITHMETIC_INIT, NULL, TW_CLAMP_INIT, 0}
#define TW_POOL3D_DESC_INIT \
  {sizeof(tw_pool3d_desc), TW_WINDOW3D_INIT, false, false, false, TW_CLAMP_INIT, \
   TW_QUANTIZATION_INIT, TW_QUANTIZATION_INIT, 0}
#define TW_RESIZE3D_DESC_INIT \
  {sizeof(tw_resize3d_desc), TW_NEAREST, TW_HALF_PIXEL, TW_ROUND_PREFER_FLOOR, {1, 1, 1}, {0, 0, 0}}
/* clang-format on */

TW_API tw_status tw_conv3d_create(const tw_conv3d_desc* desc, tw_operator** op);
TW_API tw_status tw_conv_transpose3d_create(const tw_conv_transpose3d_desc* desc, tw_operator** op);
TW_API tw_status tw_max_pool3d_create(const tw_pool3d_desc* desc, tw_operator** op);
TW_API tw_status tw_average_pool3d_create(const tw_pool3d_desc* desc, tw_operator** op);
TW_API tw_status tw_resize3d_create(const tw_resize3d_desc* desc, tw_operator** op);

/* ---- Operators that only move elements ----
 * They take any type, keep it, and never look at the bits. */

/* Axis i of the output is axis permutation[i] of the input. {0, 2, 3, 1} takes NCHW to NHWC. */
typedef struct tw_transpose_desc {
  size_t size;
  const int32_t* permutation; /* negative axes count from the end */
  size_t rank;
} tw_transpose_desc;

typedef int32_t tw_image_layout;
enum { TW_NHWC = 0, TW_NCHW = 1 };

/* Pixel (y * block + by, x * block + bx) of the C-channel image takes channel c from this channel
 * of pixel (y, x) of the deep one. */
typedef int32_t tw_block_order;
enum {
  TW_DCR = 0, /* (by * block + bx) * C + c, as in LiteRT and by default in ONNX */
  TW_CRD = 1  /* (c * block + by) * block + bx, as in PyTorch's pixel_shuffle */
};

/* Also describes space-to-depth, the inverse. */
typedef struct tw_depth_to_space_desc {
  size_t size;
  size_t block; /* at least 2 */
  tw_block_order order;
  tw_image_layout input_layout, output_layout;
} tw_depth_to_space_desc;

typedef int32_t tw_side;
enum { TW_RHS = 0, TW_LHS = 1 };

/* The right side of a matrix product, [..., K, N], packs into ceil(N / (n0 h0)) rows of
 * ceil(K / k0) k0 n0 h0 columns, padded with zero bits. With i = k % k0, j = n % n0 and
 * s = n / n0 % h0, element (k, n) goes to row n / (n0 h0) and column k / k0 * k0 n0 h0 + offset:
 *
 *                       offset               with interleave
 *                       (s k0 + i) n0 + j    (i h0 + s) n0 + j
 *   with transpose      (s n0 + j) k0 + i    (j h0 + s) k0 + i
 *
 * The left side, [..., M, K], has m in place of n and the meaning of `transpose` inverted. */
typedef struct tw_packing {
  tw_side side;
  size_t n0, k0; /* 1 to 16; a right side that is transposed needs k0 above 1 */
  size_t h0;     /* at least 1 */
  bool transpose, interleave;
  bool source_transposed; /* the plain matrix is [..., N, K] or [..., K, M] */
} tw_packing;

/* tw_plan_get_info gives the packed shape and row pitch. */
typedef struct tw_pack_desc {
  size_t size;
  tw_packing packing;
  size_t row_alignment; /* the default row pitch is a multiple of this many bytes */
} tw_pack_desc;

typedef struct tw_unpack_desc {
  size_t size;
  tw_packing packing;
  size_t k, n; /* of the plain matrix */
} tw_unpack_desc;

/* clang-format off */
#define TW_TRANSPOSE_DESC_INIT {sizeof(tw_transpose_desc), NULL, 0}
#define TW_DEPTH_TO_SPACE_DESC_INIT {sizeof(tw_depth_to_space_desc), 2, TW_DCR, TW_NHWC, TW_NHWC}
#define TW_PACKING_INIT {TW_RHS, 1, 1, 1, false, false, false}
#define TW_PACK_DESC_INIT {sizeof(tw_pack_desc), TW_PACKING_INIT, 1}
#define TW_UNPACK_DESC_INIT {sizeof(tw_unpack_desc), TW_PACKING_INIT, 0, 0}
/* clang-format on */

TW_API tw_status tw_transpose_create(const tw_transpose_desc* desc, tw_operator** op);
TW_API tw_status tw_depth_to_space_create(const tw_depth_to_space_desc* desc, tw_operator** op);
TW_API tw_status tw_space_to_depth_create(const tw_depth_to_space_desc* desc, tw_operator** op);
TW_API tw_status tw_pack_create(const tw_pack_desc* desc, tw_operator** op);
TW_API tw_status tw_unpack_create(const tw_unpack_desc* desc, tw_operator** op);

/* ---- The stages of Winograd F(4x4, 3x3), as operators ----
 * For programs that do the 36 matrix products themselves. Each takes TW_F32 or TW_F16 (with f32
 * arithmetic). Unlike tw_conv2d_create's, these plain transforms spread a NaN over its tile. */

/* The matrices, row-major, for the points 0, +-sqrt(1/2), +-sqrt(2) and infinity: Bt is 6x6, At is
 * 4x6 and G is 6x3. A NULL destination is skipped. */
TW_API void tw_winograd_matrices(float* bt, float* at, float* g);

/* [N, H, W, C] -> [N, 36, Ty * Tx, C], where Tx = ceil((W + left + right - 2) / 4) and Ty alike.
 * Entry 6a + b of tile ty * Tx + tx is (Bt d Bt^T)[a][b], for the 6x6 block d at
 * (4 ty - top, 4 tx - left), which is zero outside the image. */
typedef struct tw_winograd_input_desc {
  size_t size;
  size_t padding[4]; /* top, left, bottom, right */
} tw_winograd_input_desc;

/* [N, 36, Ty * Tx, C] -> [N, height, width, C]: At m At^T + bias for each tile m, cropped. */
typedef struct tw_winograd_output_desc {
  size_t size;
  size_t height, width;
  const float* bias; /* bias_count floats, one for each channel, or NULL */
  size_t bias_count;
} tw_winograd_output_desc;

/* clang-format off */
#define TW_WINOGRAD_INPUT_DESC_INIT {sizeof(tw_winograd_input_desc), {0, 0, 0, 0}}
#define TW_WINOGRAD_OUTPUT_DESC_INIT {sizeof(tw_winograd_output_desc), 0, 0, NULL, 0}
/* clang-format on */

TW_API tw_status tw_winograd_input_create(const tw_winograd_input_desc* desc, tw_operator** op);
TW_API tw_status tw_winograd_output_create(const tw_winograd_output_desc* desc, tw_operator** op);

/* [O, 3, 3, I] -> [36, O, I]: G g G^T. Plane p is the weights of the fully connected operator that
 * takes plane p of the transformed input to plane p of the output transform's input. */
TW_API tw_status tw_winograd_weights_create(tw_operator** op);

/* ---- Threads ---- */

typedef void (*tw_task)(void* task_context, size_t index);

/* How the library borrows a host's threads. parallel_for calls task(task_context, i) once for each
 * i below count, on any threads and in any order, and returns when all have. count is at most
 * concurrency. Tasks never wait for one another, so running them in turn is always right. */
typedef struct tw_executor {
  void (*parallel_for)(void* context, tw_task task, void* task_context, size_t count);
  void* context;
  size_t concurrency;
  /* Optional: whether the threads are spinning now, and so start within microseconds. If not, or
   * without it, runs under about 0.1 ms stay on the calling thread. */
  bool (*awake)(void* context);
} tw_executor;

typedef struct tw_thread_pool tw_thread_pool;
struct pthreadpool;

#define TW_MAX_THREADS 1024

/* The number of CPUs that this process may run on, or fewer if its container has a CPU quota. */
TW_API size_t tw_default_threads(void);

/* The library's own executor. `threads` counts the caller; 0 means tw_default_threads(). It starts
 * fewer if there are fewer CPUs, or if the system refuses more: its executor's concurrency says how
 * many. A run never waits for a thread that has not begun to help it. While the pool is busy, and
 * in the child of a fork, a run stays on the thread that called it. */
TW_API tw_status tw_thread_pool_create(size_t threads, tw_thread_pool** pool);

typedef void (*tw_pthreadpool_parallelize_1d)(struct pthreadpool* threads, tw_task task,
                                              void* task_context, size_t count, uint32_t flags);

/* The same on the threads of the caller's pthreadpool_t, from any build of pthreadpool:
 *   tw_thread_pool_borrow(p, pthreadpool_get_threads_count(p), pthreadpool_parallelize_1d, &pool);
 * One more thread relays the work, so a run may start inside one of that pool's own tasks. Destroy
 * the result before that pool, and outside its tasks. */
TW_API tw_status tw_thread_pool_borrow(struct pthreadpool* threads, size_t thread_count,
                                       tw_pthreadpool_parallelize_1d parallelize,
                                       tw_thread_pool** pool);

/* tw_thread_pool_borrow, for a pool from the pthreadpool library that Tilewright is linked with. */
TW_API tw_status tw_thread_pool_wrap(struct pthreadpool* threads, tw_thread_pool** pool);

/* Valid as long as the pool. NULL for NULL. */
TW_API const tw_executor* tw_thread_pool_executor(tw_thread_pool* pool);

/* Workers sleep after each run, except between these two calls, when they spin so that the next
 * layer starts at once. Bursts may nest. NULL is ignored. */
TW_API void tw_thread_pool_begin_burst(tw_thread_pool* pool);
TW_API void tw_thread_pool_end_burst(tw_thread_pool* pool);

/* NULL is ignored. */
TW_API void tw_thread_pool_destroy(tw_thread_pool* pool);

/* ---- Plans ---- */

typedef struct tw_plan tw_plan;

/* TW_FAST lets convolutions and products with constant, trained weights of f32 round their operands
 * to int16, where that is faster. Tensors keep their types. On ordinary data a layer's RMS error is
 * then at most 1.5e-3 of its outputs' RMS, and usually near f16's. On any data, an output's error
 * is at most 1e-2 * (the sum of its |weights|) * (the largest |input| in its own window). Nothing
 * overflows, and a NaN, an infinity or a huge value disturbs no other output. */
typedef int32_t tw_precision;
enum { TW_FULL = 0, TW_FAST = 1 };

typedef struct tw_plan_desc {
  size_t size;
  tw_layout input;
  /* These three give strides. Their shape and type follow from the input's; unless `type` is
   * TW_TYPE_NONE, they are checked against the ones given here. */
  tw_layout output;
  tw_layout residual;
  tw_layout indices;
  /* 1 to TW_MAX_THREADS. Output bits never depend on this, nor on the executor. */
  size_t max_threads;
  /* NULL or "auto" for the one estimated fastest, or a name as tw_plan_info gives it. Convolutions
   * have "direct" and "winograd-HxW" for an output tile of H by W; "winograd" is the best of
   * those. They and the products with constant weights of f32 also have "paired", whose error is at
   * most 2e-6 * the norm of an output's inputs * the norm of its weights. "int16" and
   * "int16-winograd" are those of TW_FAST, and naming one implies that. On int8,
   * "paired-winograd-4x4" gives the same results as the rest. One that cannot serve the operator
   * within its error bound is TW_UNSUPPORTED. */
  const char* algorithm;
  /* Whether weights stay in cache between runs. In a network they do not. It lets the plan keep
   * larger transformed weights. */
  bool warm_weights;
  /* A cap on tw_plan_info's weight_bytes. Winograd on floats needs none, and is then a little
   * slower. */
  size_t max_weight_bytes;
  /* For a matrix multiply that was created without its right side, or a function of two inputs. */
  tw_layout right;
  tw_precision precision;
  tw_layout value, mask; /* for attention */
} tw_plan_desc;

typedef struct tw_plan_info {
  size_t size;
  tw_layout output;  /* with every stride filled in */
  tw_layout indices; /* TW_TYPE_NONE if there are none */
  size_t workspace_bytes;
  size_t threads;        /* the most that a run will use: small problems stay on one */
  const char* algorithm; /* this and `kernel` are valid as long as the plan */
  const char* kernel;    /* the microkernel that does most of the work */
  /* Transformed weights, held beside the operator's own. Plans with the same algorithm share them,
   * and the last of those frees them. Those for Winograd on floats are a cache, of at most 32 MiB
   * in the whole process, or 256 MiB with warm_weights. No result depends on what it holds. */
  size_t weight_bytes;
  double multiply_adds; /* in the matrix products of the chosen algorithm */
} tw_plan_info;

/* Buffers need only the alignment of their elements, though 64 bytes is fastest. No byte outside
 * their elements is read or written. An output shares no byte with any other, except that the
 * residual may be the output itself; two slices of one tensor, such as its channels, share none. */
typedef struct tw_buffers {
  size_t size;
  const void* input;
  void* output;
  const void* residual; /* optional; for convolution and matrix products, on floats */
  void* indices;        /* for max pooling, if it was created with them */
  const void* right;    /* these three if tw_plan_desc has their layouts */
  const void *value, *mask;
} tw_buffers;

/* clang-format off */
#define TW_PLAN_DESC_INIT \
  {sizeof(tw_plan_desc), TW_LAYOUT_INIT, TW_LAYOUT_INIT, TW_LAYOUT_INIT, TW_LAYOUT_INIT, \
   1, NULL, false, SIZE_MAX, TW_LAYOUT_INIT, TW_FULL, TW_LAYOUT_INIT, TW_LAYOUT_INIT}
#define TW_PLAN_INFO_INIT \
  {sizeof(tw_plan_info), TW_LAYOUT_INIT, TW_LAYOUT_INIT, 0, 0, NULL, NULL, 0, 0}
#define TW_BUFFERS_INIT {sizeof(tw_buffers), NULL, NULL, NULL, NULL, NULL, NULL, NULL}
/* clang-format on */

TW_API tw_status tw_plan_create(const tw_operator* op, const tw_plan_desc* desc, tw_plan** plan);

/* The same, but the operator keeps its recent plans, and gives one again for an equal
 * descriptor in nanoseconds. Destroy the result as any other. */
TW_API tw_status tw_plan_find(const tw_operator* op, const tw_plan_desc* desc, tw_plan** plan);

TW_API tw_status tw_plan_get_info(const tw_plan* plan, tw_plan_info* info);

/* Allocates nothing, and needs under 64 KiB of stack. The workspace holds at least tw_plan_info's
 * workspace_bytes, at any alignment and with any contents, and serves one run at a time. A NULL
 * executor is the calling thread; a wider one than the plan is used only up to its threads. */
TW_API tw_status tw_plan_run(const tw_plan* plan, const tw_buffers* buffers, void* workspace,
                             size_t workspace_bytes, const tw_executor* executor);

/* NULL is ignored. */
TW_API void tw_plan_destroy(tw_plan* plan);

/* ---- Graphs ----
 * A graph is built once, and planned for any number of shapes. Planning infers every shape, fuses
 * nodes, chooses layouts and lays the tensors between nodes out in one workspace. Transposes,
 * reshapes, slices, splits and concatenations then move nothing, wherever strides can stand for
 * them.
 *
 * Fusing keeps each operator's error bound, but may skip the rounding to f16 between two nodes.
 *
 * A call that adds to a graph must not overlap another call on that graph. Names are optional, and
 * appear in messages. Negative axes count from the end. */

typedef struct tw_graph tw_graph;

/* A tensor of one graph. */
typedef uint32_t tw_value;

#define TW_MAX_VALUES 1000000

TW_API tw_status tw_graph_create(tw_graph** graph);

/* Its plans stay valid. NULL is ignored. */
TW_API void tw_graph_destroy(tw_graph* graph);

/* Inputs and outputs are numbered in the order of these calls. Any value may be an output. */
TW_API tw_status tw_graph_add_input(tw_graph* graph, const char* name, tw_type type,
                                    tw_value* value);
TW_API tw_status tw_graph_add_output(tw_graph* graph, tw_value value);

/* Copies the data. */
TW_API tw_status tw_graph_add_constant(tw_graph* graph, const tw_layout* layout, const void* data,
                                       tw_value* value);

typedef struct tw_node_desc {
  size_t size;
  const char* name;
  const tw_operator* op; /* the graph keeps it alive; any number of nodes may share it */
  /* The input, and then a matrix multiply's right side, a function's other inputs, or attention's
   * key, value and any mask. For a residual, add a TW_ADD node, which is fused. */
  const tw_value* inputs;
  size_t input_count;
  const char* algorithm; /* these three are as in tw_plan_desc */
  size_t max_weight_bytes;
  tw_precision precision;
} tw_node_desc;

/* (x - mean) / sqrt(variance + epsilon) * scale + bias, along one axis. */
typedef struct tw_batch_norm_desc {
  size_t size;
  size_t channels;
  const float *mean, *variance;
  const float *scale, *bias; /* either may be NULL */
  float epsilon;
  int32_t axis; /* from the end: -1 for NHWC, and -3 for NCHW */
} tw_batch_norm_desc;

/* clang-format off */
#define TW_NODE_DESC_INIT {sizeof(tw_node_desc), NULL, NULL, NULL, 0, NULL, SIZE_MAX, TW_FULL}
#define TW_BATCH_NORM_DESC_INIT {sizeof(tw_batch_norm_desc), 0, NULL, NULL, NULL, NULL, 1e-5f, -1}
/* clang-format on */

/* Gives one value, or two consecutive ones for max pooling with indices. */
TW_API tw_status tw_graph_add_node(tw_graph* graph, const tw_node_desc* desc, tw_value* outputs);

TW_API tw_status tw_graph_add_batch_norm(tw_graph* graph, const char* name, tw_value input,
                                         const tw_batch_norm_desc* desc, tw_value* output);

/* A new dimension is a length, the length of one of the input's, that of an earlier value's, or the
 * one that is left over. If the third kind is 0 and the input is not empty, it is the input's in
 * that place. */
#define TW_INPUT_DIM(axis) (-2 - (axis))
#define TW_DIM_OF(value, axis) (TW_INPUT_DIM(axis) - TW_MAX_RANK * ((int64_t)(value) + 1))
#define TW_INFERRED_DIM (-1)
TW_API tw_status tw_graph_add_reshape(tw_graph* graph, const char* name, tw_value input,
                                      const int64_t* dims, size_t rank, tw_value* output);

/* These two give values that hold no elements, and serve only TW_DIM_OF. The first is an input: the
 * dims of its TW_S64 layout are any lengths, or TW_INFERRED_DIM, and its buffer is ignored. The
 * second has one length, which is TW_ADD, TW_SUBTRACT, TW_MULTIPLY or TW_DIVIDE of two numbers or
 * TW_DIM_OFs. */
TW_API tw_status tw_graph_add_lengths(tw_graph* graph, const char* name, tw_value* value);
TW_API tw_status tw_graph_add_length(tw_graph* graph, const char* name, tw_function function,
                                     int64_t left, int64_t right, tw_value* output);

/* start:stop:step along an axis, as in Python, with a positive step. */
TW_API tw_status tw_graph_add_slice(tw_graph* graph, const char* name, tw_value input, int32_t axis,
                                    int64_t start, int64_t stop, int64_t step, tw_value* output);

/* Gives `count` values. With NULL lengths they are equal, rounded up, and the last take the rest.
 */
TW_API tw_status tw_graph_add_split(tw_graph* graph, const char* name, tw_value input, int32_t axis,
                                    const size_t* lengths, size_t count, tw_value* outputs);

/* An empty input may have any shape. */
TW_API tw_status tw_graph_add_concat(tw_graph* graph, const char* name, const tw_value* inputs,
                                     size_t count, int32_t axis, tw_value* output);

typedef struct tw_graph_plan tw_graph_plan;

typedef struct tw_graph_plan_desc {
  size_t size;
  const tw_layout* inputs;
  size_t input_count;
  size_t max_threads; /* as in tw_plan_desc */
} tw_graph_plan_desc;

/* Pointers in these two are valid as long as the plan. */
typedef struct tw_graph_plan_info {
  size_t size;
  const tw_layout* outputs; /* dense */
  size_t output_count;
  size_t workspace_bytes;
  size_t threads;
  size_t step_count;
} tw_graph_plan_info;

/* What is left of some nodes after fusing. The fields are those of tw_plan_info. */
typedef struct tw_step_info {
  size_t size;
  const char* name; /* of its nodes, with " + " between them */
  const char* algorithm;
  const char* kernel;
  size_t threads;
  size_t weight_bytes;
  double multiply_adds;
} tw_step_info;

/* The buffers, workspace and executor are as for tw_plan_run. No output may overlap an input. */
typedef struct tw_graph_run_desc {
  size_t size;
  const void* const* inputs;
  size_t input_count;
  void* const* outputs;
  size_t output_count;
  void* workspace;
  size_t workspace_bytes;
  const tw_executor* executor;
  /* Optional. It is called before each step, on any one of the run's threads. If it returns true
   * the run ends with TW_CANCELLED, and its outputs hold nothing of use. */
  bool (*cancelled)(void* cancel_context);
  void* cancel_context;
} tw_graph_run_desc;

/* clang-format off */
#define TW_GRAPH_PLAN_DESC_INIT {sizeof(tw_graph_plan_desc), NULL, 0, 1}
#define TW_GRAPH_PLAN_INFO_INIT {sizeof(tw_graph_plan_info), NULL, 0, 0, 0, 0}
#define TW_STEP_INFO_INIT {sizeof(tw_step_info), NULL, NULL, NULL, 0, 0, 0}
#define TW_GRAPH_RUN_DESC_INIT \
  {sizeof(tw_graph_run_desc), NULL, 0, NULL, 0, NULL, 0, NULL, NULL, NULL}
/* clang-format on */

/* The graph keeps its recent plans, and gives one again for an equal descriptor. So a caller
 * whose shapes change may ask before every run. */
TW_API tw_status tw_graph_plan_create(const tw_graph* graph, const tw_graph_plan_desc* desc,
                                      tw_graph_plan** plan);

TW_API tw_status tw_graph_plan_get_info(const tw_graph_plan* plan, tw_graph_plan_info* info);
TW_API tw_status tw_graph_plan_get_step(const tw_graph_plan* plan, size_t index,
                                        tw_step_info* info);

/* Allocates nothing, and enters the executor once. */
TW_API tw_status tw_graph_run(const tw_graph_plan* plan, const tw_graph_run_desc* desc);

/* NULL is ignored. */
TW_API void tw_graph_plan_destroy(tw_graph_plan* plan);

#ifdef __cplusplus
}
#endif

#endif /* TILEWRIGHT_H */
