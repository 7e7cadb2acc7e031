#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

// Randomness is a pure function of a key, so a result never depends on what was drawn before it.
// Checkpoints rely on these sequences: a change here alters the data order of a resumed job.
namespace graft {

// Derives a new key from a key and a number (SplitMix64).
constexpr uint64_t Mix(uint64_t key, uint64_t number) {
  uint64_t bits = key + (number + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

constexpr uint64_t Mix(uint64_t key, std::string_view name) {
  for (const char letter : name) key = Mix(key, static_cast<unsigned char>(letter));
  return key;
}

// A number in [0, 1).
constexpr float Uniform(uint64_t key) { return static_cast<float>(key >> 40) * 0x1p-24F; }

// The numbers below `count` in a random order. std::shuffle differs between standard libraries.
inline std::vector<size_t> Permutation(size_t count, uint64_t key) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), size_t{0});
  for (size_t left = count; left > 1; --left) std::swap(order[left - 1], order[Mix(key, left) % left]);
  return order;
}

}  // namespace graft
