/* Turns `all` and the numbers in --device into names such as cuda:0. A machine's cards are numbered from 0: first those
 * of CUDA, in its order, and then those that only OpenCL serves. */
#pragma once

#include "base/format.h"
#include "base/names.h"
#include "runtime/cluster.h"

bool names_all_cards(const char *text);
/* Whether the text of --device may stand for more than one device. */
bool may_name_several_devices(const char *text);
/* Finds the name of the card with this number. */
MUST_CHECK bool card_name_of(int number, struct label *name, snug_error *error);
/* Adds the names of all cards that can be used, with a warning for each of the others. The ranks of one machine take
 * the cards in turn. Fails if that leaves none. */
MUST_CHECK bool card_names_add_all(struct names *names, struct rank_info rank_info, const snug_observer *observer,
                                   snug_error *error);
