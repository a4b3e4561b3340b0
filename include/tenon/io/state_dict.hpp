#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/files/byte_source.hpp>
#include <tenon/io/pickle.hpp>

// The pickle within a file of torch.save. It says where in the archive each tensor's elements are.
namespace TENON_NAMESPACE::detail {

/// A tensor whose elements lie in a member of an archive. All numbers count elements.
struct StridedTensor {
  std::string member;
  const Dtype* dtype;
  std::size_t offset;
  std::vector<std::size_t> shape;
  std::vector<std::size_t> strides;
};

class StateDictReader {
  using Value = Pickle::Value;
  using enum Pickle::Kind;

 public:
  /// The tensors by name. Those within further containers have the keys on the way, joined by dots.
  /// Numbers and text are passed over. Errors name `file`.
  static std::map<std::string, StridedTensor> read(std::string_view content, std::string file) {
    StateDictReader reader(content, std::move(file));
    const Value& root = reader.pickle_.root();
    if (root.kind != dict) reader.pickle_.reject("it holds no dict of tensors");
    reader.visit(root, "", 0);
    return std::move(reader.tensors_);
  }

 private:
  static constexpr int deepest = 32;
  static constexpr std::size_t most_name_bytes = std::size_t{64} << 20;

  static constexpr std::string_view rebuild_tensor = "torch._utils._rebuild_tensor_v2";
  static constexpr std::string_view rebuild_parameter = "torch._utils._rebuild_parameter";
  static constexpr std::string_view rebuild_parameter_with_state =
      "torch._utils._rebuild_parameter_with_state";

  /// These are made by a call, whose one argument is their content.
  static constexpr std::string_view containers[] = {"collections.Counter", "torch.Size"};

  static constexpr std::pair<std::string_view, std::string_view> storages[] = {
      {"torch.FloatStorage", "F32"}, {"torch.DoubleStorage", "F64"},
      {"torch.HalfStorage", "F16"},  {"torch.BFloat16Storage", "BF16"},
      {"torch.LongStorage", "I64"},  {"torch.IntStorage", "I32"},
      {"torch.ShortStorage", "I16"}, {"torch.CharStorage", "I8"},
      {"torch.ByteStorage", "U8"},   {"torch.BoolStorage", "BOOL"}};

  static std::vector<std::string_view> known_globals() {
    std::vector<std::string_view> all{"collections.OrderedDict", rebuild_tensor, rebuild_parameter,
                                      rebuild_parameter_with_state};
    for (const std::string_view container : containers) all.push_back(container);
    for (const auto& storage : storages) all.push_back(storage.first);
    return all;
  }

  StateDictReader(std::string_view content, std::string file)
      : pickle_(content, known_globals(), std::move(file)) {}

  /// A container may be reached by many ways, so the names are what is limited.
  void visit(const Value& value, const std::string& name, int depth) {
    constexpr std::size_t least_bytes = 32;
    name_bytes_ += least_bytes + name.size();
    if (depth > deepest) pickle_.reject("its containers nest more than 32 deep, or in a cycle");
    if (name_bytes_ > most_name_bytes) pickle_.reject("the names of its values pass 64 MiB");
    const auto visit_item = [&](std::string_view key, std::size_t item) {
      visit(pickle_[item], (depth == 0 ? "" : name + '.').append(key), depth + 1);
    };
    const std::vector<std::size_t>& items = value.items;
    if (value.kind == sequence || std::ranges::count(containers, value.text) > 0) {
      for (std::size_t i = 0; i < items.size(); ++i) visit_item(std::to_string(i), items[i]);
    } else if (value.kind == dict) {
      for (std::size_t i = 0; i < items.size(); i += 2) {
        const Value& key = pickle_[items[i]];
        if (key.kind != text && key.kind != integer) {
          pickle_.reject("a key in " + in_quotes(name) + " is neither text nor an integer");
        }
        visit_item(key.kind == text ? std::string(key.text) : std::to_string(key.integer),
                   items[i + 1]);
      }
    } else if (value.kind == call || value.kind == persistent || value.kind == global) {
      if (!tensors_.emplace(name, tensor_of(value, name)).second) {
        pickle_.reject("it has two tensors named " + in_quotes(name));
      }
    }
  }

  /// From `_rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks, flags)`, whose
  /// storage is `("storage", type, key, device, length)`.
  StridedTensor tensor_of(const Value& given, const std::string& name) const {
    const auto require = [&](bool holds) {
      if (!holds) pickle_.reject(in_quotes(name) + " is not a plain tensor");
    };
    const auto item = [&](const Value& of, std::size_t i, Pickle::Kind kind) -> const Value& {
      require(i < of.items.size() && pickle_[of.items[i]].kind == kind);
      return pickle_[of.items[i]];
    };
    const auto count = [&](const Value& of, std::size_t i) {
      require(std::in_range<std::size_t>(item(of, i, integer).integer));
      return std::size_t(item(of, i, integer).integer);
    };
    const auto counts = [&](const Value& list) {
      require(list.items.size() <= max_stored_rank);
      std::vector<std::size_t> all(list.items.size());
      for (std::size_t i = 0; i < all.size(); ++i) all[i] = count(list, i);
      return all;
    };

    const Value& rebuilt = given.text.starts_with(rebuild_parameter) ? item(given, 0, call) : given;
    require(rebuilt.kind == call && rebuilt.text == rebuild_tensor);
    // The flags mark a tensor that is yet to be negated or conjugated.
    require(rebuilt.items.size() <= 6 || item(rebuilt, 6, dict).items.empty());
    const Value& storage = item(rebuilt, 0, persistent);
    const auto* const type = std::ranges::find(storages, item(storage, 1, global).text,
                                               [](const auto& each) { return each.first; });
    require(type != std::end(storages) && item(storage, 2, text).text.size() <= 255);
    StridedTensor tensor{std::string(item(storage, 2, text).text),
                         find_dtype(&Dtype::safetensors, type->second), count(rebuilt, 1),
                         counts(item(rebuilt, 2, sequence)), counts(item(rebuilt, 3, sequence))};
    require(tensor.shape.size() == tensor.strides.size());
    return tensor;
  }

  Pickle pickle_;
  std::map<std::string, StridedTensor> tensors_;
  std::size_t name_bytes_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
