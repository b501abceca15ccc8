/* Every option of every command, in the order of --help. The help texts are also the man page and docs/options.md.
 * A row starts with: name, field, type, commands, value name, default, lowest and highest value, rule for resuming. */
#include "app/options/options.h"

#include "base/numbers.h"
#include "models/model.h"

#define FIELD(name) offsetof(struct snug_options, name)
#define BELOW_ONE 0.999
#define MANY 1e12

/* Short names for the commands, and for the sets of commands that share options. */
enum {
    TRAIN = COMMAND_TRAIN,
    EVAL = COMMAND_EVAL,
    GENERATE = COMMAND_GENERATE,
    PEEK = COMMAND_PEEK,
    TOKENIZE = COMMAND_TOKENIZE,
    TRANSLATE = COMMAND_TRANSLATE,
    SCORE = COMMAND_SCORE,
    IMPORT = COMMAND_IMPORT,
    EXPORT = COMMAND_EXPORT,
    DOCTOR = COMMAND_DOCTOR,
    PLAN = COMMAND_PLAN,
    BENCH = COMMAND_BENCH,
    REPORT = COMMAND_REPORT,
    CHAT = COMMAND_CHAT,
    SAMPLERS = GENERATE | CHAT,
    POOLERS = COMMAND_CLASSIFY | COMMAND_EMBED,
    WRITERS = TRAIN | EVAL | SAMPLERS | TRANSLATE,
    MODELS = WRITERS | POOLERS,
    PAIRS = TRAIN | EVAL | PEEK,
    SEARCHES = TRAIN | EVAL | TRANSLATE,
    READERS = TRAIN | EVAL | PEEK | TOKENIZE,
};

// clang-format off
const struct option_row option_table[] = {
    {"config", FIELD(config), OPTION_PATHS, IMPORT, "FILE...", .group = "Input", .help = "OpenNMT-tf configuration "
     "files; a later file overrides an earlier one. They may also be given without the flag."},
    {"hyp", FIELD(hyp), OPTION_PATH, SCORE, "FILE", .group = "Input", .help = "The translations to score, one per "
     "line. By default standard input."},
    {"ref", FIELD(ref), OPTION_PATHS, SCORE, "FILE...", .help = "The reference translations, line for line. Several "
     "files give several references for each line."},
    {"runs", FIELD(runs), OPTION_PATHS, REPORT, "DIR...", .help = "The run folders to show. They may also be given "
     "without the flag."},

    {"arch", FIELD(arch), OPTION_NAME_OR_PATH, TRAIN | IMPORT, "NAME", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_MODEL,
     .group = "Model", .help = "Pretrain from scratch (random weights) with this architecture: auto, a name such "
     "as gpt2, smollm2-135m, transformer-base or t5-small, or a config.json. An unknown name lists them all. auto, the "
     "default without --model, sizes the model and its batch to the data and to the length of the run."},
    {"model", FIELD(model), OPTION_PATH_OR_HUB, MODELS | PEEK | EXPORT, "DIR", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_MODEL,
     .help = "A pretrained model or a LoRA adapter, to fine-tune or to use: a folder as transformers or PEFT saves it, "
     "or org/name on the Hugging Face hub, with @REVISION for a branch, tag or commit."},
    {"task", FIELD(task), OPTION_CHOICE, PAIRS, "auto|text|pairs|chat|classify|embed|dpo", "auto", .help = "What the "
     "model learns: plain text, which for an encoder is masked language modelling; the targets of pairs; the answers of "
     "chats; labels; embeddings; or preferences, by DPO. By default it follows from the model and the records."},
    {"context", FIELD(context), OPTION_INTEGER, MODELS | PEEK, "N", "auto", 1, MAX_CONTEXT, .help = "The maximum sequence "
     "length in tokens; for pairs, of each side. By default the model's own, up to 2,048. eval and translate use the "
     "length that the model was trained with."},
    {"dropout", FIELD(dropout), OPTION_REAL, TRAIN, "X", "auto", 0, BELOW_ONE, .help = "The probability of every "
     "dropout in the model. By default the model's own; with --arch auto, 0.1 for more than 4 epochs and otherwise 0."},
    {"dropout-after", FIELD(dropout_after), OPTION_REAL, TRAIN, "EPOCHS", "auto", 0, MANY,
     .help = "Turn dropout on after this many epochs. By default 1 for an --arch without --dropout, since a model "
     "cannot overfit before its data repeats, and otherwise 0."},
    {"layers", FIELD(layers), OPTION_INTEGER, TRAIN, "N", "auto", 1, MAX_LAYERS, .help = "The number of layers of an "
     "--arch. An encoder-decoder gets this many in each half."},
    {"width", FIELD(width), OPTION_INTEGER, TRAIN, "N", "auto", 1, MAX_WIDTH, .help = "The hidden size (d_model) of an "
     "--arch."},
    {"heads", FIELD(heads), OPTION_INTEGER, TRAIN, "N", "auto", 1, MAX_WIDTH, .help = "The number of attention heads "
     "of an --arch. It must divide --width."},
    {"ffn", FIELD(ffn), OPTION_INTEGER, TRAIN, "N", "auto", 1, MAX_FFN, .help = "The feed-forward (intermediate) size "
     "of an --arch. By default it keeps its ratio to --width."},
    {"vocab-size", FIELD(vocab_size), OPTION_INTEGER, TRAIN, "N", "auto", 1, MAX_VOCABULARY,
     .help = "The vocabulary size of an --arch: the rows of its embedding. The tokenizer may have fewer tokens."},
    {"vocabularies", FIELD(vocabularies), OPTION_CHOICE, TRAIN, "auto|joint|separate", "auto",
     .help = "Whether source and target share one vocabulary. By default they do, unless their vocabulary files "
     "differ."},
    {"tie-embeddings", FIELD(tie_embeddings), OPTION_CHOICE, TRAIN, "auto|yes|no", "auto",
     .help = "Whether the output layer of an --arch shares the weights of its embedding. With a joint vocabulary, so "
     "does the source's embedding. By default as the architecture has it, and no for --arch auto."},

    {"data", FIELD(data), OPTION_PATHS, READERS, "PATH...", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_DATA, .group = "Data",
     .help = "The dataset: text, CSV, TSV, JSON, JSON Lines, Parquet or TMX files, plain or compressed with gzip, bzip2, "
     "zstd or xz; folders or zip archives of such files; or - for standard input. Training also takes the token store "
     "that snug prepare wrote."},
    {"source", FIELD(source), OPTION_PATHS, PAIRS | TRANSLATE | POOLERS, "FILE...", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_DATA,
     .is_side = true, .help = "Source sentences for translation, or texts to classify or embed, one per line."},
    {"target", FIELD(target), OPTION_PATHS, PAIRS, "FILE...", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_DATA,
     .is_side = true, .help = "The translations of --source, file for file and line for line. In snug eval, one source "
     "file may have several, as references."},
    {"corpora", FIELD(corpora), OPTION_TEXT, TRAIN | PEEK, "MAPPING", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_DATA,
     .repeats = true, .is_corpus = true, .help = "One of several corpora to mix, such as '{data: manual.tmx, weight: 3}'; "
     "in a run file, a list of them. Each has its files, and may have a name, a weight, validation files, and its own options "
     "for reading, such as fields and a prefix. Each is validated apart."},
    {"data-format", FIELD(data_format), OPTION_CHOICE, READERS, "auto|text|csv|tsv|json|parquet|tmx", "auto",
     .help = "The format of the data files. By default a file's name decides, or else its first lines."},
    {"data-kind", FIELD(data_kind), OPTION_CHOICE, READERS, "auto|records|prose|code|all", "auto",
     .help = "Which kind of files to read from a folder or a zip archive. By default the kind that makes up 90% of the "
     "bytes."},
    {"text-field", FIELD(text_field), OPTION_TEXT, READERS, "NAME", .exclusive_group = EXCLUSIVE_FIELD,
     .help = "The column or JSON field that holds the text, such as body, translation.fr, instances.0.output, or a "
     "column number from 1. By default snug picks the field if there is an obvious one."},
    {"source-field", FIELD(source_field), OPTION_TEXT, PAIRS, "NAME", .exclusive_group = EXCLUSIVE_FIELD, .is_side = true,
     .help = "The field that holds the source or prompt of a pair, by default 'source'. This option, --target-field "
     "and --text-field also take a template such as '{instruction}\\n\\n{input}'. A trained model remembers all "
     "three."},
    {"target-field", FIELD(target_field), OPTION_TEXT, PAIRS, "NAME", .exclusive_group = EXCLUSIVE_FIELD, .is_side = true,
     .help = "The field that holds the target or answer of a pair, by default 'target'."},
    {"label-field", FIELD(label_field), OPTION_TEXT, PAIRS, "NAME", .help = "The field that holds a record's label, its "
     "labels or the number to predict. It implies --task classify, whose default is 'label' or 'labels'. To classify "
     "pairs, name their texts with --source-field and --target-field."},
    {"label-type", FIELD(label_type), OPTION_CHOICE, TRAIN, "auto|single|multi|number", "auto", .help = "Whether a record "
     "has one label, several or a number to predict. By default a list is several labels, a decimal is a number, and "
     "anything else is one label, integers included. multi also splits at commas, semicolons and bars."},
    {"negative-field", FIELD(negative_field), OPTION_TEXT, PAIRS, "NAME", .help = "For embeddings, the field that holds "
     "a hard negative: a text that does not match the source. It implies --task embed. By default 'negative', if the "
     "records have that."},
    {"prefix", FIELD(prefix), OPTION_TEXT, PAIRS | TRANSLATE | GENERATE | POOLERS, "TEXT", .help = "Text to put before each "
     "source, such as a T5 task prefix or a tag for the target language. A trained model remembers its prefix, and '' "
     "turns that off. A decoder-only model's --prompt gets a prefix only from this option."},
    {"source-language", FIELD(source_language), OPTION_TEXT, PAIRS | TRANSLATE | GENERATE, "CODE", .help = "The language "
     "of the sources, such as de, de-DE or deu_Latn. It chooses the side of a TMX file, and the language token of a "
     "multilingual model. By default the language that the model was made or trained for."},
    {"target-language", FIELD(target_language), OPTION_TEXT, PAIRS | TRANSLATE | GENERATE, "CODE", .help = "The language "
     "to translate into. It takes the values of --source-language."},
    {"chat", FIELD(chat), OPTION_CHOICE, (WRITERS & ~CHAT) | PEEK, SWITCH_CHOICES, "false", .help = "Format prompts and "
     "answers with the model's chat template. Data files that hold chats imply it."},
    {"chat-template", FIELD(chat_template), OPTION_NAME_OR_PATH, WRITERS | PEEK, "NAME", .resume = RESUME_SAME_CONTENT,
     .help = "A Jinja file to use as the chat template, the name of one of the model's own, or chatml. By default "
     "the model's template, or ChatML in training a model that has none. A trained model is saved with its template."},
    {"template-args", FIELD(template_args), OPTION_TEXT, WRITERS | PEEK, "JSON", .help = "Variables for the chat "
     "template, such as '{\"enable_thinking\": false}'. A trained model remembers them."},
    {"header", FIELD(header), OPTION_CHOICE, READERS, "auto|yes|no", "auto", .help = "Whether the first row of a CSV "
     "or TSV file names its columns. By default yes, unless the row looks like data. If columns are chosen by number, "
     "the default is no, unless the row looks like names."},
    {"documents", FIELD(documents), OPTION_CHOICE, READERS, "file|paragraph|line", "file",
     .help = "What counts as one document in plain text: a whole file, a paragraph or a line."},
    {"encoding", FIELD(encoding), OPTION_TEXT, READERS | TRANSLATE | SCORE | POOLERS, "NAME", "auto",
     .help = "The character encoding of files without a byte order mark: any name that iconv -l lists, such as "
     "windows-1252, which Excel often writes. By default UTF-8."},
    {"bad-records", FIELD(bad_records), OPTION_CHOICE, READERS, "stop|skip", "stop", .help = "What to do with a "
     "malformed record: stop with an error, or skip and count it."},
    {"alignment", FIELD(alignment), OPTION_CHOICE, PAIRS | SCORE, "check|trust", "check", .resume = RESUME_UPDATES,
     .help = "With check, parallel files are refused if their lines seem shifted against each other. With trust, they "
     "are used as they are."},
    {"clean", FIELD(clean), OPTION_TEXT, TRAIN, "FLAWS", "auto", .earlier_value = "none", .help = "Which flawed training "
     "pairs of a translation model to drop: none, all, or any of repeats, copies and lengths, separated by commas. All "
     "three are counted in any case. By default copies,lengths."},
    {"write-flagged", FIELD(flagged), OPTION_PATH, TRAIN, "FILE", .resume = RESUME_IGNORED, .help = "Write the pairs "
     "that have one of the flaws of --clean to this new file, as JSON Lines."},
    {"all", FIELD(all), OPTION_CHOICE, PEEK, SWITCH_CHOICES, "false", .help = "Show every document in full, and not "
     "only the start of the first five."},
    {"tokenizer", FIELD(tokenizer), OPTION_PATH_OR_HUB, MODELS | PEEK | TOKENIZE, "PATH", .resume = RESUME_SAME_CONTENT,
     .help = "A tokenizer.json or a SentencePiece model, its folder, or org/name[@REVISION] on the Hugging Face hub. By default the model's "
     "own. For an --arch, snug trains a tokenizer on the data."},
    {"add-tokens", FIELD(add_tokens), OPTION_TEXT, TRAIN | PEEK, "TOKENS", .help = "Tokens to add to the vocabulary, "
     "separated by commas, such as '<think>,</think>'. Their rows of the embedding and the output layer are trained, "
     "even with --lora."},
    {"source-vocabulary", FIELD(source_vocabulary), OPTION_PATH, TRAIN, "FILE", .resume = RESUME_SAME_CONTENT,
     .help = "An OpenNMT-tf vocabulary file for the source language, in place of a tokenizer."},
    {"target-vocabulary", FIELD(target_vocabulary), OPTION_PATH, TRAIN, "FILE", .resume = RESUME_SAME_CONTENT,
     .help = "An OpenNMT-tf vocabulary file for the target language, in place of a tokenizer."},
    {"source-tokenization", FIELD(source_tokenization), OPTION_MODE_OR_PATH, TRAIN, "MODE",
     .resume = RESUME_SAME_CONTENT, .help = "How source text is split into the words of --source-vocabulary: space "
     "(the default), conservative, aggressive or char, with switches as in aggressive,joiner_annotate; an OpenNMT "
     "tokenization file in YAML; or a SentencePiece model."},
    {"target-tokenization", FIELD(target_tokenization), OPTION_MODE_OR_PATH, TRAIN, "MODE",
     .resume = RESUME_SAME_CONTENT, .help = "How target text is split into the words of --target-vocabulary. It takes "
     "the values of --source-tokenization."},

    {"valid", FIELD(valid), OPTION_PATH, TRAIN, "PATH", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_VALIDATION,
     .group = "Validation", .help = "The validation set, in the formats of --data. By default the validation split of "
     "a --data folder, or else a held-out share of the training data."},
    {"valid-source", FIELD(valid_source), OPTION_PATH, TRAIN, "FILE", .resume = RESUME_SAME_CONTENT, EXCLUSIVE_VALIDATION,
     .is_side = true, .help = "Source sentences of the validation set, one per line."},
    {"valid-target", FIELD(valid_target), OPTION_PATHS, TRAIN, "FILE...", .resume = RESUME_SAME_CONTENT,
     EXCLUSIVE_VALIDATION, .is_side = true, .help = "The translations of --valid-source. Further files are further "
     "references for BLEU and chrF."},
    {"valid-share", FIELD(valid_share), OPTION_REAL, TRAIN, "X", "auto", 0, 0.9, RESUME_SAME, EXCLUSIVE_VALIDATION,
     .help = "The fraction of the training data to hold out for validation; 0 turns validation off. By default 0.05, "
     "halved until the held-out data is at most 400 KB of text or 100 KB of source sentences."},
    {"eval-every", FIELD(eval_every), OPTION_INTEGER, TRAIN, "N", "auto", 0, MANY, RESUME_UPDATES,
     .help = "Validate every N updates; with 0, only at the end. Fine-tuning also validates before its first "
     "update. By default as often as takes under 5% of the time."},
    {"best", FIELD(best), OPTION_CHOICE, TRAIN, "auto|none|loss|bleu|chrf|score", "auto", .resume = RESUME_ENDING,
     .help = "Which checkpoint becomes the final model: the best by this validation metric, which guards against "
     "overfitting, or the last for none. score is the accuracy, F1, correlation or MRR of the task. By default "
     "the metric is BLEU for translation, the score for classifiers and embeddings, and otherwise the loss, and the "
     "last checkpoint wins if it is within one standard error of the best."},
    {"patience", FIELD(patience), OPTION_INTEGER, TRAIN, "N", "0", 0, MANY, RESUME_ENDING,
     .help = "Early stopping: end the run after N validations in a row without improvement; 0 turns it off."},
    {"min-improvement", FIELD(min_improvement), OPTION_REAL, TRAIN, "X", "0", 0, 100, RESUME_UPDATES,
     .help = "For early stopping with --patience, a validation counts as an improvement only if the metric gains more "
     "than this."},

    {"batch-tokens", FIELD(batch_tokens), OPTION_INTEGER, TRAIN, "N", "auto", 1, 1e9, RESUME_SAME, EXCLUSIVE_BATCH,
     .group = "Update", .help = "The effective batch size in target tokens, over all devices, rounded down to whole "
     "sequences or pairs. Gradient accumulation is automatic. By default 1,024 tokens or 4 sequences, whichever is "
     "more. For a new model it grows with the hidden size and with the root of the run's length."},
    {"batch-examples", FIELD(batch_examples), OPTION_INTEGER, TRAIN, "N", NULL, 1, 1e9, RESUME_SAME, EXCLUSIVE_BATCH,
     .help = "The effective batch size in sequences, pairs or conversations, in place of --batch-tokens. By default 16 "
     "for prompts with answers, for chats, for DPO and for fine-tuning a --model on pairs; 32 for a classifier; and 64 "
     "for embeddings, whose batch is also their negatives."},
    {"optimizer", FIELD(optimizer), OPTION_CHOICE, TRAIN, "auto|adamw|adafactor|adamw8|sgd|muon", "auto",
     .help = "The optimizer. By default muon for a new model, which it pretrains in far fewer updates, and adamw for "
     "fine-tuning or if --learning-rate, --beta1 or --beta2 is given. The state takes 8 bytes per parameter for adamw, "
     "4 for muon, about 2 for adamw8 (8-bit AdamW), and almost none for adafactor and sgd."},
    {"beta1", FIELD(beta1), OPTION_REAL, TRAIN, "X", "auto", 0, 0.999999, .help = "The decay rate of the first moment "
     "in AdamW and Muon, by default 0.9, or 0.8 for LoRA with AdamW. For SGD it is the momentum, by default 0."},
    {"beta2", FIELD(beta2), OPTION_REAL, TRAIN, "X", "auto", 0, 0.999999, .help = "The decay rate of the second moment "
     "in AdamW. By default 0.99 for a new model under Muon, and otherwise 0.95, or 0.98 for translation."},
    {"learning-rate", FIELD(learning_rate), OPTION_REAL, TRAIN, "X", "auto", 0, 1e6, RESUME_UPDATES,
     .help = "The peak learning rate. By default it follows the hidden size. A new model gets 0.07 / sqrt(hidden size) "
     "with Muon, and otherwise 0.4 / hidden size, up to 0.004. It is 0.08 / hidden size, up to 0.0001, for full fine-tuning of a --model; and 0.8 / hidden size x sqrt(32 / "
     "alpha), up to 0.002, for LoRA. Before those limits, it is halved for labels and masked text, "
     "quartered for embeddings, and divided by 20 for DPO. With SGD the defaults are 100 times as high."},
    {"head-rate-factor", FIELD(head_rate_factor), OPTION_REAL, TRAIN, "X", "auto", 1e-6, 1e6, .help = "The learning rate "
     "of a classifier's output layer is this times --learning-rate. By default a new layer on an encoder gets a rate of "
     "0.003, and any other the same rate as the rest."},
    {"dpo-beta", FIELD(dpo_beta), OPTION_REAL, TRAIN, "X", "auto", 1e-6, 1e3, .help = "DPO's beta, by default 0.1. A "
     "higher value keeps the model closer to the one that it started from."},
    {"adamw-rate-factor", FIELD(adamw_rate_factor), OPTION_REAL, TRAIN, "X", "auto", 0, 1e6, RESUME_UPDATES,
     .earlier_value = "1", .help = "Muon leaves the embeddings, the output layer, norms and biases to AdamW, whose "
     "learning rate is this times --learning-rate. By default 3 for a new model, and 1 in fine-tuning "
     "or if the model scales its embeddings."},
    {"schedule", FIELD(schedule), OPTION_CHOICE, TRAIN, "auto|trapezoid|linear|cosine|constant|noam", "auto",
     .resume = RESUME_UPDATES, .help = "The learning rate schedule after warm-up. trapezoid (warmup-stable-decay) "
     "stays level for the first 40%, and then decays linearly. trapezoid, linear and cosine end at zero. noam decays "
     "with the inverse square root of the step. By default trapezoid, or linear if Muon trains a new model for more "
     "than 4 epochs."},
    {"early-decay", FIELD(early_decay), OPTION_CHOICE, TRAIN, "auto|yes|no", "auto", .resume = RESUME_UPDATES,
     .earlier_value = "no", .help = "Once the data repeats and validation stops improving, decay the learning rate to "
     "zero over a few more updates, and end the run. By default yes for a new model with no length and no --patience."},
    {"warmup", FIELD(warmup), OPTION_INTEGER, TRAIN, "N", "auto", 0, MANY, RESUME_UPDATES,
     .help = "The number of updates over which the learning rate rises to its peak. By default a tenth of the run, or "
     "a third for an --arch with AdamW. It is at most 200, or 20 for an --arch with Muon."},
    {"weight-decay", FIELD(weight_decay), OPTION_REAL, TRAIN, "X", "auto", 0, 100, .help = "Decoupled weight decay of "
     "matrices and embeddings; biases and norms have none. By default 0.1, and 0 for SGD. A new model under Muon gets more "
     "if an epoch has few updates."},
    {"clip", FIELD(clip), OPTION_REAL, TRAIN, "X", "1", 0, MANY, .help = "Gradient clipping: the maximum global norm "
     "of the gradients; 0 turns it off."},
    {"label-smoothing", FIELD(label_smoothing), OPTION_REAL, TRAIN, "X", "auto", 0, BELOW_ONE,
     .help = "Label smoothing of the training loss; the validation loss has none. By default 0, and 0.1 for "
     "translation."},
    {"lora", FIELD(lora), OPTION_INTEGER, TRAIN, "RANK", NULL, 1, 4096, .group = "Frozen weights",
     .help = "Fine-tune with LoRA: freeze the --model, and train adapters of this rank."},
    {"lora-alpha", FIELD(lora_alpha), OPTION_REAL, TRAIN, "X", "auto", 1e-3, 1e6, .help = "LoRA's alpha: an adapter's "
     "output is multiplied by alpha / rank. By default twice the rank."},
    {"lora-dropout", FIELD(lora_dropout), OPTION_REAL, TRAIN, "X", "auto", 0, BELOW_ONE, .help = "The probability of "
     "dropout on the input of each adapter. By default 0, or what an adapter that is trained further has."},
    {"lora-targets", FIELD(lora_targets), OPTION_TEXT, TRAIN, "NAMES", .help = "The layers that get adapters, separated "
     "by commas and named as in PEFT's target_modules, such as q_proj,v_proj or all-linear,embed_tokens,lm_head. By "
     "default all-linear: every linear layer of the blocks."},
    {"freeze", FIELD(freeze), OPTION_TEXT, TRAIN, "PATTERN", .repeats = true, .help = "Do not train the weights whose "
     "names match, such as embed_tokens or 'layers.[0-9].*'. It may be given several times."},
    {"quantize", FIELD(quantize), OPTION_CHOICE, MODELS, "none|int8|nf4", "none", .help = "Quantize the frozen weights "
     "of linear layers to 8.5 bits (int8) or 4.5 bits (nf4) each, to save memory. In training it needs --lora; nf4 "
     "with --lora is QLoRA."},
    {"quantize-embeddings", FIELD(quantize_embeddings), OPTION_CHOICE, MODELS, "auto|none|int8|nf4", "auto",
     .earlier_value = "none",
     .help = "With --quantize, the type of the embedding and the output layer. By default int8, which leaves the loss "
     "almost unchanged. none keeps them as they were published. nf4 is for an embedding that is not tied to the output "
     "layer, which stays int8; it raises the loss a little."},

    {"steps", FIELD(steps), OPTION_INTEGER, TRAIN, "N", NULL, 0, MANY, RESUME_UPDATES, EXCLUSIVE_LENGTH, .group = "Length",
     .help = "Train for this many updates (optimizer steps). Give at most one of --steps, --tokens, --epochs and "
     "--minutes."},
    {"tokens", FIELD(tokens), OPTION_INTEGER, TRAIN, "N", NULL, 1, 1e15, RESUME_UPDATES, EXCLUSIVE_LENGTH,
     .is_large = true, .help = "Train on this many target tokens, such as 300M or 2.5B."},
    {"epochs", FIELD(epochs), OPTION_REAL, TRAIN, "X", "auto", 1e-9, 1e6, RESUME_UPDATES, EXCLUSIVE_LENGTH,
     .help = "Train for this many passes over the data. By default 1 for a --model or with --lora, but a "
     "classifier gets up to 10 to reach 1,500 updates, and embeddings up to 3 to reach 300. --arch auto gets "
     "24 for 100 KB of text, and half as many for each tenfold. A named --arch gets enough for 20 tokens per parameter, "
     "from 1 to 8 epochs, or to 5 for translation."},
    {"minutes", FIELD(minutes), OPTION_REAL, TRAIN, "X", NULL, 1e-4, 1e8, RESUME_UPDATES, EXCLUSIVE_LENGTH,
     .help = "Finish the whole command within this time; the learning rate schedule is fitted to it. A resumed run "
     "gets the time that is left."},

    {"prompt", FIELD(prompt), OPTION_TEXT, GENERATE, "TEXT", .group = "Generation", .help = "The text to continue. "
     "By default standard input if that is a pipe or a file, and otherwise the model starts a new document."},
    {"prompt", FIELD(prompt), OPTION_TEXT, REPORT, "TEXT", .help = "The text that each run's newest checkpoint "
     "continues or translates as a sample. With this option, samples are made however large the model is. By default "
     "the start of the validation data."},
    {"system", FIELD(system), OPTION_TEXT, SAMPLERS, "TEXT", .help = "The system message of the conversation. In "
     "generate it implies --chat."},
    {"temperature", FIELD(temperature), OPTION_REAL, SAMPLERS, "X", "0.8", 0, 100, .help = "The sampling temperature, "
     "which divides the logits; 0 is greedy decoding."},
    {"top-k", FIELD(top_k), OPTION_INTEGER, SAMPLERS, "N", "40", 0, MANY, .help = "Sample only among the N most likely "
     "tokens; 0 for no limit."},
    {"top-p", FIELD(top_p), OPTION_REAL, SAMPLERS, "X", "1", 0, 1, .help = "Nucleus sampling, applied after --top-k: "
     "sample only among the fewest tokens whose probabilities add up to this."},
    {"repetition-penalty", FIELD(repetition_penalty), OPTION_REAL, SAMPLERS, "X", "auto", 0.01, 100, .help = "Makes the "
     "tokens that are in the text already less likely, as in transformers; 1 turns it off. By default the value in the "
     "model's generation_config.json, or else 1."},

    {"max-tokens", FIELD(max_tokens), OPTION_INTEGER, SAMPLERS | TRANSLATE, "N", "auto", 0, MANY, .group = "Decoding",
     .help = "The maximum number of new tokens; an end token stops sooner. By default 200 in generate, and "
     "half the context for an answer in chat. A "
     "translation gets 3 times its source's length plus 10, and at least 200 from a decoder-only model. A model that "
     "was trained on longer targets gets their length."},
    {"beam", FIELD(beam), OPTION_INTEGER, SEARCHES, "N", "auto", 1, MAX_BEAM, RESUME_ENDING,
     .help = "The beam size for translation; 1 is greedy decoding. By default the size that the model was trained "
     "with, or its num_beams, or else 4, and 1 for a decoder-only model."},
    {"length-penalty", FIELD(length_penalty), OPTION_REAL, SEARCHES, "X", "auto", 0, MAX_LENGTH_PENALTY, RESUME_ENDING,
     .help = "In beam search, a translation's log-probability is divided by its length to this power, so higher values "
     "favour longer translations. By default the value that the model was trained with, or its length_penalty, or else 1."},
    {"n-best", FIELD(n_best), OPTION_INTEGER, TRANSLATE, "N", "1", 1, MAX_BEAM, .help = "Write the N best translations "
     "of each line, best first, on N lines. The beam is at least N wide."},
    {"scores", FIELD(scores), OPTION_CHOICE, TRANSLATE, SWITCH_CHOICES, "false", .help = "Start each line with its "
     "score and ' ||| '. The score is the log-probability, divided as --length-penalty says."},
    {"keep-placeholders", FIELD(placeholders), OPTION_CHOICE, SEARCHES, "auto|yes|no", "auto", .resume = RESUME_ENDING,
     .earlier_value = "no", .help = "Whether each placeholder and tag of a source, such as {0}, %s or <b>, must come "
     "through into its translation. By default yes for a model that translates, and no for one that does another task."},
    {"bleu-tokenize", FIELD(bleu_tokenize), OPTION_CHOICE, TRAIN | EVAL | SCORE, "13a|zh|char|none", "13a",
     .resume = RESUME_ENDING, .group = "Scoring", .help = "How BLEU splits text into words, as sacreBLEU's --tokenize "
     "does."},

    {"seed", FIELD(seed), OPTION_INTEGER, TRAIN | SAMPLERS, "N", "auto", 0, 9e15, .group = "Randomness",
     .help = "The random seed. By default 1 in training, and different each time in generation."},

    {"precision", FIELD(precision), OPTION_CHOICE, MODELS, "auto|fp32|bf16|fp16|int8", "auto", .resume = RESUME_UPDATES,
     .group = "Resources", .help = "Mixed precision: the type of matrix products in training and in evaluating the "
     "loss; int8 also serves for translating, classifying and embedding. Trained weights stay in fp32. By default bf16 or fp16 for training on a GPU that is faster in 16 bits, "
     "int8 for training on a CPU the kinds of model on which it is level with fp32, and otherwise fp32. "
     "int8 is about twice as fast as fp32 on a CPU, and is predicted to be so on a GTX 10 or 16 card."},
    {"device", FIELD(device), OPTION_TEXT, MODELS | DOCTOR, "auto|all|cpu|N|cuda:N|opencl:N", "auto",
     .resume = RESUME_MACHINE, .is_per_device = true, .help = "Where to compute. N is a card's number. For multi-GPU "
     "training, give all, or a list such as 0,1. By default the best GPU, or else the CPU. doctor checks all devices by default."},
    {"threads", FIELD(threads), OPTION_INTEGER, MODELS | TOKENIZE | EXPORT, "N", "auto", 1, 1024, RESUME_MACHINE,
     .help = "The number of CPU threads. By default one for each core that the process may use. Results do not depend "
     "on it, unless memory is so short that it changes the plan."},
    {"memory", FIELD(memory), OPTION_SIZE, MODELS | READERS | SCORE, "SIZE", "auto", 1, 0x1p60, RESUME_MACHINE,
     .is_per_device = true, .help = "The memory budget, such as 512M or 8G: VRAM on a GPU, and the RAM of the whole "
     "process on the CPU. snug fits the work into it, or says at the start that it would run out of memory. Training "
     "takes one size for each device, such as 8G,6G. By default all that is free."},
    {"host-memory", FIELD(host_memory), OPTION_SIZE, MODELS, "SIZE", "auto", 1, 0x1p60, RESUME_MACHINE,
     .help = "The RAM budget of the process when it computes on a GPU, which limits CPU offload. By default all that "
     "is free."},
    {"micro-batch-tokens", FIELD(micro_batch_tokens), OPTION_INTEGER, TRAIN | EVAL | POOLERS, "N", "auto", 1, 1 << 24,
     RESUME_UPDATES, .help = "The tokens in one forward pass, in whole sequences and at least one. Gradient "
     "accumulation makes up the rest of a batch. By default snug chooses the fastest size that fits."},
    {"recompute", FIELD(recompute), OPTION_CHOICE, TRAIN, "auto|none|all", "auto", .resume = RESUME_UPDATES,
     .help = "Gradient checkpointing (activation recomputation), which saves memory and costs time. auto recomputes as "
     "little as lets the run fit."},
    {"offload", FIELD(offload), OPTION_CHOICE, MODELS, "auto|none", "auto", .resume = RESUME_UPDATES,
     .help = "With auto, the weights, gradients and optimizer state that do not fit on the device may be offloaded to "
     "RAM and to disk, as in ZeRO-Offload. none forbids that."},
    {"parallel", FIELD(parallel), OPTION_CHOICE, TRAIN, "auto|data|pipeline", "auto", .resume = RESUME_UPDATES,
     .help = "How multi-GPU training divides the work. data gives each device the whole model, a shard of the "
     "optimizer state and a share of the batch; pipeline gives each some of the layers. By default whichever is "
     "predicted to be faster."},
    {"timeout", FIELD(timeout), OPTION_REAL, TRAIN, "SECONDS", "30", 1, 1e6, RESUME_IGNORED,
     .help = "With several devices or MPI ranks, end the run if a rank is silent for this long. A device is allowed "
     "twice this, plus the time of ten updates."},
    {"spill-dir", FIELD(spill_dir), OPTION_PATH, MODELS, "DIR", .resume = RESUME_MACHINE,
     .help = "The folder for offloading to disk, created if needed. By default --out in training; other commands "
     "offload to disk only if it is given."},

    {"hardware", FIELD(hardware), OPTION_TEXT, PLAN, "CARDS", .resume = RESUME_IGNORED, .group = "Other hardware",
     .repeats = true, .help = "Plan for these GPUs in place of --device, such as rtx-3090, 2xgtx-1080 or "
     "gtx-980+gtx-970. Repeat the option to compare several set-ups. 'list' prints the catalogue."},
    {"host", FIELD(host), OPTION_TEXT, PLAN, "PROCESSOR", .resume = RESUME_IGNORED, .help = "The CPU to plan for, such "
     "as i7-7700k: alone, or as the host of --hardware. By default the host is fast enough not to slow any GPU and, "
     "without --host-memory, has the RAM of an ordinary desktop."},
    {"price", FIELD(price), OPTION_REAL, PLAN, "PER_HOUR", NULL, 0, 1e9, RESUME_IGNORED, .repeats = true,
     .help = "The price of an hour, in any currency, to estimate the cost of the run. Give it once, or once for each "
     "--hardware."},

    {"profile", FIELD(profile), OPTION_CHOICE, BENCH, SWITCH_CHOICES, "false", .resume = RESUME_IGNORED,
     .group = "Timing", .help = "Also show the time of each kind of op, and how much of the device's FLOP/s or memory "
     "bandwidth it reaches."},

    {"out", FIELD(out), OPTION_PATH, TRAIN, "DIR", .resume = RESUME_IGNORED, .group = "Output",
     .help = "The run folder, for checkpoints, logs and the final model. If it holds a checkpoint, the run resumes, "
     "and omitted options keep their recorded values. By default snug train uses the folder 'run'."},
    {"save-every", FIELD(save_every), OPTION_INTEGER, TRAIN, "N", "auto", 0, MANY, RESUME_UPDATES,
     .help = "Save a checkpoint every N updates; with 0, only the best and the last. By default checkpoints are at "
     "least a minute apart, and take at most 2% of the time."},
    {"keep", FIELD(keep), OPTION_INTEGER, TRAIN, "N", "3", 1, MANY, RESUME_ENDING, .help = "How many of the newest "
     "checkpoints to keep, besides the best one and those that --average needs."},
    {"average", FIELD(average), OPTION_INTEGER, TRAIN, "N", "1", 1, 1000, RESUME_ENDING,
     .help = "Checkpoint averaging: the final model is the mean of the last N checkpoints of --save-every, including "
     "the final one. Without --save-every, the N checkpoints are spread over the last fifth of the run."},
    {"out", FIELD(destination), OPTION_PATH, EXPORT, "PATH", .resume = RESUME_IGNORED,
     .help = "The folder or file to write. It must not exist yet."},
    {"format", FIELD(format), OPTION_CHOICE, EXPORT, "auto|hf|gguf|ollama|ct2", "auto", .resume = RESUME_IGNORED,
     .help = "hf writes a folder for transformers, gguf a file for llama.cpp, ollama a folder with that file and its "
     "Modelfile, and ct2 a folder for CTranslate2. By default what --quantize implies, or gguf if --out ends in .gguf, and "
     "otherwise hf."},
    {"precision", FIELD(stored_precision), OPTION_CHOICE, EXPORT, "auto|fp32|bf16|fp16", "auto", .resume = RESUME_IGNORED,
     .help = "The type in which to store the weights. By default the model's own type, which for a fine-tuned model or "
     "an adapter is its base model's, and fp32 for ct2. bf16 and fp16 are half the size of fp32."},
    {"quantize", FIELD(stored_quantization), OPTION_CHOICE, EXPORT, "none|q8_0|q4_k_m|int8", "none", .resume = RESUME_IGNORED,
     .help = "Write a quantized GGUF file, with the types that llama-quantize chooses: q8_0 takes 8.5 bits for a "
     "weight, and q4_k_m about 5. int8 is for CTranslate2."},
    {"out", FIELD(page), OPTION_PATH, REPORT, "FILE", .resume = RESUME_IGNORED, .help = "The HTML file to write; an "
     "existing file is replaced only if it is a report. By default standard output, or report.html if standard output "
     "is a terminal."},
};
// clang-format on

const int option_count = COUNT_OF(option_table);
