#pragma once

#include <tenon/files/stored.hpp>
#include <tenon/import/common/symbols.hpp>
#include <tenon/import/onnx/import.hpp>
#include <tenon/import/onnx/model.hpp>

#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace TENON_NAMESPACE::detail::importing::onnx {

/// Settles the types of a model's inputs from the file and the options. All other shapes are
/// inferred from these, since the names that files give to lengths cannot be trusted.
class Inputs {
 public:
  Inputs(Builder& builder, const OnnxOptions& options) : builder_(&builder), options_(&options) {}

  /// A Symbol for each. Throws one error that lists all the sizes that have not been given.
  Symbols declare(const std::vector<const InputProto*>& inputs) {
    std::vector<Extents> shapes;
    std::set<std::string, std::less<>> names;
    for (const InputProto* input : inputs) {
      shapes.push_back(shape(*input));
      names.emplace(input->name);
    }
    require_known(options_->sizes, keys_, "size");
    require_known(options_->shapes, names, "input");
    require_known(options_->constants, names, "input");
    require(missing_.empty(),
            "the option sizes (SIZES or BOUNDS in CMake) needs a length or an upto<N> for ",
            listed(missing_));
    Symbols symbols;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      try {
        symbols.push_back(declare(*inputs[i], shapes[i]));
      } catch (const GraphError& error) {
        refuse("input ", in_quotes(inputs[i]->name), ": ", error.what());
      }
    }
    return symbols;
  }

 private:
  using Names = std::set<std::string, std::less<>>;

  static std::string listed(const Names& names) {
    constexpr std::size_t longest = 2000;
    std::string text;
    for (const std::string& name : names) {
      if (text.size() > longest) return text + ", ...";
      text.append(text.empty() ? "" : ", ").append(in_quotes(name));
    }
    return text.empty() ? "none" : text;
  }

  static void require_known(const auto& given, const Names& known, std::string_view kind) {
    for (const auto& [name, value] : given) {
      if (!known.contains(name))
        refuse("the model has no ", kind, " ", in_quotes(name), "; it has ", listed(known));
    }
  }

  Extents shape(const InputProto& input) {
    const auto whole = options_->shapes.find(input.name);
    const bool is_given = whole != options_->shapes.end();
    const std::string title = "input " + in_quotes(input.name);
    require(input.type != 0, title, " is not a tensor");
    require(is_given || input.has_shape, title,
            " has no shape in the file, so it needs one among the option shapes");
    require(input.axes.size() <= max_rank, title, " has over 6 axes");
    Extents lengths = is_given ? whole->second : Extents(input.axes.size());
    require(!input.has_shape || lengths.size() == input.axes.size(), title, " has ",
            input.axes.size(), " axes, not ", lengths.size());
    for (std::size_t i = 0; i < input.axes.size(); ++i) {
      const auto [length, name] = input.axes[i];
      if (length < 0) {
        const std::string key = key_of(spell(input.name, ":", i), name);
        if (!is_given) lengths[i] = size(key);
      } else {
        require(!is_given || lengths[i] == length, "axis ", i, " of ", title, " has length ",
                length, ", not ", lengths[i]);
        lengths[i] = length;
      }
    }
    return lengths;
  }

  /// An axis goes by its place if it is given so, or if its name only says that it is unknown.
  std::string key_of(const std::string& place, std::string_view name) {
    const bool is_named = !name.empty() && name != "?" && name != "-1" && name != "None";
    if (is_named) keys_.emplace(name);
    if (is_named && !options_->sizes.contains(place)) return std::string(name);
    keys_.insert(place);
    return place;
  }

  Extent size(const std::string& key) {
    const auto given = options_->sizes.find(key);
    if (given == options_->sizes.end()) {
      missing_.insert(key);
      return 1;
    }
    const Extent& length = given->second;
    if (length.size_name() != unnamed_size) return length;
    if (!identifiers_.contains(key)) identifiers_.emplace(key, identifier(key));
    return named_size(identifiers_.at(key), length.bound) * length.scale + length.fixed;
  }

  /// The end of the key, which is where such names differ, as an identifier. It is short, since a
  /// whole formula must be.
  std::string identifier(std::string_view key) {
    constexpr std::size_t longest = 20;
    std::string stem(key.substr(key.size() - std::min(key.size(), longest)));
    for (char& c : stem) c = length_of_name(std::string{'_', c}) == 2 ? c : '_';
    if (length_of_name(stem) == 0 || stem == unnamed_size || stem == "min") stem.insert(0, "_");
    std::string name = stem;
    while (!taken_.insert(name).second) name = spell(stem, "_", ++renamed_);
    return name;
  }

  Symbol declare(const InputProto& input, const Extents& lengths) {
    const TensorInfo type{element_of(input.type), shape_of(lengths)};
    const auto constant = options_->constants.find(input.name);
    if (constant == options_->constants.end()) {
      const std::string_view fault = leaf_fault(Role::input, input.name, type, {});
      require(fault.empty(), fault);
      return leaf(*builder_, Role::input, input.name, type, {});
    }
    require(type.shape.volume() == constant->second.size(),
            "its constant must have the elements of ", type);
    std::vector<ElementBits> bits;
    for (const double value : constant->second) {
      // The largest int64, which often stands for "no limit", is rounded up on its way to a double.
      const bool is_largest = type.element == ElementType::int64 && value == 0x1p63;
      const bool does_fit =
          visit_element(type.element, [value]<class T>(T /*zero*/) { return fits_in<T>(value); });
      require(does_fit || is_largest, "its constant does not fit ", type);
      bits.push_back(is_largest ? to_bits(std::numeric_limits<Index>::max(), type.element)
                                : to_bits(value, type.element));
    }
    return literal(*builder_, type, bits);
  }

  Builder* builder_;
  const OnnxOptions* options_;
  Names keys_;  // that the option sizes may have
  Names missing_;
  Names taken_;
  std::map<std::string, std::string> identifiers_;  // by key
  std::size_t renamed_ = 0;
};

}  // namespace TENON_NAMESPACE::detail::importing::onnx
