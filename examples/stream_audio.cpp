// A streaming audio effect: a causal convolution into a GRU. Its channels share one set of weights,
// change preset without losing their memory, and allocate nothing once they are built.

#include <tenon/tenon.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <vector>

using namespace tenon;

namespace {

constexpr std::size_t longest_block = 256;

constexpr auto samples = input<"samples", float, upto<longest_block>>;
constexpr auto features =
    tanh(nn::streaming_conv1d<"filter", 8, 3, nn::Conv{.dilation = 4}>(unsqueeze<0>(samples)));
constexpr auto memory = nn::streaming_gru<"gru", 16>(transpose(features));
constexpr auto effect = samples + squeeze<1>(nn::linear<"mix", 1>(memory));

/// One set of weights. A real program would `load` a trained one.
Workspace make_preset(std::uint64_t seed) {
  Workspace preset;
  preset.seed(seed);
  declare<effect>(preset);
  return preset;
}

/// One channel of audio: state of its own, and weights that it only borrows.
class Channel {
 public:
  explicit Channel(const Workspace& preset) : state_(sharing(preset)), plan_(state_, cpu) {}

  /// What an audio callback calls, with any number of samples up to the longest block.
  void process(std::span<const float> in, std::span<float> out) { plan_(samples = in, into(out)); }

  void switch_to(const Workspace& preset) { plan_.use_weights(preset); }

 private:
  /// A decaying state would otherwise end in subnormal numbers, which are slow.
  static constexpr Cpu cpu{.flush_denormals = true};

  static Workspace sharing(const Workspace& preset) {
    Workspace ws;
    ws.merge_from(preset);
    return ws;
  }

  Workspace state_;
  Plan<Cpu, effect> plan_;
};

using Signal = std::vector<float>;

constexpr std::size_t signal_length = 4800;
constexpr std::size_t switch_point = 2000;

Signal tone(float radians_per_sample) {
  Signal signal(signal_length);
  for (std::size_t i = 0; i < signal.size(); ++i) {
    signal[i] = 0.5F * std::sin(radians_per_sample * float(i));
  }
  return signal;
}

/// The same effect by another route: one sample at a time, with the second preset copied over the
/// first in a Workspace that shares nothing.
Signal reference(const Signal& in, const Workspace& second) {
  Workspace ws = make_preset(1);
  Plan<Cpu, effect> plan(ws);
  Signal out;
  for (const float& sample : in) {
    if (out.size() == switch_point) {
      for (const std::string& name : second.tensors()) {
        if (name != "filter.history" && name != "gru.h") ws.set(name, second.value(name));
      }
    }
    out.push_back(plan(samples = std::span(&sample, 1)).item());
  }
  return out;
}

std::size_t allocations = 0;  // NOLINT(*-avoid-non-const-global-variables)

int run() {
  const Workspace clean = make_preset(1);
  const Workspace driven = make_preset(2);
  std::array channels{Channel(clean), Channel(clean)};
  const std::array inputs{tone(0.05F), tone(0.13F)};
  std::array outputs{Signal(signal_length), Signal(signal_length)};

  // Hosts deliver blocks of any length, even none.
  const std::size_t allocations_before = allocations;
  std::size_t blocks = 0;
  for (std::size_t at = 0; at < signal_length; ++blocks) {
    const std::size_t end = at < switch_point ? switch_point : signal_length;
    const std::size_t length = std::min(blocks * 97 % (longest_block + 1), end - at);
    for (std::size_t i = 0; i < channels.size(); ++i) {
      if (at == switch_point) channels[i].switch_to(driven);
      channels[i].process(std::span(inputs[i]).subspan(at, length),
                          std::span(outputs[i]).subspan(at, length));
    }
    at += length;
  }
  const std::size_t allocated = allocations - allocations_before;

  std::size_t wrong = 0;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    const Signal expected = reference(inputs[i], driven);
    for (std::size_t at = 0; at < signal_length; ++at) {
      if (!(std::abs(outputs[i][at] - expected[at]) < 1e-5F)) ++wrong;
    }
  }
  std::printf("%zu channels in %zu blocks: %zu allocations, %zu wrong samples\n", channels.size(),
              blocks, allocated, wrong);
  return allocated == 0 && wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

// Counts allocations, only to show that there are none.
// NOLINTBEGIN(*-no-malloc, *-owning-memory)
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(std::max<std::size_t>(bytes, 1))) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
// NOLINTEND(*-no-malloc, *-owning-memory)

int main() try { return run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "stream_audio: %s\n", error.what());
  return EXIT_FAILURE;
}
