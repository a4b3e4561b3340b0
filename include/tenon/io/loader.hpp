#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/pmr.hpp>
#include <tenon/io/checksum.hpp>
#include <tenon/io/contents.hpp>
#include <tenon/io/load_checks.hpp>
#include <tenon/io/weights.hpp>
#include <tenon/ops/random.hpp>
#include <tenon/workspace/step_counts.hpp>
#include <tenon/workspace/workspace_access.hpp>

namespace TENON_NAMESPACE::detail {

/// One load. It matches names and types, then reads every value, and only then changes anything
/// that it could not put back.
class Loader {
 public:
  Loader(Workspace& ws, Contents file, const LoadOptions& options)
      : ws_(&ws), file_(std::move(file)), options_(&options), creates_(!has_weights(ws)) {
    apply_names();
    share_step_counts();
    find_missing();
    place_undeclared();
    for (auto& [name, transfer] : transfers_) match_type(name, transfer);
    if (!file_.stamp.foldings.empty()) find_folded_weights();
    report();
  }

  void run() {
    Entries created;
    Entries held;
    Overwritten overwritten;
    for (auto& [name, transfer] : transfers_) {
      if (transfer.target == Target::existing) {
        Variable& variable = *table().get(name).variable;
        if (variable.can_start_again()) {
          overwritten.variables.push_back(&variable);
          read_values(name, transfer, variable.overwrite());
          continue;
        }
        // The write asks for this, which throws if an original was lost on its accelerator.
        if (const Formula* formula = variable.formula()) formula->version();
        transfer.staged =
            allocate_tensor(name, transfer.type, *pmr::new_delete_resource(), Zeroed::no);
        read_values(name, transfer, transfer.staged.data());
      } else {
        const Entry entry = make_entry(name, transfer);
        read_values(name, transfer, entry.variable->overwrite());
        entry.variable->publish();
        (transfer.target == Target::held ? held : created).emplace(name, entry);
      }
    }
    report();

    overwritten.variables.clear();
    record_file();
    if (!file_.stamp.is_checkpoint || options_->allow_missing) held.merge(table().held);
    table().held = std::move(held);
    table().add(created);
    if (file_.stamp.is_checkpoint) WorkspaceAccess::seed(*ws_) = file_.stamp.seed;
    // Variables that follow others go first, so that the file's originals have the last word.
    for (const bool follows : {true, false}) {
      for (const auto& [name, transfer] : transfers_) {
        if (transfer.target != Target::existing) continue;
        Entry& entry = table().entries.find(name)->second;
        if (entry.variable->has_formula() == follows) commit(transfer, entry);
      }
    }
    for (auto& [name, formula] : folded_) {
      std::move(formula).follow_in(table());
      // In a file that is as it was saved, the copy is up to date, or was set on purpose.
      Variable& copy = *table().get(name).variable;
      if (transfers_.at(name).stored->checksum) copy.keep_value();
      copy.read();  // now, and not in a first call
    }
  }

 private:
  /// Where a tensor goes: to a variable that exists, to a new one, or to TensorTable::held.
  enum class Target { existing, created, held };

  struct Transfer {
    std::string stored_name;
    const StoredTensor* stored;
    const Dtype* dtype;
    Role role;  // in the file
    Target target = Target::existing;
    TensorInfo type{};  // of the variable
    Allocation staged{};
  };

  /// Weights that were still as their initialisers made them are read in place, which halves the
  /// memory of a first load. If the load fails, they are made again.
  struct Overwritten {
    std::vector<Variable*> variables;

    ~Overwritten() {
      for (Variable* variable : variables) variable->initialize();
    }
  };

  void commit(const Transfer& transfer, Entry& entry) const {
    Variable& variable = *entry.variable;
    if (transfer.staged.data() == nullptr) {
      variable.publish();
      return;
    }
    variable.write(transfer.staged.data());
    if (!file_.stamp.is_checkpoint || variable.role != Role::state) return;
    variable.seed = file_.stamp.seed_of(transfer.stored_name);
    entry.is_strict_state = !options_->allow_unexpected;
  }

  static bool has_weights(const Workspace& ws) {
    return std::ranges::any_of(WorkspaceAccess::table(ws).entries, [](const auto& entry) {
      return !entry.second.is_transient() && entry.second.variable->role != Role::state;
    });
  }

  TensorTable& table() const { return WorkspaceAccess::table(*ws_); }

  /// Marks the state of random ops, so that Workspace::seed reaches it before it is declared.
  static Fill random_fill(std::string_view name, Role role) {
    if (role != Role::state) return Fill::unspecified;
    if (name == ops::seed_variable) return Fill::seed;
    return name.starts_with("random.") && name.ends_with(".calls") ? Fill::draw_count
                                                                   : Fill::unspecified;
  }

  Entry make_entry(const std::string& name, const Transfer& transfer) const {
    const Role role = transfer.role;
    const bool is_resumed = file_.stamp.is_checkpoint && role == Role::state;
    const auto seed =
        is_resumed ? file_.stamp.seed_of(transfer.stored_name) : WorkspaceAccess::seed(*ws_);
    // The Workspace's resource may never reuse what it is given back.
    auto& resource = transfer.target == Target::held ? *pmr::new_delete_resource()
                                                     : WorkspaceAccess::resource(*ws_);
    return {.variable = std::make_shared<Variable>(name, role, transfer.type,
                                                   Initializer{random_fill(name, role), 0, 0}, seed,
                                                   resource, Zeroed::no),
            .is_merged = false,
            .is_undeclared = true,
            .is_strict_state = is_resumed && !options_->allow_unexpected};
  }

  void apply_names() {
    const auto& rename = options_->rename;
    for (const auto& [stored_name, stored] : file_.tensors) {
      const std::string given = rename ? rename(stored_name) : stored_name;
      if (rename && given.empty()) {
        skipped_.push_back(stored_name);
        continue;
      }
      const std::string name(table().resolve(given));
      // PyTorch writes tied weights under both names.
      if (name != given && !rename && file_.tensors.contains(name)) {
        if (!are_equal(stored, file_.tensors.at(name))) {
          fault("ambiguous", name,
                ": the file has other values under its alias " + in_quotes(given));
        }
        continue;
      }
      const Dtype* dtype = find_dtype(&Dtype::safetensors, stored.dtype);
      const auto [at, is_new] = transfers_.emplace(
          name, Transfer{stored_name, &stored, dtype, file_.stamp.role_of(stored_name)});
      if (is_new) continue;
      fault("ambiguous", name,
            ": both " + in_quotes(at->second.stored_name) + " and " + in_quotes(stored_name) +
                " are renamed to it");
    }
  }

  static bool are_equal(const StoredTensor& a, const StoredTensor& b) {
    if (a.dtype != b.dtype || a.shape != b.shape) return false;
    return a.checksum && b.checksum ? a.checksum == b.checksum : a.bytes() == b.bytes();
  }

  /// Gives each declared count of Adam's that the file lacks the file's one count for all.
  void share_step_counts() {
    const auto has_state = [this](std::string_view name) {
      const auto found = transfers_.find(std::string(name));
      return found != transfers_.end() && found->second.role == Role::state;
    };
    for (const std::string_view name : declared_state(table())) {
      const Text source = shared_step_count(name, has_state);
      if (source.empty()) continue;
      const Transfer& total = transfers_.at(std::string(source.view()));
      transfers_.emplace(name, Transfer{total.stored_name, total.stored, total.dtype, total.role});
    }
  }

  void find_missing() {
    for (const auto& [name, entry] : table().entries) {
      const Variable& variable = *entry.variable;
      const bool is_state = variable.role == Role::state;
      if (transfers_.contains(name) || (is_state && !file_.stamp.is_checkpoint)) continue;
      if (entry.is_transient() || variable.has_formula()) continue;
      (is_state ? lacks_state_ : lacks_weights_) = true;
      if (!options_->allow_missing) fault("missing", name, concatenate(", ", variable.type));
    }
  }

  /// Decides, for each tensor that has no variable, whether it is created, held or unexpected.
  void place_undeclared() {
    const NameSet declared = declared_state(table());
    NameSet known = declared;
    for (const auto& [name, transfer] : transfers_) {
      if (transfer.role == Role::state) known.insert(name);
    }
    // Where declared state is missing, the state that is left over may be its other name.
    const bool holds_state = !lacks_state_ || options_->allow_missing;
    std::vector<std::string> unexpected;
    for (auto& [name, transfer] : transfers_) {
      if (ws_->has_tensor(name)) continue;
      transfer.target = creates_ ? Target::created : Target::held;
      if (transfer.role == Role::state) {
        const std::string_view rate = owning_rate(name, known);
        const bool is_foreign =
            declared.contains(rate) && StateName(name, rate).is_foreign(declared);
        if (holds_state && !is_foreign) continue;
      } else {
        if (creates_) continue;
        skipped_.push_back(name);
        skips_weights_ = true;
      }
      unexpected.push_back(name);
      if (!options_->allow_unexpected)
        fault("unexpected", name, ", " + transfer.stored->type_text());
    }
    for (const std::string& name : unexpected) transfers_.erase(name);
  }

  /// A copy that is loaded with all its originals follows them, even where its graph never comes.
  void find_folded_weights() {
    std::map<std::string_view, std::string> loaded_as{{"", ""}};
    for (const auto& [name, transfer] : transfers_) {
      if (transfer.target != Target::held) loaded_as.emplace(transfer.stored_name, name);
    }
    for (auto [stored_name, folding] : file_.stamp.foldings) {
      const auto is_loaded = [&](const auto& operand) { return loaded_as.contains(operand.name); };
      const auto copy = loaded_as.find(stored_name);
      if (copy == loaded_as.end() || copy->second.empty() ||
          !std::ranges::all_of(folding.operands, is_loaded))
        continue;
      const std::string& name = copy->second;
      for (auto& operand : folding.operands) operand.name = loaded_as.at(operand.name);
      if (const TensorInfo& type = transfers_.at(name).type; folding.suits(type)) {
        folded_.try_emplace(name, name, type, std::move(folding));
      } else {
        fault("malformed", name, ": the metadata does not say how it was folded");
      }
    }
  }

  /// Unless declared variables took all the file's weights, the model may be yet to come, and must
  /// then be checked against the file. A file that fills every weight supersedes earlier ones.
  void record_file() {
    bool awaits_model = creates_ || skips_weights_;
    StrictFile loaded{Text(file_.file), {}};
    for (const auto& [name, transfer] : transfers_) {
      if (transfer.role == Role::state) continue;
      loaded.names.push(Text(name));
      awaits_model = awaits_model || table().get(name).is_undeclared;
    }
    for (const std::string& name : skipped_) loaded.names.push(Text(name));
    if (!lacks_weights_) table().strict_files = {};
    if (awaits_model && !options_->allow_missing) table().require_weights_from(loaded);
    table().check_against_files = check_against_files;
  }

  /// Sets `type` to that of a variable made for the tensor. Returns why none can be, or nothing.
  std::string_view natural_type(const Transfer& transfer, TensorInfo& type) const {
    if (transfer.dtype == nullptr) return "Tenon cannot read that element type";
    if (transfer.stored->shape.size() > max_rank) return "a tensor has at most 6 axes";
    const bool is_kept = options_->keep_types || file_.stamp.roles.contains(transfer.stored_name);
    type.element = is_kept ? exact_element(*transfer.dtype) : transfer.dtype->element;
    for (const std::size_t extent : transfer.stored->shape) type.shape.push(extent);
    return shape_fault(type.shape);
  }

  void match_type(const std::string& name, Transfer& transfer) {
    const auto found = [&] { return ": the file has " + transfer.stored->type_text(); };
    TensorInfo type{};
    if (const std::string_view obstacle = natural_type(transfer, type); !obstacle.empty()) {
      fault("unsupported", name, concatenate(found(), ", and ", obstacle));
      return;
    }
    transfer.type =
        transfer.target == Target::existing ? WorkspaceAccess::get(*ws_, name).type : type;
    const bool same_shape = type.shape == transfer.type.shape;
    if (same_shape && is_real(type.element) == is_real(transfer.type.element)) return;
    fault(same_shape ? "wrong type" : "wrong shape", name,
          concatenate(found(), ", the workspace ", transfer.type));
  }

  void read_values(const std::string& name, const Transfer& transfer, void* into) {
    const StoredTensor& stored = *transfer.stored;
    Xxh64 hash;
    const std::string misfit = visit_element(transfer.type.element, [&]<class T>(T /*zero*/) {
      const std::span values{static_cast<T*>(into),
                             std::size_t(transfer.type.shape.largest_volume())};
      return stored.source->elements(stored.offsets[0], *transfer.dtype, std::endian::little,
                                     values, name_of(transfer.type.element),
                                     stored.checksum ? &hash : nullptr);
    });
    if (stored.checksum && hash.digest() != *stored.checksum) {
      reject_damaged(*stored.source, "tensor " + in_quotes(transfer.stored_name));
    }
    if (!misfit.empty()) fault("out of range", name, ": " + misfit);
  }

  void fault(std::string_view kind, std::string_view name, std::string_view details) {
    faults_.append("\n  ").append(kind).append(" ").append(in_quotes(name)).append(details);
  }

  void report() const {
    if (faults_.empty()) return;
    fail_file(file_.file, "does not match workspace " + in_quotes(ws_->name()) + ":" + faults_);
  }

  Workspace* ws_;
  Contents file_;
  const LoadOptions* options_;
  bool creates_;
  bool lacks_weights_ = false;  // the file, of those that the Workspace has
  bool lacks_state_ = false;
  bool skips_weights_ = false;                 // as unexpected
  std::map<std::string, Transfer> transfers_;  // by the variable's name
  std::vector<std::string> skipped_;           // by `rename`, or as unexpected weights
  std::map<std::string, FoldedWeight> folded_;
  std::string faults_;
};

}  // namespace TENON_NAMESPACE::detail
