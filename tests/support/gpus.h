/* GPUs on a machine that has none: PoCL, and the stand-in for CUDA. */
#pragma once

#include "support/pairs.h"

#define OP_CHECK SNUG_TOOLS "/op_check"

/* SNUG_TEST_GPUS: unset, "common" or "all". */
enum reach { REACH_BRIEF, REACH_COMMON, REACH_ALL };
enum reach gpu_reach(void);
/* Skips a test that is beyond it. */
void require_reach(enum reach least);

/* Makes cuda:0 a card of this generation. Skips the test if no NVRTC here compiles for it. */
void use_standin(int generation);
/* Of the last run on the stand-in. */
double standin_count(const char *name);

/* Twenty updates of a small model of each family, with dropout, follow the CPU's. Decoding then gives the same text. */
void check_families_follow_the_cpu(const char *device);
/* A run that moves from the CPU to the device and back follows one that stays. */
void check_checkpoints_move(const char *device);
/* Random strategies, through the host and the disk, give the bits of the plain one. It runs in this process. */
void check_offload_changes_no_bit(const char *device);
/* A gated T5 learns in fp16, close to the CPU in fp32. */
void check_training_in_fp16(const char *device);
