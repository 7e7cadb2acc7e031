#include "kernels/cpu/onednn.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>
#include <dnnl.hpp>
#include <map>
#include <vector>

#include "kernels/cpu/panels.h"
#include "kernels/cpu/processor.h"
#include "kernels/cpu/threads.h"

namespace graft::cpu {
namespace {

using dnnl::memory;

const dnnl::engine& Engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

memory::desc Describe(const Matrix& matrix, bool transposed = false) {
  const auto type = matrix.type == Type::kFloat32 ? memory::data_type::f32 : memory::data_type::bf16;
  if (transposed) return {{matrix.columns, matrix.rows}, type, memory::dims{1, matrix.stride}};
  return {{matrix.rows, matrix.columns}, type, memory::dims{matrix.stride, 1}};
}

memory::desc DescribePanel(int depth, memory::format_tag layout = memory::format_tag::BA16a64b2a) {
  return {{depth, kPanelColumns}, memory::data_type::bf16, layout};
}

dnnl::matmul::primitive_desc Plan(const ops::Product& product, const memory::desc& b,
                                  const memory::desc& bias) {
  const memory::desc a = Describe(product.a, product.transpose_a);
  dnnl::post_ops after;
  dnnl::primitive_attr attributes;
  if (product.accumulate) after.append_sum();
#if DNNL_VERSION_MAJOR >= 3
  if (product.scale != 1) after.append_eltwise(dnnl::algorithm::eltwise_linear, product.scale, 0);
  attributes.set_post_ops(after);
  return {Engine(), a, b, bias, Describe(product.c), attributes};
#else
  if (product.scale != 1) after.append_eltwise(1, dnnl::algorithm::eltwise_linear, product.scale, 0);
  attributes.set_post_ops(after);
  return {{a, b, bias, Describe(product.c)}, attributes, Engine()};
#endif
}

// A compiled product of one shape, which belongs to one thread.
class Kernel {
 public:
  Kernel(const ops::Product& product, bool biased, bool paired) {
    const auto plan = Plan(
        product, paired ? DescribePanel(product.depth()) : Describe(product.b, product.transpose_b),
        biased ? Describe(Matrix::Dense(nullptr, Type::kFloat32, 1, product.c.columns)) : memory::desc());
    primitive_ = dnnl::matmul(plan);
    Bind(DNNL_ARG_SRC, plan.src_desc());
    Bind(DNNL_ARG_WEIGHTS, plan.weights_desc());
    Bind(DNNL_ARG_DST, plan.dst_desc());
    if (biased) Bind(DNNL_ARG_BIAS, plan.bias_desc());
  }

  void Run(const ops::Product& product, const float* bias) {
    thread_local const dnnl::stream stream(Engine());
    const std::array<void*, 4> addresses = {product.a.data, product.b.data, product.c.data,
                                            const_cast<float*>(bias)};
    for (size_t i = 0; i < memories_.size(); ++i) memories_[i].set_data_handle(addresses[i]);
    // The C call, because the C++ one builds a hash map each time.
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                   static_cast<int>(arguments_.size()), arguments_.data()),
                            "oneDNN could not multiply");
  }

 private:
  void Bind(int role, const memory::desc& shape) {
    arguments_.push_back({role, memories_.emplace_back(shape, Engine(), nullptr).get()});
  }

  dnnl::matmul primitive_;
  std::vector<memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

void RunKernel(const ops::Product& product, const float* bias, bool paired) {
  constexpr size_t kCacheLimit = 4096;
  thread_local std::map<std::array<int64_t, 8>, Kernel> kernels;
  if (kernels.size() > kCacheLimit) kernels.clear();

  int64_t flags = 0;
  for (const bool flag : {product.transpose_a, product.transpose_b, product.accumulate, bias != nullptr,
                          paired, product.a.type == Type::kFloat32, product.c.type == Type::kFloat32}) {
    flags = flags * 2 + (flag ? 1 : 0);
  }
  const std::array<int64_t, 8> shape = {
      product.c.rows,   product.c.columns, product.depth(), product.a.stride,
      product.b.stride, product.c.stride,  flags,           std::bit_cast<int32_t>(product.scale)};
  kernels.try_emplace(shape, product, bias != nullptr, paired).first->second.Run(product, bias);
}

void CopyRows(const Matrix& from, const Matrix& to) {
  const size_t bytes = static_cast<size_t>(from.columns) * SizeOf(from.type);
  constexpr size_t kPanelBytes = kPanelColumns * sizeof(BFloat16);
  for (int row = 0; row < from.rows; ++row) {
    // The usual size, as a constant, is copied without a call.
    bytes == kPanelBytes ? std::memcpy(to.Address(row), from.Address(row), kPanelBytes)
                         : std::memcpy(to.Address(row), from.Address(row), bytes);
  }
}

// So that the lines are there by the time that a result is copied to them.
void Prefetch(const Matrix& matrix) {
  constexpr int kLineBytes = 64;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int at = 0; at < matrix.columns * SizeOf(matrix.type); at += kLineBytes)
      __builtin_prefetch(matrix.Address(row) + at, 1, 2);
  }
}

Matrix Densified(const Matrix& matrix, Scratch& scratch, bool with_values) {
  if (matrix.stride == matrix.columns) return matrix;
  const Matrix dense = Matrix::Dense(scratch.Get<float>(int64_t{matrix.rows} * matrix.columns), matrix.type,
                                     matrix.rows, matrix.columns);
  if (with_values) CopyRows(matrix, dense);
  return dense;
}

}  // namespace

std::string OneDnnVersion() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

bool ReadsPairedPanels() {
  static const bool reads = [] {
    const Matrix square = Matrix::Dense(nullptr, Type::kBFloat16, kPanelColumns, kPanelColumns);
    return HasBFloat16Products() &&
           Plan({square, square, square}, DescribePanel(kPanelColumns, memory::format_tag::any), {})
                   .weights_desc() == DescribePanel(kPanelColumns);
  }();
  return reads;
}

void Multiply(const ops::Product& product, const float* bias, bool paired) {
  if (product.a.type == Type::kFloat32) {
    RunKernel(product, bias, paired);
    return;
  }
  // oneDNN's fast bf16 kernels take only dense matrices, and its others are up to 5,000 times slower.
  thread_local std::array<Scratch, 3> scratch;
  ops::Product dense = product;
  dense.a = Densified(product.a, scratch[0], true);
  dense.b = Densified(product.b, scratch[1], true);
  dense.c = Densified(product.c, scratch[2], product.accumulate);
  if (dense.c.data != product.c.data && !product.accumulate) Prefetch(product.c);
  RunKernel(dense, bias, paired);
  if (dense.c.data != product.c.data) CopyRows(dense.c, product.c);
}

}  // namespace graft::cpu
