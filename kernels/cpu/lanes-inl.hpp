// One sample a Highway lane: the numbers and the Column that kernels/math/math-inl.hpp asks for.
// chunk.cpp includes this file inside the namespace of each instruction set.

template <class T>
struct Lanes {
  using Tag = hn::ScalableTag<T>;
  static constexpr int kCount = static_cast<int>(hn::MaxLanes(Tag()));

  Lanes() = default;
  WS_INLINE Lanes(T value) : v(hn::Set(Tag(), value)) {}
  WS_INLINE explicit Lanes(hn::Vec<Tag> lanes) : v(lanes) {}
  hn::Vec<Tag> v;
};

template <class T>
WS_INLINE Lanes<T> operator+(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(hn::Add(a.v, b.v));
}
template <class T>
WS_INLINE Lanes<T> operator-(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(hn::Sub(a.v, b.v));
}
template <class T>
WS_INLINE Lanes<T> operator*(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(hn::Mul(a.v, b.v));
}
template <class T>
WS_INLINE Lanes<T> operator/(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(hn::Div(a.v, b.v));
}
template <class T>
WS_INLINE Lanes<T> mul_add(Lanes<T> a, Lanes<T> b, Lanes<T> c) {
  return Lanes<T>(hn::MulAdd(a.v, b.v, c.v));
}
template <class T>
WS_INLINE Lanes<T> maximum(Lanes<T> a, Lanes<T> b) {
  return Lanes<T>(hn::Max(a.v, b.v));
}
template <class T>
WS_INLINE Lanes<T> if_negative(Lanes<T> test, Lanes<T> yes, Lanes<T> no) {
  return Lanes<T>(hn::IfThenElse(hn::Lt(test.v, Lanes<T>(0).v), yes.v, no.v));
}
template <class T>
WS_INLINE Lanes<T> sqrt(Lanes<T> a) {
  return Lanes<T>(hn::Sqrt(a.v));
}
template <class T>
WS_INLINE Lanes<T> log(Lanes<T> a) {
  return Lanes<T>(hn::Log(typename Lanes<T>::Tag(), a.v));
}
template <class T>
WS_INLINE void sin_cos(Lanes<T> angle, Lanes<T>& sine, Lanes<T>& cosine) {
  sine = Lanes<T>(hn::Sin(typename Lanes<T>::Tag(), angle.v));
  cosine = Lanes<T>(hn::Cos(typename Lanes<T>::Tag(), angle.v));
}

/// Highway scales by 2^n in integers, which a very negative argument would overflow.
template <class T>
WS_INLINE Lanes<T> exp(Lanes<T> a) {
  const Lanes<T> lowest = sizeof(T) == 4 ? -105 : -1001;  // just inside the range that gives 0
  return Lanes<T>(hn::Exp(typename Lanes<T>::Tag(), maximum(a, lowest).v));
}
template <class T>
WS_INLINE Lanes<T> expm1(Lanes<T> a) {
  return Lanes<T>(hn::Expm1(typename Lanes<T>::Tag(), maximum(a, Lanes<T>(-50)).v));
}

/// 32 bits a sample, in as many lanes as Lanes<T> has.
template <class T>
struct Words {
  using Tag = hn::Rebind<std::uint32_t, typename Lanes<T>::Tag>;

  Words() = default;
  WS_INLINE Words(std::uint32_t value) : v(hn::Set(Tag(), value)) {}
  WS_INLINE explicit Words(hn::Vec<Tag> lanes) : v(lanes) {}
  hn::Vec<Tag> v;
};

template <class T>
WS_INLINE Words<T> operator^(Words<T> a, Words<T> b) {
  return Words<T>(hn::Xor(a.v, b.v));
}

template <class T>
WS_INLINE Words<T> operator+(Words<T> a, Words<T> b) {
  return Words<T>(hn::Add(a.v, b.v));
}
template <class T>
WS_INLINE Words<T> operator*(Words<T> a, Words<T> b) {
  return Words<T>(hn::Mul(a.v, b.v));
}

/// Swaps the halves of ever shorter groups of bits.
template <int kHalf = 16, class T>
WS_INLINE Words<T> reverse_bits(Words<T> a) {
  const auto mask = Words<T>(0xFFFFFFFFU / ((1U << kHalf) + 1)).v;
  a.v = hn::Or(hn::ShiftLeft<kHalf>(hn::And(a.v, mask)), hn::And(hn::ShiftRight<kHalf>(a.v), mask));
  if constexpr (kHalf > 1) return reverse_bits<kHalf / 2>(a);
  return a;
}

/// Both halves of the 64-bit product. Highway widens only the even lanes, so it takes two.
template <class T>
WS_INLINE void multiply_wide(Words<T> a, std::uint32_t b, Words<T>& high, Words<T>& low) {
#if HWY_TARGET == HWY_SCALAR
  const std::uint64_t product = std::uint64_t{hn::GetLane(a.v)} * b;
  high = static_cast<std::uint32_t>(product >> 32);
  low = static_cast<std::uint32_t>(product);
#else
  const typename Words<T>::Tag narrow;
  const hn::Repartition<std::uint64_t, decltype(narrow)> wide;
  const auto factor = hn::Set(narrow, b);
  const auto shifted = hn::BitCast(narrow, hn::ShiftRight<32>(hn::BitCast(wide, a.v)));
  const auto even = hn::MulEven(a.v, factor);
  const auto odd = hn::MulEven(shifted, factor);
  high.v = hn::OddEven(hn::BitCast(narrow, odd), hn::BitCast(narrow, hn::ShiftRight<32>(even)));
  low.v = hn::OddEven(hn::BitCast(narrow, hn::ShiftLeft<32>(odd)), hn::BitCast(narrow, even));
#endif
}

#include "kernels/cpu/philox-inl.hpp"

/// Consecutive samples in scratch memory laid out as [row][sample].
template <class T>
class LaneColumn {
 public:
  using Real = Lanes<T>;
  using Word = Words<T>;

  /// `remaining` counts the samples from `index` to the end of the range.
  WS_INLINE LaneColumn(T* values, std::uint64_t index, int remaining)
      : values_(values), index_(index), remaining_(remaining) {}

  WS_INLINE Real get(int row) const { return Real(hn::Load(Tag(), at(row))); }
  WS_INLINE void set(int row, Real value) { hn::Store(value.v, Tag(), at(row)); }
  WS_INLINE void set_operand(int row, Real value) { set(row, value); }

  WS_INLINE Word position() const {
    return Word(hn::Add(Word(static_cast<std::uint32_t>(index_)).v, hn::Iota(WordTag(), 0)));
  }

  WS_INLINE std::uint32_t sequence() const { return index_ >> 32; }

  WS_INLINE Word sobol_point(const std::uint32_t* table) const {
    const auto first = static_cast<std::uint32_t>(index_);
    const auto carried = hn::TestBit((position() ^ Word(first)).v, Word(256).v);
    const auto upper = hn::IfThenElse(carried, Word(SobolLayout::upper_bytes(table, first + 256)).v,
                                      Word(SobolLayout::upper_bytes(table, first)).v);
    return Word(hn::Xor(upper, hn::LoadU(WordTag(), table + (first & 255))));
  }

  WS_INLINE Real live() const {
    const auto inside = hn::Lt(hn::Iota(Tag(), 0), Real(static_cast<T>(remaining_)).v);
    return Real(hn::IfThenElseZero(inside, Real(1).v));
  }

  WS_INLINE void random(std::uint64_t seed, int block, Word (&words)[4]) const {
    const Word low = position();
    const auto wrapped = hn::Lt(low.v, Word(static_cast<std::uint32_t>(index_)).v);
    const Word high = static_cast<std::uint32_t>(index_ >> 32);
    words[0] = static_cast<std::uint32_t>(block);
    words[1] = static_cast<std::uint32_t>(Purpose::kSamples);
    words[2] = low;
    words[3] = Word(hn::Sub(high.v, hn::VecFromMask(WordTag(), wrapped)));
    philox(seed, words);
  }

  WS_INLINE Real uniform(Word word) const {
    if constexpr (sizeof(T) == 4) {
      return mul_add(Real(hn::ConvertTo(Tag(), word.v)), Real(0x1p-32F), Real(0x1p-33F));
    } else {
      const hn::RebindToSigned<WordTag> as_signed;
      const Real centred(hn::PromoteTo(Tag(), hn::BitCast(as_signed, (word ^ Word(1U << 31)).v)));
      return mul_add(centred, Real(0x1p-32), Real(0.5 + 0x1p-33));
    }
  }

  template <class Address>
  WS_INLINE void fetch(int row, int count, Word word, const Address& address) {
    std::uint32_t words[Real::kCount];
    hn::StoreU(word.v, WordTag(), words);
    const T* sources[Real::kCount];
    for (int lane = 0; lane < Real::kCount; ++lane) sources[lane] = address(words[lane]);
    for (int i = 0; i < count; ++i) {
      for (int lane = 0; lane < Real::kCount; ++lane) at(row + i)[lane] = sources[lane][i];
    }
  }

 private:
  using Tag = typename Real::Tag;
  using WordTag = typename Word::Tag;

  WS_INLINE T* at(int row) const { return values_ + std::ptrdiff_t{row} * kRowStride<T>; }

  T* values_;
  std::uint64_t index_;
  int remaining_;
};
