#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/argument.hpp>
#include <tenon/core/pmr.hpp>
#include <tenon/core/view.hpp>
#include <tenon/expr/operation.hpp>
#include <tenon/workspace/named_tensor.hpp>
#include <tenon/workspace/scratch.hpp>
#include <tenon/workspace/tensor_info.hpp>
#include <tenon/workspace/tensor_table.hpp>

namespace TENON_NAMESPACE {

class Graph;
struct OperatorDef;

namespace detail {

struct WorkspaceAccess;

/// What Workspace::create_graph keeps.
struct StoredGraph : Attachment {
  virtual void run(Workspace& ws, std::string_view include, std::string_view exclude,
                   int stream) = 0;
};

}  // namespace detail
}  // namespace TENON_NAMESPACE

namespace tenon {

/// Owns named tensors, which all its plans and graphs share.
class Workspace {
 public:
  TENON_PER_SET Workspace() = default;

  /// Variables, and the arenas of plans, are allocated from `resource`, which must outlive them.
  TENON_PER_SET TENON_LIGHT explicit Workspace(
      std::string name, pmr::memory_resource* resource = pmr::get_default_resource());

  /// A Workspace with no name, which allocates from `resource`.
  TENON_PER_SET explicit Workspace(pmr::memory_resource* resource) : Workspace({}, resource) {}
  TENON_PER_SET Workspace(Workspace&&) = default;
  TENON_PER_SET Workspace& operator=(Workspace&&) = default;
  TENON_PER_SET TENON_LIGHT ~Workspace();

  /// What messages call it.
  TENON_PER_SET const std::string& name() const { return table_.owner; }

  /// The names of its tensors, in order and without aliases. Merged ones count if `external`.
  TENON_PER_SET std::vector<std::string> tensors(bool external = true) const;

  /// Whether a tensor has this name or alias. Merged ones count if `external`.
  TENON_PER_SET bool has_tensor(std::string_view name, bool external = true) const {
    return table_.find(name, external) != nullptr;
  }

  /// Like get_tensor, but gives nothing if there is no such tensor.
  TENON_PER_SET std::optional<NamedTensor> try_get_tensor(std::string_view name,
                                                          bool external = true) {
    if (!has_tensor(name, external)) return std::nullopt;
    return get_tensor(name);
  }

  /// Throws WorkspaceError, which suggests near names, if there is none.
  TENON_PER_SET NamedTensor get_tensor(std::string_view name, bool external = true) {
    return NamedTensor(table_.get(name, external).variable);
  }

  /// The tensor of this name, which must have this type, or else a new one of zeros. It counts as a
  /// buffer until a plan declares it or a stored graph takes it as an input.
  template <TensorElement T>
  TENON_PER_SET NamedTensor create_tensor(std::string_view name,
                                          const std::vector<Extent>& shape = {}) {
    return create(name, detail::checked_type(name, detail::element_type_of<T>, shape));
  }

  /// Makes `alias` a second name for `target`, which may be an alias too, or not exist yet. Plans
  /// that exist keep their variables.
  TENON_PER_SET void set_alias(std::string_view target, std::string_view alias) {
    table_.set_alias(target, alias);
  }

  /// Restarts all random draws from this seed. Variables that exist keep their values.
  TENON_PER_SET void seed(std::uint64_t seed);

  /// Shares the tensors that `other` owns now, and their aliases, without copying. State stays
  /// apart. Names that are here already win, but a parameter may not hide a merged tensor.
  TENON_PER_SET void merge_from(const Workspace& other);

  /// Drops its tensors, aliases, graphs, cached operators and scratch, and forgets the files that
  /// were loaded. Plans and handles keep the tensors that they use.
  TENON_PER_SET void clear();

  /// `x_1`, `x_2`..., or `x`, `x_1`... if `zero_based`, with the suffix last. Each scope counts
  /// each `name + suffix` apart.
  TENON_PER_SET std::string unique_name(std::string_view name, std::string_view suffix = {},
                                        std::string_view scope = {}, bool zero_based = false);

  /// Scratch memory on a device, shared by all who ask for this name. It only grows, and growing
  /// moves it and drops its contents.
  template <Device D>
  TENON_PER_SET void* data(std::size_t bytes, std::string_view name = "BufferShared") {
    return data<std::uint8_t, D>(bytes, name);
  }

  /// Scratch memory on a device for `count` elements of T, shared by all who ask for this name.
  template <TensorElement T, Device D>
  TENON_PER_SET T* data(std::size_t count, std::string_view name = "BufferShared") {
    auto& scratch = scratch_[key_of(D::name, name)];
    if (!scratch) scratch = std::make_shared<detail::Scratch>();
    return static_cast<T*>(
        static_cast<detail::Scratch&>(*scratch).reserve<D>(count, sizeof(T), *resource_));
  }

  /// Compiles a graph whose inputs are tensors here, and returns the name it is stored under:
  /// `name`, or `name_1` and so on if that has been used. Needs <tenon/graph.hpp>.
  template <std::same_as<Graph> G, Device D = typename detail::DefaultDevice<G>::type>
  TENON_PER_SET std::string create_graph(const G& graph, std::string_view name = "graph",
                                         const D& device = {});

  /// Runs the ops of a stored graph whose types match `include` and do not match `exclude`, and
  /// stores the results under their nodes' names. An empty pattern is no filter. Each stream has
  /// its own arena and its own queue on an accelerator.
  TENON_PER_SET void run_graph(std::string_view name, std::string_view include = {},
                               std::string_view exclude = {}, int stream = 0);

  /// The names of its stored graphs, in order.
  template <class String = std::string>  // so that only a program that asks compiles the sort
  TENON_PER_SET std::vector<String> graphs() const {
    std::vector<String> names;
    for (const auto& graph : graphs_) names.emplace_back(graph.name.view());
    std::sort(names.begin(), names.end());
    return names;
  }

  /// Runs one op on named tensors, and stores its results. Needs <tenon/graph.hpp>.
  template <class Late = void, Device D = typename detail::DefaultDevice<Late>::type>
  TENON_PER_SET void run_operator(const OperatorDef& def, const D& device = {});

  /// A view of a variable, good until set_buffer moves it.
  /// It does not follow what an accelerator writes later: ask again.
  template <TensorElement T = float>
  TENON_PER_SET TensorView<T> value(std::string_view name) const {
    const detail::Variable& variable = get(name);
    if (variable.type.element != detail::element_type_of<T>) {
      table_.reject(detail::concatenate(
          "holds '", variable.name, "' as ", variable.type,
          ", so it must be read with value<T>(name) for that element type, not for ",
          detail::name_of(detail::element_type_of<T>)));
    }
    return {static_cast<const T*>(variable.view()), variable.type.shape.largest()};
  }

  /// A view of a typed leaf's variable, good until set_buffer moves it.
  template <detail::VariableLeaf Leaf>
  TENON_PER_SET TensorView<typename Leaf::value_type, Leaf::rank()> value(const Leaf& leaf) const {
    const detail::Variable& variable = get(leaf);
    return {static_cast<const typename Leaf::value_type*>(variable.view()),
            variable.type.shape.largest()};
  }

  /// Copies `values` into a variable. A plain number is converted to its element type.
  template <class Values>
  TENON_PER_SET void set(std::string_view name, const Values& values) {
    write(get(name), values);
  }

  /// Copies `values` into a typed leaf's variable.
  template <class Values>
  TENON_PER_SET void set(const detail::VariableLeaf auto& leaf, const Values& values) {
    write(get(leaf), values);
  }

  /// Copies a list of elements into a variable.
  template <TensorElement T>
  TENON_PER_SET void set(std::string_view name, std::initializer_list<T> values) {
    write(get(name), values);
  }

  /// Copies a list of elements into a typed leaf's variable.
  template <detail::VariableLeaf Leaf>
  TENON_PER_SET void set(const Leaf& leaf,
                         std::initializer_list<typename Leaf::value_type> values) {
    write(get(leaf), values);
  }

  /// From now on the variable is the caller's `memory`, with whatever that holds. The memory must
  /// outlive every call that uses the variable.
  template <detail::WritableTensor Memory>
  TENON_PER_SET void set_buffer(std::string_view name, Memory&& memory) {
    relocate(get(name), detail::argument_of(memory));
  }

  /// From now on a typed leaf's variable is the caller's `memory`, which must outlive its calls.
  template <detail::WritableTensor Memory>
  TENON_PER_SET void set_buffer(const detail::VariableLeaf auto& leaf, Memory&& memory) {
    relocate(get(leaf), detail::argument_of(memory));
  }

 private:
  friend struct detail::WorkspaceAccess;

  TENON_PER_SET static detail::Text key_of(std::string_view scope, std::string_view name) {
    return detail::concatenate(scope.size(), " ", scope, name);
  }

  TENON_PER_SET detail::Variable& get(std::string_view name) const {
    return *table_.get(name).variable;
  }

  template <detail::VariableLeaf Leaf>
  TENON_PER_SET detail::Variable& get(const Leaf& /*leaf*/) const {
    detail::Variable& variable = get(Leaf::Leaf::name.view());
    table_.require_type(variable, detail::OutputTypeOf<Leaf>::info);
    return variable;
  }

  TENON_PER_SET NamedTensor create(std::string_view alias, const detail::TensorInfo& type);

  TENON_PER_SET static void require_fit(const detail::Variable& variable,
                                        const detail::Argument& argument) {
    if (detail::Fit(variable.type.element, variable.type.shape.largest()).takes(argument)) return;
    detail::reject_argument(argument, detail::concatenate("variable '", variable.name, "'"),
                            variable.type);
  }

  template <class Values>
  TENON_PER_SET static void write(detail::Variable& variable, const Values& values) {
    const auto copy = [&variable](const detail::Argument& argument) {
      require_fit(variable, argument);
      variable.write(argument.data);
    };
    if constexpr (std::is_arithmetic_v<Values>) {
      if (!detail::fits(values, variable.type.element)) {
        detail::fail<DataError>(detail::concatenate("variable '", variable.name,
                                                    "': the value does not fit ", variable.type));
      }
      detail::visit_element(variable.type.element,
                            [&]<class T>(T /*zero*/) { copy(detail::argument_of(T(values))); });
    } else if constexpr (detail::HostTensor<const Values>) {
      copy(detail::argument_of(values));
    } else {
      static_assert(detail::HostTensor<const Values>,
                    "tenon: set takes a tensor in memory, a contiguous range or a number; "
                    "pass a lazy xtensor expression through xt::eval");
    }
  }

  TENON_PER_SET void relocate(detail::Variable& variable, const detail::Argument& memory) const;

  detail::TensorTable table_;
  pmr::memory_resource* resource_ = pmr::get_default_resource();
  std::uint64_t seed_ = 0;
  detail::NameMap<std::size_t> counters_;
  detail::Attachments scratch_;
  detail::Attachments graphs_;
  detail::Attachments operators_;
};

}  // namespace tenon
