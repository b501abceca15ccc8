/* Helpers for testing GPUs on a machine that has none: with PoCL for OpenCL, and the stand-in for CUDA. */
#pragma once

#include "support/pairs.h"

#define OP_CHECK SNUG_TOOLS "/op_check"

/* How many of the slow GPU tests to run, as SNUG_TEST_GPUS says: unset, "common" or "all". */
enum reach { REACH_BRIEF, REACH_COMMON, REACH_ALL };
enum reach gpu_reach(void);
/* Skips the test unless SNUG_TEST_GPUS asks for at least this reach. */
void require_reach(enum reach reach);

/* Makes cuda:0 a card of this generation. Skips the test if no NVRTC here compiles for it. */
void use_standin(int generation);
/* A counter from the stand-in's report of the last run, such as "launches". */
double standin_count(const char *name);

/* Checks that some updates of a small model of each family, with dropout, give the CPU's losses, and that decoding
 * then gives the CPU's text. Below REACH_ALL, Gemma 3 stands for Llama's later relatives. */
void check_families_follow_the_cpu(const char *device);
/* The same for the losses of classify, embed, masked text and dpo. Below REACH_ALL, BERT stands for all encoders. */
void check_tasks_follow_the_cpu(const char *device);
/* Checks that a run that resumes on the device and then on the CPU has the losses of a run that stays on the CPU. */
void check_checkpoints_move(const char *device);
/* Checks, in this process, that random plans with recomputation and offload give the same bits as the plain plan. */
void check_offload_changes_no_bit(const char *device);
/* Checks that a gated T5 learns in fp16 on the device, with losses close to the CPU's in fp32. */
void check_training_in_fp16(const char *device);
/* Checks that the device rounds to int8 as the CPU does: its gradient is far nearer to the CPU's than that is to fp32.
 */
void check_int8_follows_the_cpu(const char *device);
