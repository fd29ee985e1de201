// The choices that random tests make: seeded, or steered by a fuzzer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <span>

namespace tw::test {

// Seeded from the name of the running test, and from --gtest_random_seed if that is given.
std::mt19937& rng();

// How many of `count` random cases to run: fewer if TILEWRIGHT_TEST_PERCENT says so, as for an
// emulator, and one when steered.
int cases(int count);

size_t pick(size_t least, size_t most);
bool chance(double probability);
template <class T>
T pick_from(std::initializer_list<T> choices) {
  return choices.begin()[pick(0, choices.size() - 1)];
}

// Has pick and chance follow these bytes, for as long as they last.
void steer(std::span<const uint8_t> bytes);

}  // namespace tw::test
