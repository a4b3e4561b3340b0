#pragma once

#include <cstdint>
#include <numbers>
#include <string_view>

#include <tenon/ops/fourier.hpp>
#include <tenon/ops/gather.hpp>
#include <tenon/ops/padding.hpp>

// The short-time Fourier transform: that of each of a signal's overlapping frames.
namespace TENON_NAMESPACE::detail::ops {

/// What stft and istft share. Their attributes have PyTorch's names, and 0 stands for a default
/// length. The window is an optional second operand.
struct Framing {
  Index size;
  Index hop;
  Index window_length;
  Index margin;  // the padding at each end of the signal
  bool is_normalized;

  static constexpr Framing in(auto&& attributes) {
    const Index size = attributes.integer("n_fft");
    const Index hop = attributes.integer("hop_length");
    const Index window_length = attributes.integer("win_length");
    return {size, hop == 0 ? size / 4 : hop, window_length == 0 ? size : window_length,
            attributes.integer("center", 1) != 0 ? size / 2 : 0,
            attributes.integer("normalized") != 0};
  }

  constexpr bool check(auto& s) const {
    constexpr Index most = Index{1} << 30;
    s.require_floating();
    s.require_same_element();
    s.require(size > 0 && size <= most, "'n_fft' must be from 1 to 2^30");
    s.require(hop > 0 && hop <= most, "'hop_length' must be from 1 to 2^30");
    s.require(window_length > 0 && window_length <= size, "'win_length' must be from 1 to 'n_fft'");
    if (s.ok() && s.arity() == 2) {
      constexpr std::string_view rule = "the window must be a vector of 'win_length' elements";
      if (s.require(s[1].shape.rank == 1, rule)) s.agree(s[1].shape[0], window_length, rule);
    }
    return s.ok();
  }

  /// In the middle of a frame.
  constexpr auto window_of(const auto& call) const {
    const auto element = call[0].element_type();
    const auto given = call.arity() == 2 ? call[1]
                                         : broadcasted(constant_of(call.builder, 1, element),
                                                       Shape::of({window_length}));
    if (window_length == size) return given;
    const Index before = (size - window_length) / 2;
    return add_op<Pad>({{"widths", {before, size - window_length - before}}}, given, 0);
  }

  /// Where each element of [..., frames, size] lies in signals of this length.
  constexpr Symbol offsets(auto& builder, const auto& frames, const Extent& length) const {
    const auto last = frames.rank - 1;
    auto start = index_along(builder, frames, 1 << (last - 1)) * hop;
    if (last > 1) {
      start = start + index_along(builder, frames, all_axes(last - 1)) * length_of(builder, length);
    }
    return start + index_along(builder, frames, 1 << last);
  }
};

/// From [..., length] to [..., frequencies, frames, 2]. It also takes "pad_mode" and "onesided".
struct ShortTimeFourier : Composite<1, 2> {
  static constexpr std::string_view name = "stft";

  static constexpr TensorInfo infer(auto& s) {
    const auto framing = Framing::in(s.attributes);
    const auto mode = pad_mode(s.attributes);
    const bool is_onesided = s.attributes.integer("onesided", 1) != 0;
    auto shape = s[0].shape;
    s.require(shape.rank >= 1 && shape.rank <= max_rank - 2,
              "the signal must be [..., length], with at most 4 axes");
    if (!framing.check(s)) return {};
    const auto length = shape[shape.rank - 1];
    s.require(mode == "reflect" || mode == "constant" || mode == "replicate" || mode == "circular",
              "'pad_mode' must be reflect, constant, replicate or circular");
    if (mode != "constant" && framing.margin > 0) {
      Pad::check_margin(s, mode, length, Extent(framing.margin));
    }
    const auto whole = length + 2 * framing.margin;
    if (!s.require_at_least(whole, framing.size, "a frame must fit in the padded signal"))
      return {};
    shape[shape.rank - 1] = is_onesided ? framing.size / 2 + 1 : framing.size;
    shape.push((whole - framing.size) / framing.hop + 1);
    shape.push(2);
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const auto framing = Framing::in(call.attributes());
    const bool is_onesided = call.attributes().integer("onesided", 1) != 0;
    const auto signal = padded(call[0], pad_mode(call.attributes()), framing.margin);
    auto shape = signal.shape();
    const auto last = shape.rank;
    const auto length = shape[last - 1];
    shape[last - 1] = call.type().shape[last];
    shape.push(framing.size);
    auto frames = emit<Take>(signal, framing.offsets(call.builder, shape, length));
    frames = frames * framing.window_of(call);
    if (!is_onesided) frames = resized(unsqueezed(frames, last + 1), last + 1, 2);
    const auto kind = is_onesided ? FourierKind::from_real : FourierKind::forward;
    return transpose<-3, -2>(Fourier::of(frames, kind, last, framing.size, framing.is_normalized));
  }

 private:
  static constexpr auto pad_mode(auto&& attributes) {
    const auto mode = attributes.text("pad_mode");
    return mode.empty() ? "reflect" : mode;
  }

  static constexpr auto padded(auto x, auto mode, Index width) {
    if (width == 0) return x;
    if (mode == "constant") return add_op<Pad>({{"widths", {width, width}}}, x, 0);
    return add_op<Pad>({{"mode", mode}, {"widths", {width, width}}}, x);
  }
};

/// Its operand, the sum of a window's squares at each sample, once a call has made sure that none
/// is zero.
struct CheckEnvelope : Routine<1, true> {
  static constexpr std::string_view name = "check_envelope";
  static constexpr TensorInfo infer(auto& s) { return s[0]; }
  static constexpr Symbol differentiate(const auto& /*call*/, Symbol g, int /*operand*/) {
    return g;
  }
};

/// From [..., frequencies, frames, 2] to real signals, of this "length" unless that is 0.
struct InverseShortTimeFourier : Composite<1, 2> {
  static constexpr std::string_view name = "istft";

  static constexpr TensorInfo infer(auto& s) {
    const auto framing = Framing::in(s.attributes);
    const auto given = s.attributes.integers("length");
    const auto& from = s[0].shape;
    constexpr std::string_view rule = "the spectrum must be [..., frequencies, frames, 2]";
    s.require(from.rank >= 3, rule);
    s.require(given.size() <= 1 && (given.empty() || shape_fault(Shape::of(given)).empty()),
              "'length' must be one length");
    if (!framing.check(s)) return {};
    s.require(framing.hop <= framing.window_length, "'hop_length' cannot exceed 'win_length'");
    const auto last = from.rank - 3;
    s.agree(from[last + 2], 2, rule);
    if (from[last] != framing.size) {
      s.agree(from[last], framing.size / 2 + 1, "there must be n_fft / 2 + 1 or n_fft frequencies");
    }
    const auto frames = from[last + 1];
    s.require(frames.largest() <= INT32_MAX, "there must be fewer than 2^31 frames");
    if (!s.require_at_least(frames, 1, "there must be a frame")) return {};
    auto shape = from.without(6 << last);
    shape[last] = !given.empty() && given[0] != 0
                      ? given[0]
                      : (frames - 1) * framing.hop + (framing.size - 2 * framing.margin);
    return {s[0].element, shape};
  }

  static constexpr Symbol expand(const auto& call) {
    const auto framing = Framing::in(call.attributes());
    const auto last = call[0].rank() - 3;
    const auto length = call.type().shape[last];
    const auto spectra = resized(transpose<-3, -2>(call[0]), last + 1, framing.size / 2 + 1);
    const auto frames = Fourier::of(spectra, FourierKind::to_real, last + 1, framing.size,
                                    framing.is_normalized ? 1 : 2);
    const auto taper = framing.window_of(call);
    const auto squares = broadcasted(taper * taper, frames.shape().without(all_axes(last)));
    const auto envelope = emit<CheckEnvelope>(overlap_added(squares, framing, length));
    return resized(overlap_added(frames * taper, framing, length) / envelope, last, length);
  }

 private:
  /// At most `length` samples, from the end of the margin.
  static constexpr auto overlap_added(auto frames, const auto& framing, const auto& length) {
    auto& builder = frames.builder();
    const auto last = frames.rank() - 2;
    auto shape = frames.shape().without(2 << last);
    shape[last] = (shape[last] - 1) * framing.hop + framing.size;
    const auto sums =
        emit<AddAt>(broadcasted(constant_of(builder, 0, frames.element_type()), shape),
                    framing.offsets(builder, frames.shape(), shape[last]), frames);
    return narrowed(sums, last, framing.margin, min(shape[last] - framing.margin, length));
  }
};

/// The window at the positions in its operand, which are 0, 1, 2 and so on. Unless "periodic" is 0,
/// it is one of a window that is longer by a sample.
struct HannWindow : Composite<1> {
  static constexpr std::string_view name = "hann_window";

  static constexpr TensorInfo infer(auto& s) {
    s.attributes.integer("periodic");
    s.require_floating();
    s.require(s[0].shape.rank == 1, "the positions must be a vector");
    return s[0];
  }

  static constexpr Symbol expand(const auto& call) {
    const int shortfall = call.attributes().integer("periodic", 1) != 0 ? 0 : 1;
    const auto x = call[0];
    const auto count = cast_to(length_of(call.builder, x.shape()[0]), x.element_type());
    const auto sine = sin(x * (std::numbers::pi / (count - shortfall)));
    return where(count == 1, 1, sine * sine);
  }
};

using StftRoutines = OpList<CheckEnvelope>;
using StftOps = OpList<ShortTimeFourier, InverseShortTimeFourier, HannWindow>;

}  // namespace TENON_NAMESPACE::detail::ops

namespace TENON_NAMESPACE {

enum class PadMode : std::uint8_t { reflect, constant, replicate, circular };

/// The options of stft and istft.
struct Stft {
  int n_fft = 0;
  /// 0 stands for n_fft / 4.
  int hop_length = 0;
  /// 0 stands for n_fft. A shorter window lies in the middle of its frame.
  int win_length = 0;
  /// Frame t is centred on sample t * hop_length, and the signal is padded for that.
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  /// Both directions are divided by sqrt(n_fft).
  bool normalized = false;
  /// stft gives only the frequencies from 0 to n_fft / 2. istft takes either form.
  bool onesided = true;
  /// What istft cuts or pads its result to. 0 stands for the length that the frames span.
  Extent length = 0;
};

namespace detail {

template <PadMode Mode>
struct PadModeSetting {
  static constexpr NodeAttribute attribute() {
    constexpr std::string_view names[] = {"reflect", "constant", "replicate", "circular"};
    return {"pad_mode", names[int(Mode)]};
  }
};

template <class Op, Stft Options, class... Others>
constexpr auto by_frames(const auto&... operands) {
  return emit<With<Op, Setting<"n_fft", Options.n_fft>, Setting<"hop_length", Options.hop_length>,
                   Setting<"win_length", Options.win_length>, Setting<"center", Options.center>,
                   Setting<"normalized", Options.normalized>, Others...>>(operands...);
}

}  // namespace detail

/// The transforms of the overlapping frames of real signals, as [..., frequencies, frames, 2]. With
/// no window, it is all ones: `stft<{.n_fft = 400, .hop_length = 160}>(x, hann_window<float,
/// 400>)`.
template <Stft Options>
constexpr auto stft(const TensorExpression auto& x, const TensorExpression auto&... window) {
  using namespace detail;
  return by_frames<ops::ShortTimeFourier, Options, PadModeSetting<Options.pad_mode>,
                   Setting<"onesided", Options.onesided>>(x, window...);
}

/// The inverse of stft. A call throws DataError if there is a sample where all windows are zero.
template <Stft Options>
constexpr auto istft(const TensorExpression auto& x, const TensorExpression auto&... window) {
  using namespace detail;
  constexpr Extent length = remade(Options.length);
  return by_frames<ops::InverseShortTimeFourier, Options, Settings<"length", length>>(x, window...);
}

}  // namespace TENON_NAMESPACE
