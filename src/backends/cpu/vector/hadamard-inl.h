// The Hadamard transform of packed_layout.h, compiled once for each Highway target.

#if defined(TREADLE_VECTOR_HADAMARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TREADLE_VECTOR_HADAMARD_INL_H
#undef TREADLE_VECTOR_HADAMARD_INL_H
#else
#define TREADLE_VECTOR_HADAMARD_INL_H
#endif

#include "backends/cpu/packed_layout.h"
#include "backends/cpu/unroll.h"
#include "backends/cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::HWY_NAMESPACE {

inline constexpr float hadamard_factor = 0.125F;  // 1 / √mixed_inputs

// The stages that pair whole vectors.
template <int Count>
HWY_INLINE void mix_vectors(Floats* vectors) {
  if constexpr (Count > 1) {
    mix_vectors<Count / 2>(vectors);
    mix_vectors<Count / 2>(vectors + Count / 2);
    TREADLE_UNROLL for (int i = 0; i < Count / 2; ++i) {
      const Floats low = vectors[i];
      const Floats high = vectors[i + Count / 2];
      vectors[i] = low + high;
      vectors[i + Count / 2] = low - high;
    }
  }
}

// Lane i trades places with lane i ^ Distance.
template <int Distance, class Vector>
HWY_INLINE Vector swap_lanes(Vector values) {
  const hn::DFromV<Vector> tag;
  if constexpr (Distance == 1) {
    return hn::Reverse2(tag, values);
  } else if constexpr (Distance == 2) {
    return hn::Reverse2(tag, hn::Reverse4(tag, values));
  } else {
    const Ints partners = hn::Xor(hn::Iota(ints, 0), hn::Set(ints, Distance));
    return hn::TableLookupLanes(values, hn::IndicesFromVec(tag, partners));
  }
}

// The stages that pair a vector's own lanes.
template <int Distance = 1>
HWY_INLINE Floats mix_lanes(Floats values) {
  if constexpr (Distance < lanes) {
    const auto upper = hn::TestBit(hn::Iota(ints, 0), hn::Set(ints, Distance));
    const Floats signs = hn::IfThenElse(hn::RebindMask(floats, upper), splat(-1), splat(1));
    return mix_lanes<2 * Distance>(hn::MulAdd(values, signs, swap_lanes<Distance>(values)));
  }
  return values;
}

// Mixes `mixed_inputs` consecutive values.
HWY_INLINE void mix_run(Floats* vectors) {
  constexpr int count = mixed_inputs / lanes;
  TREADLE_UNROLL for (int i = 0; i < count; ++i) {
    vectors[i] = mix_lanes(vectors[i] * splat(hadamard_factor));
  }
  mix_vectors<count>(vectors);
}

}  // namespace treadle::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
