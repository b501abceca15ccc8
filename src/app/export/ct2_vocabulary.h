/* The two JSON files of a CTranslate2 folder. CTranslate2 takes and gives tokens as text, spelled as the tokenizer's
 * own library spells them. */
#pragma once

#include "app/export/exporter.h"

/* Adds config.json and shared_vocabulary.json. */
MUST_CHECK bool ct2_add_vocabulary(struct sealed_writer *folder, const struct exporter *exporter, snug_error *error);
