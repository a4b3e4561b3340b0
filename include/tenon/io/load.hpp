#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/io/safetensors.hpp>
#include <tenon/io/stamp.hpp>
#include <tenon/ops/generate.hpp>
#include <tenon/runtime/workspace_access.hpp>

namespace tenon {

struct LoadOptions {
  /// Variables that the file lacks keep their values.
  bool allow_missing = false;
  /// Tensors for which there is no variable are skipped.
  bool allow_unexpected = false;
  /// From a name in the file to that of its variable. An empty result skips the tensor.
  std::function<std::string(const std::string&)> rename{};
};

namespace detail {

/// What a file of weights holds, whatever its format. Every tensor lies within the file.
struct Contents {
  std::map<std::string, StoredTensor> tensors;
  std::uint64_t data_offset = 0;
  Stamp stamp;
};

inline Contents safetensors_contents(ByteSource& source) {
  SafetensorsHeader header = read_safetensors_header(source);
  return {std::move(header.tensors), header.data_offset, Stamp::of(header.metadata, source)};
}

/// One load. It matches names and types, then reads every value, and only then changes anything.
class Loader {
 public:
  Loader(Workspace& ws, ByteSource source, Contents (&read)(ByteSource&),
         const LoadOptions& options)
      : ws_(&ws), source_(std::move(source)), file_(read(source_)), creates_(ws.tensors().empty()) {
    apply_names(options);
    if (!creates_) match_names(options);
    for (auto& [name, transfer] : transfers_) match_type(name, transfer);
    report();
  }

  void run() {
    std::vector<std::shared_ptr<Variable>> created;
    for (auto& [name, transfer] : transfers_) {
      if (creates_) {
        const Role role = file_.stamp.role_of(transfer.stored_name);
        created.push_back(WorkspaceAccess::make(*ws_, name, role, transfer.type,
                                                {random_fill(name, role), 0, 0}));
      } else {
        // Not from the Workspace's resource, which may never reuse what it is given back.
        transfer.staged = {transfer.type.largest_bytes(), *std::pmr::new_delete_resource()};
      }
      read_values(name, transfer, creates_ ? created.back()->overwrite() : transfer.staged.data());
    }
    report();

    WorkspaceAccess::add_undeclared(*ws_, created);
    if (file_.stamp.is_checkpoint) WorkspaceAccess::seed(*ws_) = file_.stamp.seed;
    for (const auto& [name, transfer] : transfers_) {
      Variable& variable = WorkspaceAccess::get(*ws_, name);
      if (!creates_) Region{transfer.staged.data(), variable.bytes}.copy_to(variable.overwrite());
      if (file_.stamp.is_checkpoint && variable.role == Role::state) {
        variable.seed = file_.stamp.seed_of(transfer.stored_name);
      }
    }
  }

 private:
  struct Transfer {
    std::string stored_name;
    const StoredTensor* stored;
    const Dtype* dtype;
    TensorInfo type;  // of the variable
    Allocation staged;
  };

  /// Marks the state of random ops, so that Workspace::seed reaches it before it is declared.
  static Fill random_fill(std::string_view name, Role role) {
    if (role != Role::state) return Fill::unspecified;
    if (name == ops::seed_variable) return Fill::seed;
    return name.starts_with("random.") && name.ends_with(".calls") ? Fill::draw_count
                                                                   : Fill::unspecified;
  }

  /// An optimiser called N is known by its state `N.lr`. Gives "N.", or nothing for other names.
  static std::string optimiser_prefix(const std::string& name, Role role) {
    return role == Role::state && name.ends_with(".lr") ? name.substr(0, name.size() - 2) : "";
  }

  void apply_names(const LoadOptions& options) {
    for (const auto& [stored_name, stored] : file_.tensors) {
      const std::string given = options.rename ? options.rename(stored_name) : stored_name;
      if (options.rename && given.empty()) continue;
      const std::string name(WorkspaceAccess::table(*ws_).resolve(given));
      // PyTorch writes tied weights under both names.
      if (name != given && !options.rename && file_.tensors.contains(name)) continue;
      const Dtype* dtype = find_dtype(&Dtype::safetensors, stored.dtype);
      const auto [at, is_new] =
          transfers_.emplace(name, Transfer{stored_name, &stored, dtype, {}, {}});
      if (is_new) continue;
      fault("ambiguous", name,
            ": both " + in_quotes(at->second.stored_name) + " and " + in_quotes(stored_name) +
                " are renamed to it");
    }
  }

  void match_names(const LoadOptions& options) {
    bool has_optimiser = false;
    for (const std::string& name : WorkspaceAccess::saved_names(*ws_)) {
      const Variable& variable = WorkspaceAccess::get(*ws_, name);
      has_optimiser = has_optimiser || !optimiser_prefix(name, variable.role).empty();
      const bool is_due = file_.stamp.is_checkpoint || variable.role != Role::state;
      if (is_due && !options.allow_missing && !transfers_.contains(name)) {
        fault("missing", name, concatenate(", ", variable.type));
      }
    }
    if (!has_optimiser) skip_training_state();
    std::erase_if(transfers_, [&](const auto& entry) {
      if (ws_->has_tensor(entry.first)) return false;
      if (!options.allow_unexpected) {
        fault("unexpected", entry.first, ", " + entry.second.stored->type_text());
      }
      return true;
    });
  }

  /// Drops the undeclared state of optimisers, and of random ops, which training alone may use.
  void skip_training_state() {
    std::set<std::string, std::less<>> prefixes{"random.", "power_iteration."};
    for (const auto& [name, transfer] : transfers_) {
      prefixes.insert(optimiser_prefix(name, file_.stamp.role_of(transfer.stored_name)));
    }
    std::erase_if(transfers_, [&](const auto& entry) {
      const std::string_view name = entry.first;
      if (ws_->has_tensor(name) || file_.stamp.role_of(entry.second.stored_name) != Role::state) {
        return false;
      }
      for (auto dot = name.find('.'); dot != std::string_view::npos;
           dot = name.find('.', dot + 1)) {
        if (prefixes.contains(name.substr(0, dot + 1))) return true;
      }
      return false;
    });
  }

  /// Sets `type` to that of a variable made for the tensor. Returns why none can be, or nothing.
  static std::string_view natural_type(const Transfer& transfer, TensorInfo& type) {
    if (transfer.dtype == nullptr) return "Tenon cannot read that element type";
    if (transfer.stored->shape.size() > max_rank) return "a tensor has at most 6 axes";
    type.element = transfer.dtype->element;
    for (const std::size_t extent : transfer.stored->shape) type.shape.push(extent);
    return shape_fault(type.shape);
  }

  void match_type(const std::string& name, Transfer& transfer) {
    const std::string found = ": the file has " + transfer.stored->type_text();
    TensorInfo type{};
    if (const std::string_view obstacle = natural_type(transfer, type); !obstacle.empty()) {
      fault("unsupported", name, concatenate(found, ", and ", obstacle));
      return;
    }
    transfer.type = creates_ ? type : WorkspaceAccess::get(*ws_, name).type;
    const bool same_shape = type.shape == transfer.type.shape;
    if (same_shape && is_floating(type.element) == is_floating(transfer.type.element)) return;
    fault(same_shape ? "wrong type" : "wrong shape", name,
          concatenate(found, ", the workspace ", transfer.type));
  }

  void read_values(const std::string& name, const Transfer& transfer, void* into) {
    const std::string misfit = visit_element(transfer.type.element, [&]<class T>(T /*zero*/) {
      const std::span values{static_cast<T*>(into),
                             std::size_t(transfer.type.shape.largest_volume())};
      return source_.elements(file_.data_offset + transfer.stored->offsets[0], *transfer.dtype,
                              std::endian::little, values, name_of(transfer.type.element));
    });
    if (!misfit.empty()) fault("out of range", name, ": " + misfit);
  }

  void fault(std::string_view kind, std::string_view name, std::string_view details) {
    faults_.append("\n  ").append(kind).append(" ").append(in_quotes(name)).append(details);
  }

  void report() const {
    if (!faults_.empty()) {
      source_.reject("does not match workspace " + in_quotes(ws_->name()) + ":" + faults_);
    }
  }

  Workspace* ws_;
  ByteSource source_;
  Contents file_;
  bool creates_;
  std::map<std::string, Transfer> transfers_;  // by the variable's name
  std::string faults_;
};

}  // namespace detail

/// Fills the variables of `ws` from a safetensors file or, if it has none, creates them all.
///
/// Throws FileError, and changes nothing, if the file is malformed or does not match. The message
/// lists every tensor that is missing, unexpected or of another shape.
inline void load(Workspace& ws, const std::filesystem::path& path,
                 const LoadOptions& options = {}) {
  detail::Loader{ws, detail::ByteSource{path}, detail::safetensors_contents, options}.run();
}

/// The same from the content of such a file, which is copied and needs no alignment.
inline void load(Workspace& ws, std::span<const unsigned char> content,
                 const LoadOptions& options = {}) {
  detail::Loader{ws, detail::ByteSource{content}, detail::safetensors_contents, options}.run();
}

inline void load(Workspace& ws, std::span<const std::byte> content,
                 const LoadOptions& options = {}) {
  load(ws, std::span{reinterpret_cast<const unsigned char*>(content.data()), content.size()},
       options);
}

}  // namespace tenon
