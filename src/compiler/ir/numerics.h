/* Constants and arguments that the kernels of all back ends share, so that every device computes the same thing. The
 * GPU kernels compile this file too. */
#pragma once

#include <stdint.h>

/* Constants of the integer hash that gives each element its random bits for dropout. */
#define DROPOUT_STEP 0x9E3779B1U
#define DROPOUT_FIRST_MULTIPLIER 0x7FEB352DU
#define DROPOUT_SECOND_MULTIPLIER 0x846CA68BU

struct dropout_mask {
    uint64_t site_key;  /* the seed of one dropout layer in one update */
    uint32_t threshold; /* an element is kept if its random bits are at least this; 0 turns dropout off */
    float scale;        /* multiplies the kept elements: 1 / (1 - rate) */
};

/* The normal distribution's tail beyond x >= 0 is its density times a polynomial in t = 1 / (1 + NORMAL_TAIL_SCALE x),
 * to within 7.5e-8 (Abramowitz and Stegun, 26.2.17). The terms are those of t to t^5. */
#define NORMAL_DENSITY_AT_ZERO 0.39894228F
#define NORMAL_TAIL_SCALE 0.2316419F
#define NORMAL_TAIL_TERMS                                                                                              \
    { 0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F }

/* The 16 values of NF4, as fractions of a block's scale. They are quantiles of the normal distribution (Dettmers et
 * al., 2023). Byte i of a block has code i in its low four bits, and code i + 32 in its high four. */
#define NF4_LEVELS                                                                                                     \
    {                                                                                                                  \
        -1.0F, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,              \
            0.079580300F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F, 1.0F           \
    }
#define LARGEST_INT8 127

/* Noise in [0, 1) for the stochastic rounding of 8-bit optimizer moments, as a low-discrepancy sequence over the
 * optimizer steps. Rounding to the nearest code would lose a moment's slow decay. */
#define ROUNDING_NOISE(index, step) ((float)(((index)*0xC13FA9A9U + (step)*DROPOUT_STEP) >> 16) * (1.0F / 65536))

/* The scalars of one optimizer step, which the host computes. Each optimizer reads the ones that it needs. */
struct update_factors {
    float gradient_scale; /* undoes loss scaling and applies gradient clipping */
    float beta1;
    float beta2;
    float complement1; /* 1 - beta1, computed in double precision and then rounded */
    float complement2;
    float decay;           /* weight decay, as a factor that multiplies the weight */
    float step_size;       /* the learning rate, with Adam's bias correction of the first moment */
    float deviation_scale; /* Adam's bias correction of the square root of the second moment */
    float epsilon;
    uint32_t step;
    uint32_t first_index; /* of a slice of a weight: the index of its first number, for ROUNDING_NOISE */
};

/* The coefficients of one of Muon's Newton-Schulz iterations. */
struct polynomial {
    float intercept;
    float linear;
    float quadratic;
};
