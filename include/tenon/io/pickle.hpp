#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tenon/core/quoting.hpp>
#include <tenon/files/file_error.hpp>
#include <tenon/files/stored.hpp>

// Python's pickles, of protocols 2 to 5, as data. A call that a pickle asks for is noted as a value
// and never made.
namespace TENON_NAMESPACE::detail {

/// The values of a pickle. They refer to one another by number, and may do so in a cycle.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    other,       // None, a float or a long integer
    integer,     // or a bool
    text,        // or bytes
    global,      // `text` is its module and name
    sequence,    // a tuple or a list
    dict,        // `items` are keys and values in turn
    call,        // `text` names the function, and `items` are its arguments
    persistent,  // `items` describe an object that is stored outside the pickle
  };

  struct Value {
    Kind kind;
    std::int64_t integer = 0;
    std::string_view text{};
    std::vector<std::size_t> items{};
  };

  static constexpr std::size_t most_opcodes = std::size_t{1} << 21;

  /// `globals` are the functions and classes that it may name, as "module.name". An OrderedDict
  /// becomes a dict. Errors name `file`, and the result refers to `content`.
  Pickle(std::string_view content, std::span<const std::string_view> globals, std::string file)
      : rest_(content), globals_(globals), file_(std::move(file)) {
    for (std::size_t count = 0; count < most_opcodes; ++count) {
      const auto opcode = number<std::uint8_t>();
      if (opcode != '.') {
        run(opcode);
        continue;
      }
      root_ = pop();
      if (!rest_.empty()) reject("the pickle has trailing bytes");
      return;
    }
    reject("the pickle has more than 2^21 opcodes");
  }

  const Value& root() const { return values_[root_]; }
  const Value& operator[](std::size_t number) const { return values_[number]; }

  [[noreturn]] void reject(const std::string& cause) const { fail_file(file_, cause); }

 private:
  void run(std::uint8_t opcode) {
    switch (opcode) {
      case 0x80: take(1); break;  // PROTO
      case 0x95: take(8); break;  // FRAME
      case '(': marks_.push_back(stack_.size()); break;

      case 'N': push({Kind::other}); break;
      case 'G': push({Kind::other, 0, take(8)}); break;
      case 0x88: push({Kind::integer, 1}); break;
      case 0x89: push({Kind::integer, 0}); break;
      case 'K': push({Kind::integer, number<std::uint8_t>()}); break;
      case 'M': push({Kind::integer, number<std::uint16_t>()}); break;
      case 'J': push({Kind::integer, number<std::int32_t>()}); break;
      case 0x8a: push_long(take(number<std::uint8_t>())); break;
      case 'C':
      case 'U':
      case 0x8c: push({Kind::text, 0, take(number<std::uint8_t>())}); break;
      case 'B':
      case 'X': push({Kind::text, 0, take(number<std::uint32_t>())}); break;

      case ')':
      case ']': push({Kind::sequence}); break;
      case '}': push({Kind::dict}); break;
      case 't': push({Kind::sequence, 0, {}, pop_to_mark()}); break;
      case 0x85:
      case 0x86:
      case 0x87: push({Kind::sequence, 0, {}, pop_last(opcode - 0x84U)}); break;
      case 'a': extend(Kind::sequence, pop_last(1)); break;
      case 'e': extend(Kind::sequence, pop_to_mark()); break;
      case 's': extend(Kind::dict, pop_last(2)); break;
      case 'u': extend(Kind::dict, pop_to_mark()); break;

      case 'q': remember(number<std::uint8_t>()); break;
      case 'r': remember(number<std::uint32_t>()); break;
      case 0x94: remember(memo_.size()); break;
      case 'h': recall(number<std::uint8_t>()); break;
      case 'j': recall(number<std::uint32_t>()); break;

      case 'c': {
        const std::string_view module = line();
        push_global(module, line());
        break;
      }
      case 0x93: {
        const std::string_view name = expect(Kind::text, pop()).text;
        push_global(expect(Kind::text, pop()).text, name);
        break;
      }
      case 'R': push_call(); break;
      case 'Q': push({Kind::persistent, 0, {}, copy_of_sequence(pop())}); break;
      case 'b':  // the attributes of an OrderedDict, which are no part of its content
        pop();
        expect(Kind::dict, top());
        break;
      default:
        reject("the pickle has the opcode " + std::to_string(opcode) +
               ", which tensors and containers do not need");
    }
  }

  [[noreturn]] void malformed() const { reject("the pickle is malformed"); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) reject("truncated: the pickle has no end");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <class T>
  T number() {
    const auto* bytes = reinterpret_cast<const unsigned char*>(take(sizeof(T)).data());
    return load_stored<T>(bytes, std::endian::little);
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  void push(Value value) {
    stack_.push_back(values_.size());
    values_.push_back(std::move(value));
  }

  void push_long(std::string_view bytes) {
    std::uint64_t bits = !bytes.empty() && (bytes.back() & 0x80) != 0 ? ~std::uint64_t{0} : 0;
    for (std::size_t i = bytes.size(); i-- > 0;) bits = bits << 8 | std::uint8_t(bytes[i]);
    push({bytes.size() > 8 ? Kind::other : Kind::integer, std::int64_t(bits)});
  }

  void push_global(std::string_view module, std::string_view name) {
    const std::string wanted = excerpt(module) + '.' + excerpt(name);
    const auto known = std::ranges::find(globals_, wanted);
    if (known == globals_.end()) {
      reject("the pickle holds '" + wanted +
             "', which is no tensor or container: save the model's state_dict() alone");
    }
    push({Kind::global, 0, *known});
  }

  void push_call() {
    std::vector<std::size_t> arguments = copy_of_sequence(pop());
    const std::string_view function = expect(Kind::global, pop()).text;
    const bool is_dict = function == "collections.OrderedDict";
    if (is_dict && !arguments.empty()) malformed();
    push(is_dict ? Value{Kind::dict} : Value{Kind::call, 0, function, std::move(arguments)});
  }

  Value& expect(Kind kind, std::size_t number) {
    if (values_[number].kind != kind) malformed();
    return values_[number];
  }

  /// Only short ones are copied, so that memory stays in proportion to the opcodes.
  std::vector<std::size_t> copy_of_sequence(std::size_t number) {
    constexpr std::size_t most_arguments = 8;
    if (expect(Kind::sequence, number).items.size() > most_arguments) malformed();
    return values_[number].items;
  }

  std::size_t depth() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  std::size_t top() const {
    if (depth() == 0) malformed();
    return stack_.back();
  }

  std::size_t pop() { return pop_last(1)[0]; }

  std::vector<std::size_t> pop_last(std::size_t count) {
    if (count > depth()) malformed();
    std::vector<std::size_t> last(stack_.end() - std::ptrdiff_t(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return last;
  }

  std::vector<std::size_t> pop_to_mark() {
    if (marks_.empty()) malformed();
    std::vector<std::size_t> last = pop_last(depth());
    marks_.pop_back();
    return last;
  }

  void extend(Kind kind, const std::vector<std::size_t>& more) {
    if (kind == Kind::dict && more.size() % 2 != 0) malformed();
    std::vector<std::size_t>& items = expect(kind, top()).items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void remember(std::size_t key) { memo_[key] = top(); }

  void recall(std::size_t key) {
    if (!memo_.contains(key)) malformed();
    stack_.push_back(memo_[key]);
  }

  std::string_view rest_;
  std::span<const std::string_view> globals_;
  std::string file_;
  std::vector<Value> values_;
  std::vector<std::size_t> stack_;
  std::vector<std::size_t> marks_;  // heights of the stack
  std::map<std::size_t, std::size_t> memo_;
  std::size_t root_ = 0;
};

}  // namespace TENON_NAMESPACE::detail
