// Functions of each element, and softmax.
#include <cmath>

#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

Translate unary(tw_function which, float alpha = 0, float beta = 0) {
  return [=](Builder& builder, const Node& node) {
    builder.give_real(builder.function(which, {builder.real(node.input(0))}, alpha, beta));
  };
}

tw_value of_both(Builder& builder, const Node& node, tw_function which) {
  return builder.function(which, {builder.real(node.input(0)), builder.real(node.input(1))});
}

Translate binary(tw_function which) {
  return
      [=](Builder& builder, const Node& node) { builder.give_real(of_both(builder, node, which)); };
}

Translate arithmetic(tw_function which) {
  return [=](Builder& builder, const Node& node) {
    builder.give_real(of_both(builder, node, which), node.given_options != nullptr
                                                         ? node.options<Activation>()
                                                         : Activation::none);
  };
}

void convert(Builder& builder, const Node& node) {
  builder.give(builder.like_output(node.input(0)));
}

void leaky_relu(Builder& builder, const Node& node) {
  unary(TW_LEAKY_RELU, node.options<float>())(builder, node);
}

void gelu(Builder& builder, const Node& node) {
  unary(node.options<bool>() ? TW_GELU_TANH : TW_GELU)(builder, node);
}

void square(Builder& builder, const Node& node) {
  const tw_value x =
      node.has_input(1) ? of_both(builder, node, TW_SUBTRACT) : builder.real(node.input(0));
  builder.give_real(builder.function(TW_MULTIPLY, {x, x}));
}

void reciprocal_sqrt(Builder& builder, const Node& node) {
  builder.give_real(builder.function(
      TW_DIVIDE, {builder.number(1), builder.function(TW_SQRT, {builder.real(node.input(0))})}));
}

Translate softmax(bool log) {
  return [=](Builder& builder, const Node& node) {
    tw_value x = builder.real(node.input(0));
    if (const float beta = log ? 1 : node.options<float>(); beta != 1)
      x = builder.function(TW_MULTIPLY, {x, builder.number(beta)});
    const tw_softmax_desc desc = {sizeof desc, -1, log};
    builder.give_real(builder.apply(client::create(tw_softmax_create, &desc), {x}));
  };
}

}  // namespace

Translators elementwise_translators() {
  return {{101, "ABS", 5, unary(TW_ABS)},
          {0, "ADD", 5, arithmetic(TW_ADD)},
          {108, "COS", 1, unary(TW_COS)},
          {kDequantize, "DEQUANTIZE", 6, convert},
          {42, "DIV", 2, arithmetic(TW_DIVIDE)},
          {47, "EXP", 2, unary(TW_EXP)},
          {150, "GELU", 2, gelu},
          {117, "HARD_SWISH", 1, unary(TW_HARD_SWISH)},
          {98, "LEAKY_RELU", 2, leaky_relu},
          {73, "LOG", 2, unary(TW_LOG)},
          {50, "LOG_SOFTMAX", 2, softmax(true)},
          {14, "LOGISTIC", 3, unary(TW_SIGMOID)},
          {55, "MAXIMUM", 4, binary(TW_MAX)},
          {57, "MINIMUM", 4, binary(TW_MIN)},
          {18, "MUL", 7, arithmetic(TW_MULTIPLY)},
          {59, "NEG", 1, unary(TW_NEGATE)},
          {78, "POW", 1, binary(TW_POWER)},
          {54, "PRELU", 1, binary(TW_PRELU)},
          {114, "QUANTIZE", 3, convert},
          {19, "RELU", 3, unary(TW_RELU)},
          {152, "RELU_0_TO_1", 1, unary(TW_CLAMP, 0, 1)},
          {21, "RELU6", 3, unary(TW_CLAMP, 0, 6)},
          {20, "RELU_N1_TO_1", 1, unary(TW_CLAMP, -1, 1)},
          {76, "RSQRT", 3, reciprocal_sqrt},
          {66, "SIN", 1, unary(TW_SIN)},
          {25, "SOFTMAX", 3, softmax(false)},
          {75, "SQRT", 1, unary(TW_SQRT)},
          {92, "SQUARE", 1, square},
          {99, "SQUARED_DIFFERENCE", 2, square},
          {41, "SUB", 5, arithmetic(TW_SUBTRACT)},
          {28, "TANH", 3, unary(TW_TANH)}};
}

}  // namespace tw::litert
