// The float32 opcodes, written once for both engines, which is why they give the same bits. This
// is included inside a namespace that defines `Floats`, `Mask` and the primitives used here: as
// SIMD instructions for the interpreter, and as records of them for the JIT.
//
// Polynomials are minimax fits. None relies on `multiply_add` being fused.

namespace formulas {

#define TREADLE_FORMULA [[gnu::always_inline]] inline Floats

inline constexpr float infinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
inline constexpr float ln2_high = 0.693359375F;
inline constexpr float ln2_low = -2.12194440e-4F;
inline constexpr float log2_e = 1.44269504F;
// Adding this rounds to an integer, and leaves that in the lowest bits.
inline constexpr float shifter = 0x1.8p23F;

// Coefficients come from the highest power down.
template <class... Rest>
TREADLE_FORMULA polynomial(Floats x, float first, Rest... rest) {
  Floats sum = splat(first);
  ((sum = multiply_add(sum, x, splat(rest))), ...);
  return sum;
}

TREADLE_FORMULA as_bool(Mask mask) {
  return only_where(mask, splat(1));
}

// clang-format off
TREADLE_FORMULA negative(Floats x) { return bits_xor(x, splat(-0.0F)); }
TREADLE_FORMULA abs(Floats x) { return bits_and(x, pattern(0x7FFFFFFF)); }
TREADLE_FORMULA add(Floats x, Floats y) { return x + y; }
TREADLE_FORMULA subtract(Floats x, Floats y) { return x - y; }
TREADLE_FORMULA multiply(Floats x, Floats y) { return x * y; }
TREADLE_FORMULA divide(Floats x, Floats y) { return x / y; }
TREADLE_FORMULA minimum(Floats x, Floats y) { return choose(is_equal(x, x), smaller(x, y), x); }
TREADLE_FORMULA maximum(Floats x, Floats y) { return choose(is_equal(x, x), larger(x, y), x); }
TREADLE_FORMULA floor(Floats x) { return round_down(x); }
TREADLE_FORMULA ceil(Floats x) { return round_up(x); }
TREADLE_FORMULA trunc(Floats x) { return round_inward(x); }
TREADLE_FORMULA round(Floats x) { return round_to_even(x); }
TREADLE_FORMULA sqrt(Floats x) { return square_root(x); }
TREADLE_FORMULA if_positive(Floats x, Floats y) { return only_where(is_less(splat(0), x), y); }
TREADLE_FORMULA bitwise_invert(Floats x) { return bits_xor(x, splat(1)); }
TREADLE_FORMULA bitwise_and(Floats x, Floats y) { return bits_and(x, y); }
TREADLE_FORMULA bitwise_or(Floats x, Floats y) { return bits_or(x, y); }
TREADLE_FORMULA bitwise_xor(Floats x, Floats y) { return bits_xor(x, y); }
TREADLE_FORMULA signbit(Floats x) { return bits_and(shift_right_signed<31>(x), splat(1)); }
TREADLE_FORMULA equal(Floats x, Floats y) { return as_bool(is_equal(x, y)); }
TREADLE_FORMULA not_equal(Floats x, Floats y) { return bitwise_invert(equal(x, y)); }
TREADLE_FORMULA less(Floats x, Floats y) { return as_bool(is_less(x, y)); }
TREADLE_FORMULA less_equal(Floats x, Floats y) { return as_bool(is_at_most(x, y)); }
TREADLE_FORMULA where(Floats test, Floats x, Floats y) { return choose(is_true(test), x, y); }
// clang-format on

// For a `magnitude` whose sign bit is clear.
TREADLE_FORMULA with_sign(Floats magnitude, Floats sign) {
  return bits_or(magnitude, bits_and(sign, splat(-0.0F)));
}

TREADLE_FORMULA copysign(Floats x, Floats y) {
  return with_sign(abs(x), y);
}

TREADLE_FORMULA sign(Floats x) {
  const Floats size = abs(x);
  return choose(is_less(splat(0), size), with_sign(splat(1), x), size);
}

// e^x = 2^n × (1 + rest). The lowest bits of `exponent` hold n plus a bias.
struct Exponential {
  Floats exponent;
  Floats rest;
};

[[gnu::always_inline]] inline Exponential split_exponential(Floats x, float bias) {
  const Floats exponent = multiply_add(x, splat(log2_e), splat(shifter + bias));
  const Floats n = exponent - splat(shifter + bias);
  const Floats r = multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), x));
  const Floats series =
      polynomial(r, 0.00138825155F, 0.00836653821F, 0.0416672006F, 0.166665435F, 0.49999997F);
  return {exponent, multiply_add(r * r, series, r)};
}

// The bias is 254: two factors share it, so that the result can overflow or be subnormal.
TREADLE_FORMULA times_power_of_two(Floats x, Floats exponent) {
  const Floats half = shift_right_signed<1>(exponent);
  const Floats partial = x * shift_left<23>(half);
  return partial * shift_left<23>(integer_subtract(exponent, half));
}

// `smaller` and `larger` pass on a NaN in their second operand.
TREADLE_FORMULA clamp(Floats x, float lowest, float highest) {
  return smaller(splat(highest), larger(splat(lowest), x));
}

TREADLE_FORMULA exp(Floats x) {
  const Exponential parts = split_exponential(clamp(x, -105, 89), 254);
  return times_power_of_two(parts.rest + splat(1), parts.exponent);
}

// For r within ±1/2.
TREADLE_FORMULA exp2_near_zero(Floats r) {
  return polynomial(r, 0.000153533605F, 0.0013398875F, 0.00961843692F, 0.0555033237F, 0.240226477F,
                    0.693147182F, 1.0F);
}

TREADLE_FORMULA exp2(Floats x) {
  const Floats clamped = clamp(x, -151, 129);
  const Floats exponent = clamped + splat(shifter + 254);
  return times_power_of_two(exp2_near_zero(clamped - (exponent - splat(shifter + 254))), exponent);
}

TREADLE_FORMULA expm1(Floats x) {
  // This finds half the result, because 2^n alone may overflow.
  const Exponential parts = split_exponential(clamp(x, -20, 89), 126);
  const Floats scale = shift_left<23>(parts.exponent);
  const Floats half = multiply_add(scale, parts.rest, scale - splat(0.5F));
  return choose(is_less(abs(x), splat(0x1p-25F)), x, half + half);
}

TREADLE_FORMULA tanh(Floats x) {
  const Floats size = smaller(splat(10), abs(x));
  const Exponential parts = split_exponential(size + size, 127);
  const Floats scale = shift_left<23>(parts.exponent);
  const Floats excess = multiply_add(scale, parts.rest, scale - splat(1));  // e^(2|x|) − 1
  return with_sign(excess / (excess + splat(2)), x);
}

TREADLE_FORMULA exp_of_minus_size(Floats x) {
  const Exponential parts = split_exponential(larger(splat(-105), bits_or(x, splat(-0.0F))), 254);
  return times_power_of_two(parts.rest + splat(1), parts.exponent);
}

TREADLE_FORMULA sigmoid(Floats x) {
  const Floats small = exp_of_minus_size(x);
  const Floats numerator = choose(is_less(x, splat(0)), small, splat(1));
  return numerator / (small + splat(1));
}

TREADLE_FORMULA erf(Floats x) {
  const Floats size = smaller(splat(4), abs(x));
  const Floats series = polynomial(size * size, 7.85385782e-05F, -0.000801019254F, 0.00518832775F,
                                   -0.026853811F, 0.112835854F, -0.37612626F, 0.128379166F);
  const Floats near = multiply_add(size, series, size);
  const Floats log2_tail =
      polynomial(size - splat(1), 0.00026772797F, -0.0026346012F, 0.0142695466F, -0.0598728396F,
                 -1.2163626F, -3.80722427F, -2.66841674F);
  const Floats exponent = log2_tail + splat(shifter + 127);
  const Floats fraction = exp2_near_zero(log2_tail - (exponent - splat(shifter + 127)));
  const Floats far = splat(1) - fraction * shift_left<23>(exponent);
  return with_sign(choose(is_less(size, splat(1)), near, far), x);
}

// x = 2^exponent × (1 + fraction), and ln(1 + fraction) = fraction + rest. For a positive x.
struct Logarithm {
  Floats exponent;
  Floats fraction;
  Floats rest;
};

[[gnu::always_inline]] inline Logarithm split_logarithm(Floats x) {
  const Mask subnormal = is_less(x, splat(0x1p-126F));
  const Floats normal = choose(subnormal, x * splat(0x1p23F), x);
  const Floats n = shift_right_signed<23>(integer_subtract(normal, splat(0.707106781F)));
  const Floats exponent = integer_to_float(n) - only_where(subnormal, splat(23));
  const Floats f = integer_subtract(normal, shift_left<23>(n)) - splat(1);
  const Floats series =
      polynomial(f, -0.0762306079F, 0.129055023F, -0.132429808F, 0.141816348F, -0.166090563F,
                 0.200019851F, -0.250015855F, 0.333333254F, -0.499999881F);
  return {exponent, f, f * f * series};
}

// `result` where x is positive and finite, and elsewhere what every logarithm gives.
TREADLE_FORMULA finish_logarithm(Floats x, Floats result) {
  result = choose(is_less(x, splat(infinity)), result, x);
  result = choose(is_less(x, splat(0)), pattern(0x7FC00000), result);
  return choose(is_equal(x, splat(0)), splat(-infinity), result);
}

TREADLE_FORMULA natural_logarithm(const Logarithm& parts) {
  const Floats low = multiply_add(parts.exponent, splat(ln2_low), parts.rest);
  return multiply_add(parts.exponent, splat(ln2_high), parts.fraction + low);
}

TREADLE_FORMULA log(Floats x) {
  return finish_logarithm(x, natural_logarithm(split_logarithm(x)));
}

TREADLE_FORMULA log2(Floats x) {
  const Logarithm parts = split_logarithm(x);
  const Floats natural = parts.fraction + parts.rest;
  return finish_logarithm(x, multiply_add(natural, splat(log2_e), parts.exponent));
}

TREADLE_FORMULA log1p(Floats x) {
  const Floats sum = x + splat(1);
  Logarithm parts = split_logarithm(sum);
  parts.rest = parts.rest + (x - (sum - splat(1))) / sum;  // for what the sum rounded away
  return choose(is_equal(x, splat(0)), x, finish_logarithm(sum, natural_logarithm(parts)));
}

TREADLE_FORMULA logaddexp(Floats x, Floats y) {
  const Floats gap = choose(is_equal(x, y), splat(0), x - y);  // infinities may be equal
  const Floats excess = log1p(exp_of_minus_size(gap));
  return larger(x, y) + excess;
}

#undef TREADLE_FORMULA

}  // namespace formulas

// clang-format off
#define TREADLE_FORMULA_OPCODES(X)                                                                \
  X(negative) X(abs) X(sign) X(add) X(subtract) X(multiply) X(divide) X(minimum) X(maximum)       \
  X(floor) X(ceil) X(trunc) X(round) X(sqrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log1p)      \
  X(tanh) X(erf) X(sigmoid) X(logaddexp) X(copysign) X(if_positive)                               \
  X(bitwise_invert) X(bitwise_and) X(bitwise_or) X(bitwise_xor)                                   \
  X(signbit) X(equal) X(not_equal) X(less) X(less_equal) X(where)
// clang-format on
