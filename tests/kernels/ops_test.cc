#include <ranges>
#include <set>

#include "tests/devices.h"
#include "tests/kernels/op_bench.h"

namespace graft {
namespace {

class Ops : public DeviceTest {
 protected:
  void Compare(const std::function<void(OpBench&)>& scenario) { OpBench::Compare(*device_, scenario); }

  bool IsRealGpu() const { return device_->name().starts_with("cuda:"); }

  std::set<Format> Formats() const {
    return {Format::kNf4, Format::kInt8, Format::kFloat8, Format::kBFloat16,
            DenseFormat(device_->compute_type())};
  }

  // Narrower than a vector, whole vectors, and vectors with a tail.
  void CompareAtWidths(const std::function<void(OpBench&, int)>& scenario) {
    for (const int width : {1, 64, 83, 2056}) {
      SCOPED_TRACE(width);
      Compare([&](OpBench& bench) { scenario(bench, width); });
    }
  }

  void CompareAttention(const ops::AttentionShape& shape, const std::vector<ops::Segment>& segments,
                        bool backward = true) {
    int queries = 0;
    int keys = 0;
    for (const ops::Segment& segment : segments) {
      queries = std::max(queries, segment.queries.end());
      keys = std::max(keys, segment.keys.end());
    }
    Compare([&](OpBench& bench) {
      ops::Attention forward{.q = bench.Input(queries, shape.query_width(), 2),
                             .k = bench.Input(keys, shape.key_width(), 2),
                             .v = bench.Input(keys, shape.key_width()),
                             .segments = segments,
                             .shape = shape,
                             .out = bench.Output(queries, shape.query_width()),
                             .log_sums = bench.Floats(queries, shape.heads)};
      bench.Run(forward);
      if (!backward) return;
      forward.out =
          bench.Input(queries, shape.query_width(), 0.1F);  // Each device has rounded its own differently.
      bench.Run(ops::AttentionBackward{
          forward, bench.Input(queries, shape.query_width()), bench.Output(queries, shape.query_width()),
          bench.Output(keys, shape.key_width()), bench.Output(keys, shape.key_width())});
    });
  }
};

std::vector<ops::Segment> Sequences(const std::vector<int>& lengths, bool causal = true) {
  std::vector<ops::Segment> segments;
  for (const int length : lengths) {
    const Range rows{segments.empty() ? 0 : segments.back().keys.end(), length};
    segments.push_back({.queries = rows, .keys = rows, .causal = causal});
  }
  return segments;
}

TEST_P(Ops, CopyConvertsEitherWay) {
  CompareAtWidths([](OpBench& bench, int width) {
    bench.Run(ops::Copy{bench.Floats(3, width), bench.Output(3, width)});
    bench.Run(ops::Copy{bench.Input(3, width), bench.Floats(3, width)});
    bench.Run(ops::Copy{bench.Input(3, width), bench.Output(3, width)});
  });
}

TEST_P(Ops, AddWorksInPlace) {
  CompareAtWidths([](OpBench& bench, int width) {
    const Matrix sum = bench.Input(5, width);
    bench.Run(ops::Add{sum, bench.Input(5, width), sum});
  });
}

TEST_P(Ops, GatherRepeatsRowsAndZeroesAbsentOnes) {
  CompareAtWidths([](OpBench& bench, int width) {
    bench.Run(
        ops::Gather{bench.Input(4, width), std::vector<int32_t>{3, -1, 0, 3, 1}, bench.Output(5, width)});
    bench.Run(ops::Gather{bench.Frozen(Format::kBFloat16, 2, width).Dense(), std::vector<int32_t>{1},
                          bench.Output(1, width)});
  });
}

TEST_P(Ops, FrozenProductDecodesEveryFormatInBothDirections) {
  const std::vector<Range> chunks = {{0, 1}, {1, 99}, {100, 3}};
  for (const Format format : Formats()) {
    for (const auto& [rows, columns] : {std::pair(37, 21), std::pair(70, 104), std::pair(208, 128)}) {
      SCOPED_TRACE(fmt::format("format {}, {} by {}", static_cast<int>(format), rows, columns));
      Compare([&](OpBench& bench) {
        const FrozenMatrix weight = bench.Frozen(format, rows, columns);
        const Matrix x = bench.Input(103, columns);
        bench.Run(ops::FrozenProduct{.x = x,
                                     .weight = weight,
                                     .bias = bench.Vector(rows),
                                     .chunks = chunks,
                                     .y = bench.Output(103, rows)});
        bench.Run(
            ops::FrozenProduct{.x = x, .weight = weight, .chunks = chunks, .y = bench.Floats(103, rows)});
        bench.Run(ops::FrozenProduct{.x = bench.Input(103, rows),
                                     .weight = weight,
                                     .backward = true,
                                     .chunks = chunks,
                                     .y = bench.Output(103, columns)});
      });
    }
  }
}

TEST_P(Ops, FrozenProductTakesAdditionsToAllOrPartOfItsResult) {
  const std::vector<Range> chunks = {{0, 1}, {1, 101}, {102, 2}};
  for (const auto& [border, end, rank, biased] :
       {std::tuple(64, 200, 8, false), std::tuple(50, 141, 3, false), std::tuple(64, 136, 8, true)}) {
    Compare([&](OpBench& bench) {
      const Matrix y = bench.Output(104, 200);
      std::vector<ops::Product> additions;
      for (const Range rows : chunks) {
        additions.push_back({.a = bench.Input(rows.count, rank),
                             .b = bench.Input(rank, border),
                             .c = y.Rows(rows).Columns({0, border}),
                             .accumulate = true});
        additions.push_back({.a = bench.Input(rows.count, rank),
                             .b = bench.Input(end - border, rank),
                             .c = y.Rows(rows).Columns({border, end - border}),
                             .transpose_b = true,
                             .accumulate = true});
      }
      bench.Run(ops::FrozenProduct{.x = bench.Input(104, 64),
                                   .weight = bench.Frozen(Format::kNf4, 200, 64),
                                   .bias = biased ? bench.Vector(200) : nullptr,
                                   .chunks = chunks,
                                   .y = y,
                                   .additions = additions});
    });
  }
}

// As a linear has them: jobs of several ranks on some of the outputs, one job with none, and one full of
// NaNs.
TEST_P(Ops, FrozenProductKeepsEachChunksAdditionsInItsRows) {
  const std::vector<Range> chunks = {{0, 70}, {70, 5}, {75, 131}, {206, 17}, {223, 64}};
  const std::vector<int> ranks = {16, 8, 0, 72, 24};
  constexpr size_t kDivergedChunk = 1;
  for (const auto& [format, backward] :
       std::views::cartesian_product(std::array{Format::kNf4, Format::kFloat8}, std::array{false, true})) {
    Compare([&](OpBench& bench) {
      const Matrix y = bench.Output(287, 336);
      std::vector<ops::Product> additions;
      for (size_t index = 0; index < chunks.size(); ++index) {
        const int rank = ranks[index];
        const float spread = index == kDivergedChunk ? OpBench::kNothing : 1;
        for (const Range columns : {Range{0, 64}, Range{192, 136}}) {
          if (rank == 0) continue;
          additions.push_back({.a = bench.Input(chunks[index].count, rank, 0.3F),
                               .b = backward ? bench.Input(rank, columns.count, spread)
                                             : bench.Input(columns.count, rank, spread),
                               .c = y.Rows(chunks[index]).Columns(columns),
                               .transpose_b = !backward,
                               .accumulate = true});
        }
      }
      bench.Run(ops::FrozenProduct{
          .x = bench.Input(287, 144),
          .weight = backward ? bench.Frozen(format, 144, 336) : bench.Frozen(format, 336, 144),
          .backward = backward,
          .bias = backward ? nullptr : bench.Vector(336),
          .chunks = chunks,
          .y = y,
          .additions = additions});
    });
  }
}

TEST_P(Ops, FrozenProductHasSeveralTilesForEachMultiprocessor) {
  if (!IsRealGpu()) GTEST_SKIP() << "smaller cases fill this device";
  constexpr int kColumns = 11264;
  const Range chunk{0, 513};
  for (const auto& [format, backward] : {std::pair(Format::kNf4, true), std::pair(Format::kFloat8, false)}) {
    Compare([&](OpBench& bench) {
      const Matrix y = bench.Output(chunk.count, kColumns);
      const ops::Product addition{.a = bench.Input(chunk.count, 8),
                                  .b = backward ? bench.Input(8, kColumns) : bench.Input(kColumns, 8),
                                  .c = y,
                                  .transpose_b = !backward,
                                  .accumulate = true};
      bench.Run(ops::FrozenProduct{
          .x = bench.Input(chunk.count, 16),
          .weight = backward ? bench.Frozen(format, 16, kColumns) : bench.Frozen(format, kColumns, 16),
          .backward = backward,
          .chunks = {&chunk, 1},
          .y = y,
          .additions = {&addition, 1}});
    });
  }
}

TEST_P(Ops, FrozenProductMayBeAsDeepAsAVocabulary) {
  const std::vector<Range> chunks = {{0, 3}, {3, 2}};
  Compare([&](OpBench& bench) {
    const Matrix y = bench.Output(5, 64);
    const ops::Product addition{
        .a = bench.Input(2, 4), .b = bench.Input(4, 64), .c = y.Rows(chunks[1]), .accumulate = true};
    bench.Run(ops::FrozenProduct{.x = bench.Input(5, 6401),
                                 .weight = bench.Frozen(Format::kBFloat16, 6401, 64),
                                 .backward = true,
                                 .chunks = chunks,
                                 .y = y,
                                 .additions = {&addition, 1}});
  });
}

TEST_P(Ops, FrozenProductMayHaveAnOddVocabularyOfOutputs) {
  const Range chunk{0, 3};
  Compare([&](OpBench& bench) {
    const FrozenMatrix weight = bench.Frozen(Format::kBFloat16, 4101, 64);  // One frame aligns its logits.
    bench.Run(ops::FrozenProduct{
        .x = bench.Input(3, 64), .weight = weight, .chunks = {&chunk, 1}, .y = bench.Floats(3, 4101)});
    bench.Run(ops::FrozenProduct{.x = bench.Input(3, 4101),
                                 .weight = weight,
                                 .backward = true,
                                 .chunks = {&chunk, 1},
                                 .y = bench.Output(3, 64)});
  });
}

// After 1, bf16 has 1 + 8/1024. The sum 1 + 3/1024 + 2/1024 gets there only if it is rounded once.
TEST_P(Ops, FrozenProductKeepsAnAdditionThatIsSmallerThanItsRounding) {
  if (device_->compute_type() != Type::kBFloat16) GTEST_SKIP() << "float32 has the bits";
  constexpr int kSide = 64;
  std::vector<Buffer> buffers;
  const auto rows_starting = [&](int rows, float first, float second) {
    std::vector<BFloat16> values(size_t{kSide} * rows);
    for (size_t i = 0; i < values.size(); i += kSide) {
      values[i] = BFloat16(first);
      values[i + 1] = BFloat16(second);
    }
    return Matrix::Dense(buffers.emplace_back(device_->AllocateCopy<BFloat16>(values)).get(), Type::kBFloat16,
                         rows, kSide);
  };
  for (const int rows : {1, 9, 4100}) {
    const Range chunk{0, rows};
    const Matrix x = rows_starting(rows, 1, 1);
    const Matrix y = rows_starting(rows, 0, 0);
    const ops::Product addition{
        .a = x, .b = rows_starting(kSide, 0, 2.0F / 1024), .c = y, .transpose_b = true, .accumulate = true};
    device_->Run(ops::FrozenProduct{
        .x = x,
        .weight = {Format::kBFloat16, kSide, kSide, rows_starting(kSide, 1, 3.0F / 1024).data},
        .chunks = {&chunk, 1},
        .y = y,
        .additions = {&addition, 1}});
    BFloat16 sum;
    device_->Download(y.data, sizeof sum, &sum);
    EXPECT_EQ(static_cast<float>(sum), 1 + 8.0F / 1024) << rows << " rows";
  }
}

TEST_P(Ops, ProductsOfManyShapesRunAsOneOp) {
  Compare([](OpBench& bench) {
    std::vector<ops::Product> products;
    for (const auto& [rows, width, rank] :
         {std::tuple(1, 7, 1), std::tuple(101, 203, 3), std::tuple(130, 72, 16), std::tuple(530, 40, 80)}) {
      const Matrix x = bench.Input(rows, width);
      const Matrix low = bench.Input(rows, rank);
      const Matrix down = bench.Input(rank, width);
      const Matrix up = bench.Input(width, rank);
      products.insert(
          products.end(),
          {{.a = x, .b = down, .c = bench.Output(rows, rank), .transpose_b = true, .scale = 1.5F},
           {.a = low, .b = up, .c = bench.Input(rows, width), .transpose_b = true, .accumulate = true},
           {.a = x, .b = up, .c = bench.Output(rows, rank), .scale = 0.3F},
           {.a = low, .b = down, .c = bench.Input(rows, width), .accumulate = true},
           {.a = x, .b = low, .c = bench.Floats(width, rank), .transpose_a = true, .accumulate = true},
           {.a = low, .b = x, .c = bench.Floats(rank, width), .transpose_a = true, .accumulate = true}});
    }
    bench.Run(ops::Products{products});
  });
}

TEST_P(Ops, ProductsMayBeLargeOnEverySide) {
  Compare([](OpBench& bench) {
    const std::vector<ops::Product> products = {{.a = bench.Input(130, 136),
                                                 .b = bench.Input(130, 144),
                                                 .c = bench.Floats(136, 144),
                                                 .transpose_a = true,
                                                 .accumulate = true},
                                                {.a = bench.Input(130, 136),
                                                 .b = bench.Input(144, 136),
                                                 .c = bench.Output(130, 144),
                                                 .transpose_b = true,
                                                 .scale = 0.5F}};
    bench.Run(ops::Products{products});
  });
}

TEST_P(Ops, DropoutTouchesOnlyItsRanges) {
  const std::vector<ops::DropoutRange> ranges = {{{0, 2}, 0.1F}, {{3, 2}, 0.5F}};
  const std::vector<uint64_t> keys = {1, 2, 3, 4, 5, 6};
  CompareAtWidths([&](OpBench& bench, int width) {
    bench.Run(ops::Dropout{bench.Input(6, width), bench.Output(6, width), ranges, keys, 7, false});
    bench.Run(ops::Dropout{bench.Input(6, width), bench.Input(6, width), ranges, keys, 8, true});
  });
}

TEST_P(Ops, NormsAgreeForwardAndBackward) {
  for (const auto& [width, runs, centered] :
       {std::tuple(83, 1, false), std::tuple(1040, 1, true), std::tuple(2120, 1, false),
        std::tuple(10, 3, false), std::tuple(64, 5, true)}) {
    SCOPED_TRACE(width);
    Compare([&](OpBench& bench) {
      const ops::NormWeights weights{width, bench.Vector(width), centered ? bench.Vector(width) : nullptr,
                                     1e-2F, centered};
      const int columns = width * runs;
      const Matrix x = bench.Input(7, columns);
      bench.Run(ops::Norm{x, weights, bench.Output(7, columns)});
      bench.Run(ops::NormBackward{x, weights, bench.Input(7, columns), {}, bench.Output(7, columns)});
      bench.Run(ops::NormBackward{x, weights, bench.Input(7, columns), bench.Input(7, columns),
                                  bench.Output(7, columns)});
    });
  }
}

TEST_P(Ops, RotaryTurnsEachHeadByItsPosition) {
  for (const int head_size : {2, 10, 64}) {
    Compare([&](OpBench& bench) {
      for (const bool backward : {false, true}) {
        bench.Run(ops::Rotary{bench.Input(4, 3 * head_size), bench.Floats(9, head_size),
                              std::vector<int32_t>{8, 0, 1, 8}, backward});
      }
    });
  }
}

TEST_P(Ops, NormAndRotateLeavesTheValuesAlone) {
  for (const int head_size : {10, 48, 128, 256}) {
    Compare([&](OpBench& bench) {
      for (const bool backward : {false, true}) {
        const int columns = 5 * head_size;
        bench.Run(ops::NormAndRotate{bench.Input(3, columns),
                                     {.heads = 3, .key_heads = 1, .head_size = head_size},
                                     {head_size, bench.Vector(head_size), nullptr, 1e-2F},
                                     {head_size, bench.Vector(head_size), nullptr, 0.1F},
                                     bench.Floats(9, head_size),
                                     std::vector<int32_t>{8, 0, 1},
                                     backward,
                                     bench.Input(3, columns)});
      }
    });
  }
}

TEST_P(Ops, AttentionKeepsSequencesOfAnyLengthApart) {
  CompareAttention({.heads = 3, .key_heads = 3, .head_size = 10, .scale = 0.3F}, Sequences({1, 17, 65, 2}));
  CompareAttention({.heads = 4, .key_heads = 2, .head_size = 64, .scale = 0.125F}, Sequences({48, 3}));
  CompareAttention({.heads = 1, .key_heads = 1, .head_size = 128, .scale = 0.1F}, Sequences({70}));
  CompareAttention({.heads = 1, .key_heads = 1, .head_size = 160, .scale = 0.1F}, Sequences({9}));
  CompareAttention({.heads = 2, .key_heads = 1, .head_size = 256, .scale = 0.06F}, Sequences({67, 3}));
  CompareAttention({.heads = 2, .key_heads = 1, .head_size = 8, .scale = 0.3F}, Sequences({259, 5}));
  CompareAttention({.heads = 6, .key_heads = 2, .head_size = 8, .scale = 0.3F}, Sequences({3, 261}));
}

// Longer than any kernel's ring of stages.
TEST_P(Ops, AttentionStreamsALongSequence) {
  CompareAttention({.heads = 1, .key_heads = 1, .head_size = 8, .scale = 0.3F}, Sequences({645}));
}

TEST_P(Ops, AttentionHasSeveralTasksForEachMultiprocessor) {
  if (!IsRealGpu()) GTEST_SKIP() << "smaller cases fill this device";
  std::vector<int> lengths(40, 21);
  lengths.push_back(300);
  for (const int head_size : {64, 128})
    CompareAttention({.heads = 8, .key_heads = 4, .head_size = head_size, .scale = 0.1F}, Sequences(lengths));
}

TEST_P(Ops, AttentionKeepsToItsWindow) {
  CompareAttention({.heads = 2, .key_heads = 1, .head_size = 16, .window = 21, .scale = 0.25F},
                   Sequences({170, 9}));
  CompareAttention({.heads = 1, .key_heads = 1, .head_size = 8, .window = 141, .scale = 0.3F},
                   Sequences({230}));
}

TEST_P(Ops, AttentionCanLookBothWays) {
  CompareAttention({.heads = 2, .key_heads = 2, .head_size = 16, .scale = 0.25F}, Sequences({71, 5}, false));
}

TEST_P(Ops, AttentionSumsKeyGradientsOverAllThatReadThem) {
  // Keys with no queries, a prompt under them, two answers under that, and an unrelated sequence.
  const std::vector<ops::Segment> forest = {
      {.queries = {0, 0}, .keys = {0, 5}},
      {.queries = {0, 67}, .keys = {5, 67}, .position = 5, .parent = 0},
      {.queries = {67, 9}, .keys = {72, 9}, .position = 72, .parent = 1},
      {.queries = {76, 50}, .keys = {81, 50}, .position = 72, .parent = 1},
      {.queries = {126, 4}, .keys = {131, 4}}};
  CompareAttention({.heads = 2, .key_heads = 1, .head_size = 24, .scale = 0.2F}, forest);
  CompareAttention({.heads = 2, .key_heads = 1, .head_size = 24, .window = 30, .scale = 0.2F}, forest);
}

TEST_P(Ops, AttentionReadsEarlierKeysFromACache) {
  CompareAttention({.heads = 4, .key_heads = 2, .head_size = 16, .scale = 0.25F},
                   {{.queries = {0, 1}, .keys = {0, 70}}, {.queries = {1, 3}, .keys = {90, 19}}}, false);
}

TEST_P(Ops, ActivationsAgreeFromTinyToHugeInputs) {
  CompareAtWidths([](OpBench& bench, int width) {
    for (const float spread : {4.0F, 300.0F}) {
      using enum ops::Curve;
      for (const ops::Activation activation : std::initializer_list<ops::Activation>{
               {kGelu}, {kGelu, true}, {kExactGelu}, {kSilu}, {kSilu, true}, {kRelu}, {kTanh}}) {
        if (activation.curve == kTanh && spread > 4) continue;  // Its slope there is zero, to rounding.
        const int parts = activation.gated ? 2 : 1;
        const Matrix x = bench.Input(16, parts * width, spread);
        bench.Run(ops::Activate{activation, x, bench.Output(16, width)});
        bench.Run(
            ops::ActivateBackward{activation, x, bench.Input(16, width), bench.Output(16, parts * width)});
      }
    }
  });
}

TEST_P(Ops, MoveRowsWritesZeroesAndSumsInOrder) {
  const std::vector<ops::RowMove> moves = {{2, 0}, {-1, 3}, {1, 4}, {0, 4}};
  CompareAtWidths([&](OpBench& bench, int width) {
    bench.Run(ops::MoveRows{bench.Floats(3, width), moves, bench.Input(5, width)});
    bench.Run(ops::MoveRows{bench.Input(3, width), moves, bench.Floats(5, width), true});
  });
}

TEST_P(Ops, AffineTakesRepeatedAndAbsentOperandsOfEitherType) {
  CompareAtWidths([](OpBench& bench, int width) {
    const auto repeated = [&] { return bench.Floats(1, width).Repeated(5); };
    bench.Run(
        ops::Affine{bench.Input(5, width), repeated(), repeated(), repeated(), 0.5F, bench.Output(5, width)});
    const Matrix in_place = bench.Floats(5, width);
    bench.Run(ops::Affine{.x = in_place, .factor = bench.Input(5, width), .y = in_place});
    bench.Run(ops::Affine{.y = bench.Output(5, width)});
  });
}

TEST_P(Ops, ColumnSumsAddToWhatIsThere) {
  CompareAtWidths([](OpBench& bench, int width) {
    bench.Run(ops::ColumnSums{.x = bench.Input(3, width), .sums = bench.Vector(width)});
    bench.Run(ops::ColumnSums{bench.Input(70, width), bench.Floats(1, width).Repeated(70),
                              bench.Input(70, width), bench.Vector(width)});
  });
  Compare([](OpBench& bench) {
    bench.Run(ops::ColumnSums{.x = bench.Input(300, 20), .sums = bench.Vector(20)});
  });
}

TEST_P(Ops, DecodeGivesEveryFormatInEitherType) {
  for (const Format format : Formats()) {
    for (const int columns : {21, 128}) {
      Compare([&](OpBench& bench) {
        bench.Run(ops::Decode{bench.Frozen(format, 101, columns), bench.Floats(101, columns)});
        bench.Run(ops::Decode{bench.Frozen(format, 3, columns), bench.Output(3, columns)});
      });
    }
  }
}

TEST_P(Ops, ChooseAttendsOverEachRowsOwnCandidates) {
  for (const auto& [width, count] : {std::pair(5, 32), std::pair(64, 2), std::pair(267, 3)}) {
    Compare([&](OpBench& bench) {
      const ops::Choose forward{bench.Input(6, width, 0.3F), bench.Input(6, count * width),
                                bench.Output(6, width)};
      bench.Run(forward);
      bench.Run(ops::ChooseBackward{forward, bench.Input(6, width), bench.Output(6, width),
                                    bench.Output(6, count * width)});
    });
  }
}

TEST_P(Ops, InverseNormsJoinALowRankChange) {
  Compare([](OpBench& bench) {
    float* squares = bench.Vector(300, 0);
    const Matrix weights = bench.Input(20, 300);
    bench.Run(ops::ColumnSums{.x = weights, .factor = weights, .sums = squares});
    bench.Run(ops::InverseNorms{squares, bench.Input(300, 3), bench.Floats(3, 300, 0.2F), bench.Vector(300)});
  });
}

TEST_P(Ops, GatesDrawTheSameNoiseForwardAndBackward) {
  CompareAtWidths([](OpBench& bench, int width) {
    const ops::Gate forward{bench.Floats(9, width), bench.Floats(9, width, 4), 7, bench.Floats(9, width)};
    bench.Run(forward);
    bench.Run(ops::GateBackward{forward, 0.3F, bench.Floats(9, width), bench.Floats(9, width)});
  });
}

TEST_P(Ops, CrossEntropyWeighsAndSmoothsEachRowByItself) {
  for (const int count : {3, 389, 50003}) {
    const std::vector<ops::Target> targets = {{0, 1, 0}, {count - 1, 0.25F, 0.1F}, {1, 0.5F, 0}};
    Compare([&](OpBench& bench) {
      bench.Run(
          ops::CrossEntropy{bench.Floats(3, count, 5), targets, bench.Vector(3), bench.Output(3, count)});
      bench.Run(ops::CrossEntropy{bench.Floats(3, count, 150), targets, bench.Vector(3), {}});
    });
  }
}

TEST_P(Ops, DivergenceAddsToTheLossesAndTheGradient) {
  for (const int count : {3, 333, 4500}) {
    Compare([&](OpBench& bench) {
      for (const float temperature : {0.5F, 3.0F}) {
        bench.Run(ops::Divergence{bench.Floats(2, count, 5), bench.Floats(2, count, 9), temperature, 40,
                                  bench.Vector(2), bench.Input(2, count)});
      }
    });
  }
}

TEST_P(Ops, AdamWClipsDecaysAndClearsTheGradients) {
  for (const auto& [count, max_norm] : {std::pair(5, 100.0F), std::pair(40003, 1.0F), std::pair(64, 0.0F)}) {
    Compare([&](OpBench& bench) {
      ops::AdamW update{.weights = bench.Vector(count),
                        .first_moments = bench.Vector(count, 0),
                        .second_moments = bench.Vector(count, 0),
                        .rounded_weights = bench.type() == Type::kBFloat16
                                               ? bench.Output(1, count).Row<BFloat16>(0)
                                               : nullptr,
                        .count = count,
                        .max_gradient_norm = max_norm,
                        .learning_rate = 0.1F,
                        .weight_decay = 0.2F,
                        .first_correction = 0.19F,
                        .second_correction = 0.002F};
      for (int step = 0; step < 2; ++step) {
        float* norm = bench.Vector(1);
        update.gradients = bench.Vector(count);
        update.gradient_norm = norm;
        bench.Run(ops::EuclideanNorm{update.gradients, count, norm});
        bench.Run(update);
      }
    });
  }
}

GRAFT_ON_EVERY_DEVICE(Ops);

}  // namespace
}  // namespace graft
