// The table from an operator's type to the function that adds it to a graph.
//
// To take another operator, add a row to the table that ends its family's file in translators/. The
// same function decides whether a node is supported and compiles it. It sees only its partition
// when it compiles, so it may use a node's neighbours to do better, but must not need them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "integrations/onnxruntime/builder.h"

namespace tw::ort {

// Returns the node's first output, and binds any others. Throws Refusal, or the library's error.
using Translator = std::function<Tensor(Builder&, const Node&)>;

// Types outside the default domain are written as "com.microsoft.Gelu".
using Translators = std::map<std::string, Translator>;

// The type of whichever node ends a dynamically quantized layer that is spelled out.
inline constexpr const char* kDynamicLayer = "dynamic layer";

Translators attention_translators();
Translators convolution_translators();
Translators dynamic_translators();
Translators elementwise_translators();
Translators movement_translators();
Translators norm_translators();
Translators product_translators();
Translators quantization_translators();
Translators reduction_translators();
Translators resizing_translators();

// For a node whose role is to compute lengths.
Integers translate_lengths(Builder& builder, const Node& node);

// Refuses a node of a type that is in no table.
void translate(Builder& builder, const Node& node);

}  // namespace tw::ort
