/* The constants and structures that the host and the GPU kernels share. Both compile this file, so it holds only
 * numbers and plain structures. A kernel takes matrices, each as a buffer and a layout, and then at most one structure
 * of settings. */
#pragma once

#include "compiler/ir/numerics.h"

#define WARP_THREADS 32 /* a CUDA warp; under OpenCL, 32 neighbouring work-items */
#define GROUP_WARPS 8
#define GROUP_THREADS 256  /* a group is a CUDA thread block, or an OpenCL work-group */
#define PARTIAL_COLUMNS 32 /* the columns of partial sums that a group adds */
#define HEAD_PART 128      /* attention cuts a wider head into parts of this many columns */
#define TILE 64            /* a tile's side: queries or keys in attention, rows or columns in a GEMM */

/* The norms' geometry, which kernels/norm.cl explains. */
#define NORM_SEGMENT 128 /* four columns for each thread of a warp */
#define MIN_NORM_SLOTS 4

/* Attention on tensor cores has a warp for each 16 rows of a tile, and twice as many for a head above HEAD_PART. */
#define TENSOR_THREADS 128

/* The flags of a layout. */
enum {
    IS_PRESENT = 1,
    IS_HALF = 2,    /* 16-bit: fp16 or bf16, whichever the module was compiled for */
    IS_ALIGNED = 4, /* each row starts at a multiple of 16 bytes */
    IS_TRANSPOSED = 8,
    ACCUMULATES = 16, /* a result is added to the matrix's contents */
    IS_INT8 = 32,
    IS_NF4 = 64
};

struct layout {
    int64_t offset; /* bytes into the buffer */
    int rows;
    int columns;
    int stride; /* elements from one row to the next */
    int flags;
};

struct scale_settings {
    float scale;
    int first_row; /* the id of the table's first row */
    int padding;   /* as in struct op */
};

struct epilogue_settings {
    struct dropout_mask mask;
    int activation;
    float scale; /* 0 for no scaling */
    int saves_gelu_input;
};

/* What each row of a and each column of b has in a slice of an int8 product besides its codes. For b, TERM_MEAN is the
 * sum. */
enum { TERM_SCALE, TERM_MEAN, INT8_TERMS };

struct int8_settings {
    int depth; /* of a slice of k */
    int is_a;  /* the factor is the first */
};

struct norm_settings {
    float epsilon;
    int centres;       /* LayerNorm, and not RMSNorm */
    float gain_offset; /* is added to the gain */
};

struct rotate_settings {
    float direction; /* 1, or -1 to rotate backwards */
    int head_size;
};

struct loss_settings {
    float smoothing; /* label smoothing */
    float scale;
};

struct output_loss_settings {
    int kind; /* an enum output_loss */
    float scale;
};

struct slice_settings {
    struct loss_settings loss;
    int first;      /* the id of the slice's first token */
    int vocabulary; /* the tokens of all slices */
};

struct total_settings {
    int squares; /* sum the squares of the elements */
    int is_last; /* the final pass: writes one double, instead of an fp32 partial sum for each group */
};

/* A joint launch has at most 2 ^ JOINT_BITS items. A module is compiled for as many as its driver's limit on a kernel's
 * parameters allows. */
#define JOINT_BITS 6
#define MAX_JOINT_ITEMS (1 << JOINT_BITS)
#ifndef JOINT_CAPACITY
#define JOINT_CAPACITY MAX_JOINT_ITEMS
#endif
#define JOINT_MATRICES 4

struct joint_item {
    int64_t offsets[JOINT_MATRICES]; /* bytes into each matrix's buffer */
    int64_t numbers;
    int share;     /* the numbers that each of its groups takes */
    int end_group; /* the item has the groups from the end of the previous item's to before this one */
    float decay;   /* as in struct update_factors */
};

struct joint_settings {
    struct update_factors factors;
    int count;
    struct joint_item items[JOINT_CAPACITY];
};

struct attention_settings {
    struct dropout_mask mask;
    float scale;
    int heads;
    int size;         /* the head size */
    int heads_per_kv; /* query heads that share a KV head (grouped-query attention) */
    int lookahead;    /* the keys after its own that a query sees */
    int window;       /* the most keys that a query sees; without a sliding window, more than any sequence has */
    int longest;      /* the most keys in one sequence */
    int tail_groups;  /* see cell_of_group */
};
