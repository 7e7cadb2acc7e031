#pragma once

#include "kernels/cuda/elementwise.cuh"

namespace graft::cuda {

// For any weights, and a result of either type.
struct DecodeBody {
  GRAFT_DEVICE void operator()(int row, int column) const {
    const std::byte* codes = weight.data + row * row_bytes;
    const float* scales = weight.scales + row * scales_per_row;
    StorePack(MakePack([&](int i) {
                const int at = std::min(column + i, weight.columns - 1);
                const float level = weight.format == Format::kNf4 ? levels[Nf4Code(codes[at / 2], at)]
                                                                  : DecodeByte(weight.format, codes[at]);
                return level * scales[at / columns_per_scale];
              }),
              to, row, column);
  }

  FrozenMatrix weight;
  int64_t row_bytes, scales_per_row;
  int columns_per_scale;
  const float* levels;
  Matrix to;
};

// For rows of whole blocks and a dense bf16 result, which are both read as flat. A thread has several packs.
template <Format kFormat>
struct FlatDecodeKernel {
  static constexpr int kThreads = 256;
  static constexpr int kPacks = 4;
  using Codes = std::conditional_t<kFormat == Format::kNf4, uint32_t, uint64_t>;

  GRAFT_DEVICE void operator()() const {
    const auto pack_at = [](unsigned turn) {
      return (BlockIndex() * kPacks + turn) * kThreads + ThreadIndex();
    };
    std::array<Codes, kPacks> codes;
    std::array<float, kPacks> scales;
    GRAFT_UNROLL
    for (int turn = 0; turn < kPacks; ++turn) {
      const unsigned pack = std::min(pack_at(turn), packs - 1);
      codes[turn] = reinterpret_cast<const Codes*>(weight.data)[pack];
      scales[turn] = weight.scales[pack / ((kFormat == Format::kNf4 ? kNf4Block : weight.columns) / kPack)];
    }
    GRAFT_UNROLL
    for (int turn = 0; turn < kPacks; ++turn) {
      const Pack values = MakePack([&](int i) {
        if constexpr (kFormat == Format::kNf4)
          return levels[Nf4Code(static_cast<std::byte>(codes[turn] >> i / 2 * 8), i)] * scales[turn];
        else
          return DecodeByte(kFormat, static_cast<std::byte>(codes[turn] >> i * 8)) * scales[turn];
      });
      if (pack_at(turn) < packs) StoreWords(Narrow(values), to + int64_t{pack_at(turn)} * kPack);
    }
  }

  FrozenMatrix weight;
  unsigned packs;
  const float*
      levels;  // In device memory: one cache line serves a whole warp, where a constant table would not.
  BFloat16* to;
};

template <Format kFormat>
void LaunchFlatDecode(CudaDevice& device, const ops::Decode& op) {
  using Kernel = FlatDecodeKernel<kFormat>;
  const auto packs = static_cast<unsigned>(op.to.rows * op.to.stride / kPack);
  Launch(device, DivideUp<int64_t>(packs, int64_t{Kernel::kThreads} * Kernel::kPacks), 0,
         Kernel{op.weight, packs, device.nf4_levels(), op.to.Row<BFloat16>(0)});
}

inline void Execute(CudaDevice& device, const ops::Decode& op) {
  const FrozenMatrix& weight = op.weight;
  if (!weight.quantized()) {
    Execute(device, ops::Copy{weight.Dense(), op.to});
  } else if (weight.columns % kNf4Block == 0 && IsWhole(op.to) && op.to.stride == weight.columns) {
    if (weight.format == Format::kNf4) LaunchFlatDecode<Format::kNf4>(device, op);
    if (weight.format == Format::kInt8) LaunchFlatDecode<Format::kInt8>(device, op);
    if (weight.format == Format::kFloat8) LaunchFlatDecode<Format::kFloat8>(device, op);
  } else {
    LaunchPacks(device, op.to.rows, op.to.columns,
                DecodeBody{weight, weight.row_bytes(), weight.scales_per_row(), weight.columns_per_scale(),
                           device.nf4_levels(), op.to});
  }
}

}  // namespace graft::cuda
