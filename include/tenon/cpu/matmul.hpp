#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <tenon/cpu/gemm.hpp>
#include <tenon/cpu/gemm/small.hpp>
#include <tenon/cpu/loop/nest.hpp>
#include <tenon/cpu/loop/sharing.hpp>

namespace TENON_NAMESPACE::detail::cpu {

constexpr GemmSizes gemm_sizes(const Kernel& kernel, Sizes n) {
  return {kernel.extents[kernel.rank - 2].at(n), kernel.extents[kernel.rank - 1].at(n),
          kernel.depth.at(n)};
}

/// Enough scratch for every matmul of a schedule.
template <class Arch>
constexpr Index matmul_scratch_bytes(const auto& schedule) {
  Index bytes = 0;
  for (int i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (!kernel.is_matmul()) continue;
    const GemmSizes sizes = gemm_sizes(kernel, schedule.bounds());
    bytes = std::max(bytes, visit_floating(kernel.element, [&]<class T>(T /*zero*/) {
                       return gemm_scratch_bytes<Arch, T>(sizes);
                     }));
  }
  return bytes;
}

/// Factor 0 or 1 of a matmul, with no address yet.
template <class T>
constexpr MatrixRef<T> strides_of(const Kernel& kernel, const Layout& factor, Sizes n) {
  return {nullptr, factor.strides[kernel.rank - 2].at(n), factor.strides[kernel.rank - 1].at(n)};
}

/// Whether a factor is one matrix, the same in any call and at any position of the batch axes.
constexpr bool is_one_matrix(const Kernel& kernel, const Layout& factor) {
  const int row = kernel.rank - 2;
  for (int axis = 0; axis < row; ++axis) {
    if (!kernel.extents[axis].is(1) && !factor.strides[axis].is(0)) return false;
  }
  return factor.offset.is_static() && factor.strides[row].is_static() &&
         factor.strides[row + 1].is_static();
}

/// How a typed plan computes a matmul. All but the first are for small products of constant sizes.
enum class MatmulMethod : std::uint8_t { general, by_rows, by_packed_rows, by_dots };

/// A matmul as the small kernels see it.
template <class T>
struct SmallMatmul {
  MatmulMethod method = MatmulMethod::general;
  bool is_transposed = false;  // a single column is computed as a row, so the factors swap
  GemmSizes sizes{};
  MatrixRef<T> a{};
  MatrixRef<T> b{};
};

template <class Arch, class T>
constexpr SmallMatmul<T> as_small_matmul(const Kernel& kernel, const Layout* layouts) {
  using enum MatmulMethod;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const Size& extent = kernel.extents[axis];
    if (axis < kernel.rank - 2 ? !extent.is(1) : !extent.is_static()) return {};
  }
  if (!kernel.depth.is_static() || !layouts[2].offset.is_static()) return {};
  if (!is_one_matrix(kernel, layouts[0]) || !is_one_matrix(kernel, layouts[1])) return {};

  GemmSizes sizes = gemm_sizes(kernel, {});
  MatrixRef<T> a = strides_of<T>(kernel, layouts[0], {});
  MatrixRef<T> b = strides_of<T>(kernel, layouts[1], {});
  const bool is_transposed = sizes.columns == 1 && sizes.rows > 1;
  if (is_transposed) {
    std::swap(sizes.rows, sizes.columns);
    a = std::exchange(b, a.transposed()).transposed();
  }
  if (!is_small_product<Arch, T>(sizes)) return {};

  // Dots end in a sum across lanes. That is cheaper than packing b for one row, or than idle lanes.
  constexpr Index lanes = GemmBlocking<Arch, T>::lanes;
  const bool is_narrow = 2 * sizes.columns <= lanes && sizes.depth >= 2 * lanes;
  const bool packs_for_one_row = sizes.rows == 1 && (is_transposed || !kernel.is_steady(1));
  const bool has_rows = b.column_stride == 1 || sizes.columns == 1;
  const bool has_dots = a.column_stride == 1 && b.row_stride == 1;
  const MatmulMethod method = has_dots && (is_narrow || (packs_for_one_row && !has_rows)) ? by_dots
                              : has_rows                                                  ? by_rows
                                         : by_packed_rows;
  // Packing needs the scratch of the product as it was written.
  if (method == by_packed_rows && is_transposed) return {};
  return {method, is_transposed, sizes, a, b};
}

template <class Arch>
constexpr bool is_small_matmul(const Kernel& kernel, const Layout* layouts) {
  return kernel.is_matmul() && visit_floating(kernel.element, [&]<class T>(T /*zero*/) {
           return as_small_matmul<Arch, T>(kernel, layouts).method != MatmulMethod::general;
         });
}

/// Weights on the right are kept packed, if products would otherwise pack them at each call.
template <class Arch, class T>
constexpr Derivation packed_weights(const Kernel& kernel, const Layout* layouts, Sizes bounds) {
  using Blocking = GemmBlocking<Arch, T>;
  if (!kernel.is_steady(1) || !is_one_matrix(kernel, layouts[1])) return {};
  if (!kernel.depth.is_static() || !kernel.extents[kernel.rank - 1].is_static()) return {};
  const GemmSizes sizes = gemm_sizes(kernel, bounds);
  const MatrixRef<T> b = strides_of<T>(kernel, layouts[1], {});
  const bool gemm_packs = sizes.rows > 1 && sizes.columns > 1 && Blocking::packs_b(sizes, b);
  const Index elements = sizes.depth * round_up(sizes.columns, Blocking::lanes);
  const MatmulMethod method = as_small_matmul<Arch, T>(kernel, layouts).method;
  if (elements == 0 || (!gemm_packs && method != MatmulMethod::by_packed_rows)) return {};
  const Hash form = mix(layouts[1].offset.hash(), b.row_stride, b.column_stride, sizes.depth,
                        sizes.columns, kernel.element, Blocking::lanes, Blocking::panel_columns);
  return {1, form, elements * Blocking::element_bytes};
}

template <class Arch>
constexpr Derivation matmul_derivation(const auto& schedule, const Kernel& kernel) {
  const Layout* const layouts = &schedule.layouts[kernel.first_layout];
  return visit_floating(kernel.element, [&]<class T>(T /*zero*/) {
    return packed_weights<Arch, T>(kernel, layouts, schedule.bounds());
  });
}

/// The product of a matmul that `as_small_matmul` accepts, without its epilogue.
template <class Arch, class T, class Described>
TENON_INLINE void run_small_matmul(const Launch& launch) {
  constexpr const auto& d = Described::value;
  constexpr SmallMatmul<T> small = as_small_matmul<Arch, T>(d.kernel, d.layouts);
  constexpr GemmSizes sizes = small.sizes;
  constexpr int left = small.is_transposed ? 1 : 0;
  constexpr Index offsets[] = {d.layouts[left].offset.fixed, d.layouts[1 - left].offset.fixed,
                               d.layouts[2].offset.fixed};
  const MatrixRef<T> a{launch.address<T>(left) + offsets[0], small.a.row_stride,
                       small.a.column_stride};
  const MatrixRef<T> b{launch.address<T>(1 - left) + offsets[1], small.b.row_stride,
                       small.b.column_stride};
  T* const c = launch.address<T>(2) + offsets[2];

  using Product = SmallProduct<Arch, T, sizes.rows, sizes.columns, sizes.depth>;
  if constexpr (small.method == MatmulMethod::by_dots) {
    multiply_small_by_dots<Arch, sizes.rows, sizes.columns, sizes.depth>(a, b, c);
  } else if constexpr (small.method == MatmulMethod::by_rows) {
    Product::run(a, b, c);
  } else {
    const auto pack = [&](void* to) TENON_INLINE_LAMBDA { pack_whole<Arch>(b, sizes, to); };
    constexpr Derivation derivation = packed_weights<Arch, T>(d.kernel, d.layouts, {});
    const void* packed = launch.derived(derivation, pack);
    if (packed == nullptr) {
      pack(launch.scratch);
      packed = launch.scratch;
    }
    Product::run_packed(a, static_cast<const T*>(packed), c);
  }
}

/// The packed copy of the right factor, if the launch's Derivation asks for one. It may be null.
template <class Arch, class T>
const T* packed_factor(const Launch& launch) {
  return static_cast<const T*>(launch.derived([&](void* to) {
    MatrixRef<T> b = strides_of<T>(launch.kernel, launch.layout(1), launch.frame.n);
    b.data = launch.address<T>(1) + launch.layout(1).offset.fixed;
    pack_whole<Arch>(b, gemm_sizes(launch.kernel, launch.frame.n), to);
  }));
}

/// Whether the body can throw, or writes where its data tells it to.
TENON_SETUP inline bool needs_one_thread(const Launch& launch) {
  const Kernel& kernel = launch.kernel;
  return kernel.instruction_count > 0 && cost_of(kernel, launch.frame.schedule.body(kernel)) == 0;
}

/// One product for each position of the batch axes, on as many threads as they are worth. The body
/// gets each block of a product while that block is still in cache.
template <class Arch, class T>
class Matmuls {
 public:
  Matmuls(const Launch& launch, BodyRunner body, void* state)
      : sizes_(gemm_sizes(launch.kernel, launch.frame.n)),
        row_axis_(launch.kernel.rank - 2),
        body_(body),
        state_(state) {}

  void run(const Launch& launch) {
    Index products = 1;
    TENON_UNROLL(1)
    for (int axis = 0; axis < row_axis_; ++axis) products *= extent(launch, axis);
    if (products * sizes_.rows * sizes_.columns == 0) return;
    packed_b_ = packed_factor<Arch, T>(launch);

    // Threads take whole products where they can, and else cut one along its longer side. But
    // packed weights cost nothing to share, and rows then stay with one core from layer to layer.
    cuts_rows_ = sizes_.rows > sizes_.columns ||
                 (packed_b_ != nullptr && sizes_.rows >= 4 * Blocking::tile_rows * launch.threads);
    const Index length = cuts_rows_ ? sizes_.rows : sizes_.columns;
    slices_ = (length + slice() - 1) / slice();
    const Index volume = products * sizes_.rows * sizes_.columns * sizes_.depth;
    const Index work = launch.threads > 1 && needs_one_thread(launch) ? 0 : volume;
    share_out(launch, products * slices_, work,
              [this](const Launch& own, Interval slices) { run_slices(own, slices); });
  }

 private:
  using Blocking = GemmBlocking<Arch, T>;

  static constexpr int most_streams = 5;

  /// One product, as its epilogue sees it.
  struct Finisher {
    const Matmuls& owner;
    const Launch& launch;
    Box box{};
    MatrixRef<T> streams[most_streams]{};  // its other operands that have a row for each of c's
    int stream_count = 0;

    static void run(void* context, const Block& block) {
      Finisher& self = *static_cast<Finisher*>(context);
      const int row = self.owner.row_axis_;
      self.box.begin[row] = block.row_begin;
      self.box.end[row] = block.row_end;
      self.box.begin[row + 1] = block.column_begin;
      self.box.end[row + 1] = block.column_end;
      self.owner.body_(self.owner.state_, self.launch, self.box);
    }

    static void look_ahead(void* context, const Block& block, Lookahead& lookahead) {
      const Finisher& self = *static_cast<const Finisher*>(context);
      TENON_UNROLL(1)
      for (int i = 0; i < self.stream_count; ++i) {
        const MatrixRef<T>& stream = self.streams[i];
        lookahead.add(stream.data, block.row_begin * stream.row_stride + block.column_begin,
                      block.column_end - block.column_begin, block.row_end - block.row_begin,
                      stream.row_stride);
      }
    }

    TENON_SETUP void find_streams(const T* c) {
      stream_count = 0;
      for (const Instruction& line : launch.frame.schedule.body(launch.kernel)) {
        if (line.action != Action::load && line.action != Action::store) continue;
        if (line.element != element_type_of<T> || stream_count == most_streams) continue;
        const MatrixRef<T> matrix = owner.factor(launch, line.operand, box.begin);
        bool is_new = matrix.data != c && matrix.column_stride == 1 && matrix.row_stride != 0;
        for (int i = 0; i < stream_count; ++i) is_new = is_new && streams[i].data != matrix.data;
        if (is_new) streams[stream_count++] = matrix;
      }
    }
  };

  static Index extent(const Launch& launch, int axis) {
    return launch.kernel.extents[axis].at(launch.frame.n);
  }

  Index slice() const { return cuts_rows_ ? Blocking::lanes : Blocking::panel_columns; }

  T* start(const Launch& launch, int operand, const Index* at) const {
    const Layout& layout = launch.layout(operand);
    const Sizes n = launch.frame.n;
    Index offset = layout.offset.at(n);
    TENON_UNROLL(1)
    for (int axis = 0; axis < row_axis_; ++axis) offset += at[axis] * layout.strides[axis].at(n);
    return launch.address<T>(operand) + offset;
  }

  TENON_NOINLINE MatrixRef<T> factor(const Launch& launch, int operand, const Index* at) const {
    MatrixRef<T> matrix = strides_of<T>(launch.kernel, launch.layout(operand), launch.frame.n);
    if (sizes_.depth > 0) matrix.data = start(launch, operand, at);
    return matrix;
  }

  /// Slices are numbered through all the products.
  TENON_NOINLINE void run_slices(const Launch& launch, Interval slices) const {
    Finisher finisher{*this, launch};
    Epilogue epilogue;
    if (launch.kernel.instruction_count > 0)
      epilogue = {&Finisher::run, &finisher, &Finisher::look_ahead};
    Index* const at = finisher.box.begin;

    for (Index product = slices.begin / slices_; product * slices_ < slices.end; ++product) {
      Index rest = product;
      TENON_UNROLL(1)
      for (int axis = row_axis_ - 1; axis >= 0; --axis) {
        at[axis] = rest % extent(launch, axis);
        finisher.box.end[axis] = at[axis] + 1;
        rest /= extent(launch, axis);
      }
      const Index begin = (std::max)(slices.begin - product * slices_, Index{0}) * slice();
      const Index end = (slices.end - product * slices_) * slice();
      const Block part = cuts_rows_ ? Block{begin, (std::min)(end, sizes_.rows), 0, sizes_.columns}
                                    : Block{0, sizes_.rows, begin, (std::min)(end, sizes_.columns)};
      const MatrixTarget<T> c{start(launch, Kernel::product_operand, at), sizes_.columns};
      if (sizes_.rows * sizes_.columns > Blocking::l1_elements) finisher.find_streams(c.data);
      gemm_part<Arch, T>({sizes_, factor(launch, 0, at), factor(launch, 1, at), c, packed_b_}, part,
                         launch.scratch, epilogue);
    }
  }

  GemmSizes sizes_;
  int row_axis_;
  BodyRunner body_;
  void* state_;
  const T* packed_b_ = nullptr;
  bool cuts_rows_ = false;
  Index slices_ = 1;  // of one product
};

template <class Arch, class T>
TENON_NOINLINE void run_matmul(const Launch& launch, BodyRunner body, void* state) {
  Matmuls<Arch, T>(launch, body, state).run(launch);
}

}  // namespace TENON_NAMESPACE::detail::cpu
