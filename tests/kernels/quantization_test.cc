#include "checkpoints/safetensors.h"
#include "engine/frozen_model.h"
#include "tests/support.h"

namespace graft {
namespace {

TEST(Nf4, DecodesToTheValuesOfBitsAndBytes) {
  Safetensors file;
  file.Add(Fixture("nf4.safetensors"));
  for (const std::string name : {"aligned", "straddling"}) {
    const Shape& shape = *file.FindShape(name);
    std::vector<float> weights(shape[0] * shape[1]);
    std::vector<float> expected(weights.size());
    file.Read(name, 0, weights);
    file.Read(name + ".decoded", 0, expected);
    const std::vector<float> decoded = Requantized(weights, static_cast<int>(shape[0]), Format::kNf4);
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_NEAR(decoded[i], expected[i], 1e-5 * std::abs(expected[i])) << name << i;
  }
}

TEST(Quantization, KeepsAMatrixOfZeros) {
  const std::vector<float> zeros(128);
  EXPECT_EQ(Requantized(zeros, 2, Format::kNf4), zeros);
  EXPECT_EQ(Requantized(zeros, 2, Format::kInt8), zeros);
  EXPECT_EQ(Requantized(zeros, 2, Format::kFloat8), zeros);
}

// The values are from table 1 of Micikevicius et al. (2022).
TEST(Float8, DecodesTheLimitsOfE4M3) {
  EXPECT_EQ(DecodeFloat8(std::byte{0b0'1111'110}), 448);
  EXPECT_EQ(DecodeFloat8(std::byte{0b1'0001'000}), -0x1p-6F);
  EXPECT_EQ(DecodeFloat8(std::byte{0b0'0000'111}), 0.875F * 0x1p-6F);
  EXPECT_EQ(DecodeFloat8(std::byte{0b0'0000'001}), 0x1p-9F);
  EXPECT_TRUE(std::isnan(DecodeFloat8(std::byte{0b0'1111'111})));
}

TEST(Float8, RoundsToTheNearestCodeWithTiesToEven) {
  for (int code = 0; code < 0x7e; ++code) {
    const auto encode = [](float value) { return static_cast<int>(EncodeFloat8(value)); };
    const float low = DecodeFloat8(static_cast<std::byte>(code));
    const float high = DecodeFloat8(static_cast<std::byte>(code + 1));
    const float middle = (low + high) / 2;
    EXPECT_EQ(encode(std::nextafter(middle, low)), code);
    EXPECT_EQ(encode(middle), code + code % 2);
    EXPECT_EQ(encode(-std::nextafter(middle, high)), 0x80 + code + 1);
  }
}

TEST(Float8, ScalesEachRowByAPowerOfTwo) {
  EXPECT_EQ(Requantized({449, 0x1p-8F, 0x1p-20F, 0x1.1cp-30F}, 2, Format::kFloat8),
            (std::vector<float>{448, 0x1p-8F, 0x1p-20F, 0x1.2p-30F}));
}

TEST(Int8, ScalesEachRowByItself) {
  EXPECT_THAT(Requantized({127, -63.4F, 0.254F, 0.1009F}, 2, Format::kInt8),
              testing::Pointwise(testing::FloatNear(1e-6F), {127.0F, -63.0F, 0.254F, 0.1F}));
}

}  // namespace
}  // namespace graft
