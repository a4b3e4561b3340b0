#pragma once

#include <tenon/device/source/body.hpp>

namespace TENON_NAMESPACE::detail::device {

/// The kernel's axes from `first` on, as Body::write_inner wants them named.
inline Digits inner_axes(const Unit& unit, int first) {
  Digits digits = unit.axes(first, unit.kernel.rank);
  digits.back().name = "start";
  return digits;
}

/// Whether there is so much work that a thread should take a vector of it.
inline bool fills_device(const Unit& unit, const Count& count) {
  return count.at(unit.bounds) >= Index{vector_width} * unit.target.threads * unit.target.units;
}

/// A kernel with no reduced axes, or the epilogue of a product that is in memory already.
inline void write_map(Unit& unit) {
  const Body body(unit);
  const Digits axes = inner_axes(unit, 0);
  const Count count = volume_of(axes);
  const bool has_tail = !is_whole_vectors(axes.back().extent);
  const bool vector = fills_device(unit, count) && (!has_tail || axes.size() == 1);
  const int width = vector ? vector_width : 1;

  Writer out;
  out.line("const idx position = ((idx)GROUP_ID * $ + (idx)THREAD_ID) * $;",
           {unit.target.threads, width});
  out.line("if (position >= $) return;", {count});
  body.write_outer(out, 0);
  if (vector && has_tail) {
    out.open("if (position + $ > $)", {width, count});
    out.line("for (idx start = position; start < $; ++start)", {count});
    body.write_inner(out, outer_section(0), "true", false);
    out.line("return;");
    out.close();
  }
  out.split("position", axes);
  body.write_inner(out, outer_section(0), "true", vector);
  unit.add_function(out, Grid().times(count, unit.target.threads * width));
  body.finish();
}

}  // namespace TENON_NAMESPACE::detail::device
