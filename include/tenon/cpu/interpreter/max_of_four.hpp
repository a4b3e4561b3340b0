#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include <tenon/cpu/typed/tactics.hpp>
#include <tenon/ops/registry.hpp>

namespace TENON_NAMESPACE::detail::cpu {

/// The maximum of four loads of every other float, and perhaps the number of the first that attains
/// it: what a 2x2 pool expands to. As lines of their own those take six passes over a tile, during
/// most of which memory is idle.
struct MaxOfFour {
  static constexpr std::array<std::int32_t, 4> numbers{0, 2, 1, 3};  // as ops::MaxOfTaps has them

  int line = none;  // of the maximum, if there is one. That of the winner is the next.
  bool has_winner = false;
  std::array<int, 4> operands{};

  /// The maximum, and the winner in the bits of a float.
  template <class Arch>
  TENON_INLINE static std::array<Pack<float, Arch>, 2> of(
      const std::array<Pack<float, Arch>, 4>& taps) {
    auto best = taps[0];
    TENON_UNROLL(4)
    for (std::size_t tap = 1; tap < 4; ++tap)
      best = compute<ops::Maximum, float, Arch>(best, taps[tap]);
    auto winner = splat<std::int32_t, Arch>(numbers[3]);
    TENON_UNROLL(4)
    for (std::size_t left = 3; left > 0; --left) {
      const auto wins = compute<ops::Attains, float, Arch>(taps[left - 1], best);
      winner = compute<ops::Where, std::int32_t, Arch>(
          wins, splat<std::int32_t, Arch>(numbers[left - 1]), winner);
    }
    return {best, xsimd::bitwise_cast<float>(winner)};
  }
};

/// Finds a MaxOfFour in a body, and leaves a load in the place of each of its results.
class MaxOfFourFinder {
  using Body = std::vector<Instruction>;

 public:
  static MaxOfFour take_from(Body& body, const Kernel& kernel, const Layout* layouts) {
    const auto is_tap = [&](const Instruction& line) {
      return line.action == Action::load && is_spaced(line, kernel, layouts);
    };
    if (kernel.stages > 0 || std::ranges::count_if(body, is_tap) != 4) return {};
    for (int best = 0; best < std::ssize(body); ++best) {
      MaxOfFourFinder finder(body, best);
      const auto fits = [&](int tap) {
        return is_tap(finder.at(tap)) && std::ranges::count(finder.taps_, tap) == 1 &&
               layouts[finder.at(tap).operand] == layouts[finder.at(finder.taps_[0]).operand];
      };
      if (!finder.find_taps() || !std::ranges::all_of(finder.taps_, fits)) continue;
      for (int winner = best; winner < std::ssize(body); ++winner) finder.try_winner(winner);
      return finder.replace();
    }
    return {};
  }

 private:
  MaxOfFourFinder(Body& body, int best) : body_(body), best_(best) {}

  const Instruction& at(int line) const { return body_[std::size_t(line)]; }

  template <class Op>
  bool is(int line) const {
    return at(line).action == Action::compute && at(line).bits == op_id<Op>;
  }

  bool is_number(int line, std::size_t tap) const {
    return at(line).action == Action::constant && at(line).element == ElementType::int32 &&
           from_bits<std::int32_t>(at(line).bits) == MaxOfFour::numbers[tap];
  }

  bool find_taps() {
    int line = best_;
    for (std::size_t tap = 3; tap > 0; --tap, line = at(line).arguments[0]) {
      if (!is<ops::Maximum>(line)) return false;
      taps_[tap] = at(line).arguments[1];
      inner_.insert(inner_.end(), {line, taps_[tap]});
    }
    inner_.push_back(taps_[0] = line);
    return true;
  }

  void try_winner(int winner) {
    std::vector<int> inner;
    int line = winner;
    for (std::size_t tap = 0; tap < 3; ++tap, line = at(line).arguments[2]) {
      if (!is<ops::Where>(line) || !is_number(at(line).arguments[1], tap)) return;
      const int test = at(line).arguments[0];
      if (!is<ops::Attains>(test) || at(test).arguments[0] != taps_[tap] ||
          at(test).arguments[1] != best_) {
        return;
      }
      inner.insert(inner.end(), {line, test});
    }
    if (!is_number(line, 3)) return;
    winner_ = winner;
    inner_.insert(inner_.end(), inner.begin(), inner.end());
  }

  /// Changes nothing if another line reads one of those that it would replace.
  MaxOfFour replace() {
    MaxOfFour found{0, winner_ != none, {}};
    std::ranges::transform(taps_, found.operands.begin(), [&](int tap) { return at(tap).operand; });
    Body kept;
    std::vector<int> places(body_.size(), none);
    const auto keep = [&](int number, const Instruction& line) {
      places[std::size_t(number)] = int(kept.size());
      kept.push_back(line);
    };
    for (int number = 0; number < std::ssize(body_); ++number) {
      if (number == best_) {
        found.line = int(kept.size());
        keep(best_, at(taps_[0]));
        if (!found.has_winner) continue;
        keep(winner_, at(taps_[0]));
        kept.back().element = ElementType::int32;
      } else if (std::ranges::count(inner_, number) == 0) {
        Instruction line = at(number);
        for (int i = 0; i < line.arity; ++i) {
          line.arguments[i] = places[std::size_t(line.arguments[i])];
          if (line.arguments[i] == none) return {};
        }
        keep(number, line);
      }
    }
    body_ = std::move(kept);
    return found;
  }

  Body& body_;
  int best_;
  int winner_ = none;
  std::array<int, 4> taps_{};
  std::vector<int> inner_;  // all the lines that it replaces
};

}  // namespace TENON_NAMESPACE::detail::cpu
