#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <tenon/plan/call_binder.hpp>

namespace TENON_NAMESPACE::detail {

/// The usual call of a small typed program of fixed sizes, which can take less time to run than
/// CallBinder takes to prepare it. Here every size and offset is a constant. Whatever is unusual,
/// such as a wrong size or an alias, is left to CallBinder.
template <class Program>
class FastCall {
  static constexpr const auto& schedule = Program::staged;
  static constexpr int buffer_count = schedule.buffers.size();

 public:
  static constexpr bool is_possible =
      schedule.is_static() && buffer_count <= 32 && schedule.limits.arena_bytes <= 16 * 1024;

  /// Whether the call is a usual one. The arguments are those of CallBinder::accept, as arrays.
  TENON_INLINE bool accept(const CallBinder& binder, const auto& inputs, const auto& targets) {
    std::byte* const base = binder.arena();
    if (base == nullptr || !binder.has_values() || !all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
          return place<Id>(base, inputs, targets);
        })) {
      return false;
    }
    // After the arguments, since the compiler forgets what it knows of them at an atomic load.
    const auto* const variables = binder.variables().begin();
    all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
      if constexpr (storage<Id> == Storage::variable) {
        addresses_[Id] = const_cast<void*>(variables[Id]->read());
      }
      return true;
    });
    constexpr Index arena_bytes = schedule.limits.arena_bytes;
    const Region arena{base, arena_bytes};
    return all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
      return !is_given<Id>(targets) || (!region<Id>().overlaps(arena) && stands_apart<Id>(targets));
    });
  }

  /// Runs the accepted call. A kernel that throws does so before any variable is written.
  TENON_INLINE void run(const CallBinder& binder, auto& executor) const {
    if constexpr (schedule.limits.has_checks) {
      run_in_arena(binder, executor);
    } else {
      executor.run(Frame{binder.schedule(), addresses_, {}, binder.variables().begin(), 0});
    }
    all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
      if constexpr (storage<Id> == Storage::variable && is_written<Id>) {
        binder.variables()[Id]->publish();
      }
      return true;
    });
  }

  template <std::size_t Output>
  TENON_INLINE const void* result() const {
    constexpr int id = schedule.outputs[int(Output)];
    return addresses_[id];
  }

 private:
  template <int Id>
  static constexpr Storage storage = schedule.buffers[Id].storage;

  template <int Id>
  static constexpr bool is_written = storage<Id> == Storage::output || schedule.buffers[Id].written;

  template <int Id>
  static constexpr Fit fit{schedule.type(Id).element, schedule.type(Id).shape.at({})};

  /// Which input or output a buffer is.
  template <int Id>
  static constexpr std::size_t position = [] {
    int at = 0;
    if (storage<Id> == Storage::output) {
      while (schedule.outputs[at] != Id) ++at;
    } else {
      for (int id = 0; id < Id; ++id) at += schedule.buffers[id].storage == Storage::input ? 1 : 0;
    }
    return std::size_t(at);
  }();

  /// Unless told, g++ takes what follows so many tests to be rare, and gives it few registers.
  TENON_INLINE static bool all_buffers(const auto& test) {
    return [&]<int... Id>(std::integer_sequence<int, Id...>) TENON_INLINE_LAMBDA {
      return (TENON_EXPECTED(test.template operator()<Id>()) && ...);
    }(std::make_integer_sequence<int, buffer_count>{});
  }

  /// A call that may throw leaves the caller's memory alone until it has ended.
  TENON_INLINE void run_in_arena(const CallBinder& binder, auto& executor) const {
    void* places[buffer_count + 1];
    all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
      constexpr Index offset = schedule.buffers[Id].offset;
      places[Id] = storage<Id> == Storage::output ? binder.arena() + offset : addresses_[Id];
      return true;
    });
    executor.run(Frame{binder.schedule(), places, {}, binder.variables().begin(), 0});
    all_buffers([&]<int Id>() TENON_INLINE_LAMBDA {
      if constexpr (storage<Id> == Storage::output) {
        constexpr Index bytes = fit<Id>.bytes();
        if (places[Id] != addresses_[Id]) Region{places[Id], bytes}.copy_to(addresses_[Id]);
      }
      return true;
    });
  }

  /// Whether a buffer is in the caller's memory.
  template <int Id>
  TENON_INLINE static bool is_given([[maybe_unused]] const auto& targets) {
    if constexpr (storage<Id> == Storage::output) {
      return std::get<position<Id>>(targets) != nullptr;
    } else {
      return storage<Id> == Storage::input;
    }
  }

  template <int Id>
  TENON_INLINE Region region() const {
    constexpr Index bytes = fit<Id>.bytes();
    return {addresses_[Id], bytes};
  }

  template <int Id>
  TENON_INLINE bool take(const Argument& argument) {
    addresses_[Id] = const_cast<void*>(argument.data);
    constexpr bool has_address = fit<Id>.bytes() > 0;
    return has_address && fit<Id>.takes(argument) && !argument.is_on_device;
  }

  template <int Id>
  TENON_INLINE bool place([[maybe_unused]] std::byte* arena, [[maybe_unused]] const auto& inputs,
                          [[maybe_unused]] const auto& targets) {
    if constexpr (storage<Id> == Storage::input) {
      return take<Id>(std::get<position<Id>>(inputs));
    } else if constexpr (storage<Id> == Storage::variable) {
      return true;
    } else {
      if constexpr (storage<Id> == Storage::output) {
        if (is_given<Id>(targets)) return take<Id>(*std::get<position<Id>>(targets));
      }
      constexpr Index offset = schedule.buffers[Id].offset;
      addresses_[Id] = arena + offset;
      return true;
    }
  }

  /// Whether a buffer overlaps none outside the arena, where one of the two is written.
  template <int Id>
  TENON_INLINE bool stands_apart(const auto& targets) const {
    if constexpr (storage<Id> == Storage::input || storage<Id> == Storage::output) {
      return all_buffers([&]<int Other>() TENON_INLINE_LAMBDA {
        if constexpr (Other == Id || !(is_written<Id> || is_written<Other>)) {
          return true;
        } else {
          const bool matters =
              storage<Other> == Storage::variable || (Other < Id && is_given<Other>(targets));
          return !matters || !region<Id>().overlaps(region<Other>());
        }
      });
    }
    return true;
  }

  void* addresses_[buffer_count + 1];
};

}  // namespace TENON_NAMESPACE::detail
