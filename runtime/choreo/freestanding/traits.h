// The few names of <type_traits> and its neighbours that the runtime uses, for a toolchain that has
// no C++ library at all.
#pragma once

namespace std {

using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;

template <class T>
T&& declval();
template <class T>
constexpr T&& move(T& value) {
  return static_cast<T&&>(value);
}
template <class T>
void swap(T& a, T& b) {
  const T first = a;
  a = b, b = first;
}

template <bool, class T = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool Condition, class T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

template <bool, class A, class B>
struct conditional : enable_if<true, A> {};
template <class A, class B>
struct conditional<false, A, B> : enable_if<true, B> {};
template <bool Condition, class A, class B>
using conditional_t = typename conditional<Condition, A, B>::type;

template <class T>
T co_by_value(T);
template <class T>
using decay_t = decltype(std::co_by_value(declval<T>()));
template <class T>
using remove_cv_t = decay_t<T>;

template <class T, class... Others>
struct common_type : enable_if<true, T> {};
template <class A, class B, class... Others>
struct common_type<A, B, Others...>
    : common_type<decay_t<decltype(true ? declval<A>() : declval<B>())>, Others...> {};
template <class... Types>
using common_type_t = typename common_type<Types...>::type;

template <class A, class B>
constexpr bool is_same_v = __is_same(A, B);
template <class T, class... Types>
constexpr bool co_is_among = (... || is_same_v<const T, const Types>);
template <class T>
constexpr bool is_const_v = is_same_v<T, const T>;
template <class T>
constexpr bool is_floating_point_v = co_is_among<T, float, double, long double>;
template <class T>
constexpr bool is_unsigned_v =
    co_is_among<T, bool, unsigned char, unsigned short, unsigned, unsigned long,
                unsigned long long> ||
    (co_is_among<T, char> && char(-1) > 0);
template <class T>
constexpr bool is_integral_v =
    is_unsigned_v<T> || co_is_among<T, char, signed char, short, int, long, long long>;
template <class T>
constexpr bool is_arithmetic_v = is_integral_v<T> || is_floating_point_v<T>;
template <class T>
constexpr bool is_trivially_copyable_v = __is_trivially_copyable(T);

template <class To>
void co_accept(To);
template <class From, class To, class = void>
constexpr bool is_convertible_v = false;
template <class From, class To>
constexpr bool is_convertible_v<From, To, decltype(std::co_accept<To>(declval<From>()))> = true;

template <class T>
using make_unsigned_t = conditional_t<
    sizeof(T) == 1, uint8_t,
    conditional_t<sizeof(T) == 2, uint16_t, conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;
template <class T>
struct make_unsigned : enable_if<true, make_unsigned_t<T>> {};

// The compiler fills in these two members.
template <class T>
class initializer_list {
  const T* first = nullptr;
  size_t count = 0;
  constexpr initializer_list(const T* elements, size_t length) : first(elements), count(length) {}

 public:
  constexpr initializer_list() = default;
  constexpr const T* begin() const { return first; }
  constexpr const T* end() const { return first + count; }
  constexpr size_t size() const { return count; }
};

}  // namespace std
