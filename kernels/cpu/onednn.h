#pragma once

#include <string>

#include "kernels/ops.h"

// The one place that calls oneDNN. Call these inside a task of threads.h: they use the calling thread only.
namespace graft::cpu {

std::string OneDnnVersion();

// Whether oneDNN's bf16 kernels read a Panel of kPanelColumns without repacking it. Zeros must pad its depth
// to a multiple of 32.
bool ReadsPairedPanels();

// Runs `product`, adding `bias` to each row if given. With `paired`, `product.b.data` is such a panel.
void Multiply(const ops::Product& product, const float* bias = nullptr, bool paired = false);

}  // namespace graft::cpu
