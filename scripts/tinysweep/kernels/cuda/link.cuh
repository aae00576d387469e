// The links of a chain, as types. Results move in runs of RUN neighbouring pixels of one channel.
//
//   LINKS(X)                    calls X(n) for each link
//   LINK_n                      the parameters of `Numbers`
//   INPUT_n, WEIGHT_n, OUT_n    those of `Tensor`
//   EXTRAS_n(X), EPILOGUE_n     its fused tail
#include "ops.cuh"

constexpr int RUN = 4, FRONT = -1;

struct Arguments { void* at[ARGUMENT_COUNT]; };
struct Spot { int batch, channel, y, x; };

template <class Type, int ARGUMENT, int OFFSET, int S0, int S1, int S2, int S3> struct Tensor {
  using Element = Type;
  static constexpr int STEP_0 = S0, STEP_1 = S1, START = OFFSET;
  static constexpr bool IN_VECTORS = S3 == 1 && (OFFSET | S0 | S1 | S2 | WIDTH) % RUN == 0;

  static INLINE Type* find(const Arguments& given, Spot at) {
    return static_cast<Type*>(given.at[ARGUMENT]) + (OFFSET + at.batch * S0 + at.channel * S1 + at.y * S2 + at.x * S3);
  }

  // Values from `count` on are zero, and their memory is not touched.
  static INLINE void read(f32* values, const Arguments& given, Spot at, int count) {
    if constexpr (IN_VECTORS) return unpack(values, load<RUN>(find(given, at), count > 0));
#pragma unroll
    for (int i = 0; i < RUN; i++) values[i] = load<1>(find(given, at) + i * S3, (WIDTH % RUN ? i : 0) < count)[0];
  }

  static INLINE void write(const f32* values, const Arguments& given, Spot at, int count) {
    if constexpr (IN_VECTORS) {
      if (count > 0) store<RUN>(find(given, at), values);
    } else {
#pragma unroll
      for (int i = 0; i < RUN; i++)
        if (i < count) store<1>(find(given, at) + i * S3, values + i);
    }
  }
};

template <int CHANNELS_, int DEPTH_, int WINDOW_Y_, int WINDOW_X_, int PAD_Y_, int PAD_X_, int SOURCE_, bool READ, bool STORED>
struct Numbers {
  static constexpr int CHANNELS = CHANNELS_, DEPTH = DEPTH_, WINDOW_Y = WINDOW_Y_, WINDOW_X = WINDOW_X_;
  static constexpr int PAD_Y = PAD_Y_, PAD_X = PAD_X_;
  static constexpr int SOURCE = SOURCE_;  // the pointwise link that it reads, or FRONT
  static constexpr bool IS_READ = READ, IS_STORED = STORED;  // by a later link; to memory
};

template <int NUMBER> struct Link;

#define EXTRA_MEMBER(name, ...) f32 name[RUN];
#define EXTRA_READ(name, ...) Tensor<__VA_ARGS__>::read(extras.name, given, at, count);
#define EXTRA_VALUE(name, ...) const f32 name = extras.name[lane];
#define DEFINE_LINK(n)                                                      \
  template <> struct Link<n> : Numbers<LINK_##n> {                          \
    using Input = Tensor<INPUT_##n>;                                        \
    using Weight = Tensor<WEIGHT_##n>;                                      \
    using Out = Tensor<OUT_##n>;                                            \
    struct Extras { EXTRAS_##n(EXTRA_MEMBER) };                             \
    static INLINE Extras fetch(const Arguments& given, Spot at, int count) { \
      Extras extras;                                                        \
      EXTRAS_##n(EXTRA_READ) return extras;                                 \
    }                                                                       \
    static INLINE f32 epilogue(const Extras& extras, int lane, f32 acc) { EXTRAS_##n(EXTRA_VALUE) EPILOGUE_##n } \
  };
LINKS(DEFINE_LINK)

// Turns a run of sums into what the next link would have read from memory, and stores it if that is wanted.
template <class L>
INLINE void finish_run(f32* sums, const typename L::Extras& extras, const Arguments& given, Spot at, int count, bool own = true) {
#pragma unroll
  for (int i = 0; i < RUN; i++) sums[i] = widen(narrow<typename L::Out::Element>(L::epilogue(extras, i, sums[i])));
  if (L::IS_STORED && own) L::Out::write(sums, given, at, count);
}

// Calls `visit(index, pass)` for this thread's share of COUNT things.
template <int COUNT, class Visit> INLINE void for_share(Visit visit) {
#pragma unroll
  for (int pass = 0; pass < ceil_div(COUNT, THREADS); pass++) {
    const unsigned index = pass * THREADS + threadIdx.x;
    if (within<COUNT, THREADS>(index)) visit(index, pass);
  }
}

#define AS_PARAMETER(n) , void* argument##n
#define AS_VALUE(n) , argument##n
#define CHAIN_PARAMETERS void* argument0 LATER_ARGUMENTS(AS_PARAMETER)
#define CHAIN_ARGUMENTS Arguments{{argument0 LATER_ARGUMENTS(AS_VALUE)}}
