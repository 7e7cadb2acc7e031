#include "kernels/reference/reference_device.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/reference/attention.h"

namespace graft {
namespace reference {
namespace {

// Sets every element of `matrix` to value(row, column).
template <typename Value>
void Fill(const Matrix& matrix, Value value) {
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < matrix.columns; ++column) {
      matrix.Set(row, column, static_cast<float>(value(row, column)));
    }
  }
}

template <typename Term>
double Sum(int64_t count, Term term) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += term(i);
  return sum;
}

void Execute(const ops::Copy& op) {
  Fill(op.to, [&](int row, int column) { return op.from.Get(row, column); });
}

void Execute(const ops::Add& op) {
  Fill(op.sum, [&](int row, int column) { return op.a.Get(row, column) + op.b.Get(row, column); });
}

void Execute(const ops::Gather& op) {
  Fill(op.to, [&](int row, int column) { return op.rows[row] < 0 ? 0 : op.from.Get(op.rows[row], column); });
}

void Execute(const ops::MoveRows& op) {
  for (const ops::RowMove& move : op.moves) {
    Fill(op.to.Rows({move.to, 1}), [&](int, int column) {
      return (move.from < 0 ? 0 : op.from.Get(move.from, column)) +
             (op.accumulate ? op.to.Get(move.to, column) : 0);
    });
  }
}

double At(const Matrix& optional, int row, int column, float absent = 0) {
  return optional ? optional.Get(row, column) : absent;
}

double Scaled(const auto& op, int row, int column) {
  return (At(op.x, row, column) - At(op.center, row, column)) * At(op.factor, row, column, 1);
}

void Execute(const ops::Affine& op) {
  Fill(op.y, [&](int row, int column) {
    return op.scale * Scaled(op, row, column) + At(op.center, row, column) + At(op.addend, row, column);
  });
}

void Execute(const ops::ColumnSums& op) {
  for (int column = 0; column < op.x.columns; ++column)
    op.sums[column] += static_cast<float>(Sum(op.x.rows, [&](int row) { return Scaled(op, row, column); }));
}

void Execute(const ops::Decode& op) {
  Fill(op.to, [&](int row, int column) { return op.weight.Get(row, column); });
}

void Execute(const ops::Products& op) {
  for (const ops::Product& product : op.products) {
    Fill(product.c, [&](int row, int column) {
      const double sum = Sum(product.depth(), [&](int i) {
        return double{product.transpose_a ? product.a.Get(i, row) : product.a.Get(row, i)} *
               (product.transpose_b ? product.b.Get(column, i) : product.b.Get(i, column));
      });
      return product.accumulate ? product.c.Get(row, column) + sum : product.scale * sum;
    });
  }
}

void Execute(const ops::FrozenProduct& op) {
  const auto weight = [&](int column, int i) {
    const float exact = op.backward ? op.weight.Get(i, column) : op.weight.Get(column, i);
    return op.x.type == Type::kFloat32 ? exact : static_cast<float>(BFloat16(exact));
  };
  const bool rounds = op.weight.format == Format::kFloat8;
  std::vector<float> rounded(rounds ? int64_t{op.x.rows} * op.x.columns : 0);
  const Matrix x = rounds ? Matrix::Dense(rounded.data(), Type::kFloat32, op.x.rows, op.x.columns) : op.x;
  if (rounds) RoundRowsToFloat8(op.x, op.weight, op.backward, x);
  std::vector<float> exact(op.y.rows * op.y.stride);
  Matrix sums = op.y;
  sums.data = reinterpret_cast<std::byte*>(exact.data());
  sums.type = Type::kFloat32;
  Fill(sums, [&](int row, int column) {
    return Sum(op.x.columns, [&](int i) { return double{x.Get(row, i)} * weight(column, i); }) +
           (op.bias == nullptr ? 0 : op.bias[column]);
  });
  for (ops::Product addition : op.additions) {
    addition.c = {sums.Address(0, (addition.c.data - op.y.data) / SizeOf(op.y.type)), sums.type,
                  addition.c.rows, addition.c.columns, sums.stride};
    Execute(ops::Products{{&addition, 1}});
  }
  Execute(ops::Copy{sums, op.y});
}

void Execute(const ops::Dropout& op) {
  for (const ops::DropoutRange& range : op.ranges) {
    Fill(op.y.Rows(range.rows), [&](int index, int column) {
      const int row = range.rows.begin + index;
      return op.x.Get(row, column) * ops::DropoutFactor(op.row_keys[row], op.site, column, range.rate) +
             (op.accumulate ? op.y.Get(row, column) : 0);
    });
  }
}

// One run of columns with its mean and its scale taken out.
struct Normalized {
  Normalized(const Matrix& x, int row, int first, const ops::NormWeights& weights) : values(weights.width) {
    const int width = weights.width;
    const double mean =
        weights.centered ? Sum(width, [&](int i) { return x.Get(row, first + i); }) / width : 0;
    for (int i = 0; i < width; ++i) values[i] = x.Get(row, first + i) - mean;
    deviation = std::sqrt(Sum(width, [&](int i) { return values[i] * values[i]; }) / width + weights.epsilon);
    for (double& value : values) value /= deviation;
  }

  std::vector<double> values;
  double deviation;
};

void Execute(const ops::Norm& op) {
  const ops::NormWeights& weights = op.weights;
  for (int row = 0; row < op.x.rows; ++row) {
    for (int first = 0; first < op.x.columns; first += weights.width) {
      const Normalized unit(op.x, row, first, weights);
      Fill(op.y.Rows({row, 1}).Columns({first, weights.width}), [&](int, int i) {
        return unit.values[i] * weights.scale[i] + (weights.bias == nullptr ? 0 : weights.bias[i]);
      });
    }
  }
}

void Execute(const ops::NormBackward& op) {
  const int width = op.weights.width;
  for (int row = 0; row < op.x.rows; ++row) {
    for (int first = 0; first < op.x.columns; first += width) {
      const Normalized unit(op.x, row, first, op.weights);
      const auto d_unit = [&](int i) { return double{op.dy.Get(row, first + i)} * op.weights.scale[i]; };
      const double mean = op.weights.centered ? Sum(width, d_unit) / width : 0;
      const double along = Sum(width, [&](int i) { return d_unit(i) * unit.values[i]; }) / width;
      Fill(op.dx.Rows({row, 1}).Columns({first, width}), [&](int, int i) {
        return (d_unit(i) - mean - along * unit.values[i]) / unit.deviation +
               (op.addend ? op.addend.Get(row, first + i) : 0);
      });
    }
  }
}

void Execute(const ops::Rotary& op) {
  const int half = op.angles.columns / 2;
  for (int row = 0; row < op.x.rows; ++row) {
    for (int head = 0; head < op.x.columns; head += 2 * half) {
      for (int i = 0; i < half; ++i) {
        const float cosine = op.angles.Get(op.positions[row], i);
        const float sine = op.angles.Get(op.positions[row], half + i) * (op.backward ? -1.0F : 1.0F);
        const float first = op.x.Get(row, head + i);
        const float second = op.x.Get(row, head + half + i);
        op.x.Set(row, head + i, first * cosine - second * sine);
        op.x.Set(row, head + half + i, second * cosine + first * sine);
      }
    }
  }
}

double Curve(ops::Activation activation, double x) {
  if (activation.curve == ops::Curve::kSilu) return x / (1 + std::exp(-x));
  if (activation.curve == ops::Curve::kExactGelu) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  if (activation.curve == ops::Curve::kRelu) return std::max(x, 0.0);
  if (activation.curve == ops::Curve::kTanh) return std::tanh(x);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// By finite differences, so that it shares no algebra with the kernels that it checks.
double Slope(ops::Activation activation, double x) {
  constexpr double kStep = 1e-5;
  if (activation.curve == ops::Curve::kRelu) return x > 0 ? 1 : 0;
  return (Curve(activation, x + kStep) - Curve(activation, x - kStep)) / (2 * kStep);
}

void Execute(const ops::Activate& op) {
  const bool gated = op.activation.gated;
  Fill(op.y, [&](int row, int column) {
    return Curve(op.activation, op.x.Get(row, column)) * (gated ? op.x.Get(row, op.y.columns + column) : 1);
  });
}

void Execute(const ops::ActivateBackward& op) {
  const bool gated = op.activation.gated;
  const int width = op.dy.columns;
  Fill(op.dx, [&](int row, int column) {
    const double dy = op.dy.Get(row, column % width);
    const double x = op.x.Get(row, column % width);
    if (column >= width) return dy * Curve(op.activation, x);
    return dy * Slope(op.activation, x) * (gated ? op.x.Get(row, width + column) : 1);
  });
}

// A row of `vectors` times each of that row's candidates.
std::vector<double> CandidateDots(const ops::Choose& op, const Matrix& vectors, int row) {
  std::vector<double> dots(op.count());
  for (int n = 0; n < op.count(); ++n)
    dots[n] = Sum(vectors.columns,
                  [&](int i) { return At(vectors, row, i) * op.Part(op.candidates, n).Get(row, i); });
  return dots;
}

std::vector<double> Chances(const ops::Choose& op, int row) {
  const std::vector<double> scores = CandidateDots(op, op.query, row);
  std::vector<double> chances(op.count());
  for (int n = 0; n < op.count(); ++n)
    chances[n] = 1 / Sum(op.count(), [&](int other) { return std::exp(scores[other] - scores[n]); });
  return chances;
}

void MixCandidates(const ops::Choose& op, const std::vector<double>& weights, int row, const Matrix& out) {
  Fill(out.Rows({row, 1}), [&](int, int i) {
    return Sum(op.count(), [&](int n) { return weights[n] * op.Part(op.candidates, n).Get(row, i); });
  });
}

void Execute(const ops::Choose& op) {
  for (int row = 0; row < op.out.rows; ++row) MixCandidates(op, Chances(op, row), row, op.out);
}

void Execute(const ops::ChooseBackward& op) {
  const ops::Choose& forward = op.forward;
  for (int row = 0; row < op.d_out.rows; ++row) {
    const std::vector<double> chances = Chances(forward, row);
    std::vector<double> d_scores = CandidateDots(forward, op.d_out, row);
    const double mean = Sum(forward.count(), [&](int n) { return chances[n] * d_scores[n]; });
    for (int n = 0; n < forward.count(); ++n) {
      d_scores[n] = chances[n] * (d_scores[n] - mean);
      Fill(forward.Part(op.d_candidates, n).Rows({row, 1}), [&](int, int i) {
        return chances[n] * op.d_out.Get(row, i) + d_scores[n] * forward.query.Get(row, i);
      });
    }
    MixCandidates(forward, d_scores, row, op.d_query);
  }
}

void Execute(const ops::InverseNorms& op) {
  for (int i = 0; i < op.up.rows; ++i) op.inverses[i] = 1 / std::sqrt(op.Square(i));
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double GateAt(const ops::Gate& op, int row, int column, double log_odds) {
  const double noise = op.Noise(row, column);
  return std::clamp((2 * Sigmoid(std::log(noise / (1 - noise)) + log_odds) - 1) * ops::Gate::kStretch, 0.0,
                    1.0);
}

void Execute(const ops::Gate& op) {
  Fill(op.y, [&](int row, int column) {
    return GateAt(op, row, column, op.log_odds.Get(row, column)) * op.x.Get(row, column);
  });
}

void Execute(const ops::GateBackward& op) {
  constexpr double kStep = 1e-8;
  const ops::Gate& forward = op.forward;
  Fill(op.d_log_odds, [&](int row, int column) {
    const auto loss = [&](double shift) {
      const double log_odds = forward.log_odds.Get(row, column) + shift;
      return GateAt(forward, row, column, log_odds) * forward.x.Get(row, column) *
                 op.gradient.Get(row, column) +
             op.penalty * Sigmoid(log_odds);
    };
    return (loss(kStep) - loss(-kStep)) / (2 * kStep);
  });
  Fill(op.gradient, [&](int row, int column) {
    return GateAt(forward, row, column, forward.log_odds.Get(row, column)) * op.gradient.Get(row, column);
  });
}

std::vector<double> LogProbabilities(const Matrix& logits, int row, double temperature = 1) {
  std::vector<double> logs(logits.Row<float>(row), logits.Row<float>(row) + logits.columns);
  for (double& log : logs) log /= temperature;
  const double largest = std::ranges::max(logs);
  const double log_sum =
      largest + std::log(Sum(logits.columns, [&](int i) { return std::exp(logs[i] - largest); }));
  for (double& log : logs) log -= log_sum;
  return logs;
}

void Execute(const ops::CrossEntropy& op) {
  const int count = op.logits.columns;
  for (int row = 0; row < op.logits.rows; ++row) {
    const ops::Target& target = op.targets[row];
    const std::vector<double> logs = LogProbabilities(op.logits, row);
    const auto wanted = [&](int i) {
      return double{target.smoothing} / count + (i == target.id ? 1 - target.smoothing : 0);
    };
    op.losses[row] = static_cast<float>(Sum(count, [&](int i) { return -wanted(i) * logs[i]; }));
    if (!op.gradient) continue;
    Fill(op.gradient.Rows({row, 1}),
         [&](int, int i) { return (std::exp(logs[i]) - wanted(i)) * target.weight; });
  }
}

void Execute(const ops::Divergence& op) {
  for (int row = 0; row < op.logits.rows; ++row) {
    const std::vector<double> p = LogProbabilities(op.teacher, row, op.temperature);
    const std::vector<double> q = LogProbabilities(op.logits, row, op.temperature);
    const double divergence = Sum(op.logits.columns, [&](int i) { return std::exp(p[i]) * (p[i] - q[i]); });
    op.losses[row] += static_cast<float>(op.temperature * op.temperature * divergence);
    Fill(op.gradient.Rows({row, 1}), [&](int, int i) {
      return op.gradient.Get(row, i) + op.weight * op.temperature * (std::exp(q[i]) - std::exp(p[i]));
    });
  }
}

void Execute(const ops::EuclideanNorm& op) {
  *op.norm = static_cast<float>(
      std::sqrt(Sum(op.count, [&](int i) { return double{op.values[i]} * op.values[i]; })));
}

void Execute(const ops::AdamW& op) {
  using ops::AdamW;
  for (int64_t i = 0; i < op.count; ++i) {
    const float gradient = std::exchange(op.gradients[i], 0) * op.ClipFactor();
    op.first_moments[i] = AdamW::kBeta1 * op.first_moments[i] + (1 - AdamW::kBeta1) * gradient;
    op.second_moments[i] = AdamW::kBeta2 * op.second_moments[i] + (1 - AdamW::kBeta2) * gradient * gradient;
    const float direction = op.first_moments[i] / op.first_correction /
                            (std::sqrt(op.second_moments[i] / op.second_correction) + AdamW::kEpsilon);
    op.weights[i] -= op.learning_rate * (direction + op.weight_decay * op.weights[i]);
    if (op.rounded_weights != nullptr) op.rounded_weights[i] = BFloat16(op.weights[i]);
  }
}

void Execute(const ops::NormAndRotate& op) {
  op.Expand([](const auto& part) { Execute(part); });
}
void Execute(const ops::Attention& op) { Attend(op); }
void Execute(const ops::AttentionBackward& op) { AttendBackward(op); }

}  // namespace
}  // namespace reference

void ReferenceDevice::Run(const ops::Op& op) {
  std::visit([](const auto& chosen) { reference::Execute(chosen); }, op);
}

}  // namespace graft
