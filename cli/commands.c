/* The table of snug's commands, in the order of snug --help. */
#include "chat.h"
#include "cli.h"
#include "console.h"
#include "stdin_reader.h"

#include "app/options/suggestions.h"
#include "app/spec/input_format.h"
#include "os/terminal.h"

/* Makes standard input the prompt, if it is redirected and the command has a model but no --prompt. */
static bool take_piped_prompt(snug_options *options, const snug_observer *observer, snug_error *error) {
    struct buffer prompt = {0};
    bool ok = options->prompt.given || !options->model.known || !is_pipe_or_file(stdin) ||
              (stdin_read_prompt(&prompt, options_ask_for_chat(options), observer, error) &&
               snug_options_set(options, "prompt", buffer_text(&prompt), error) == SNUG_OK);
    buffer_free(&prompt);
    return ok;
}

static snug_status run_generate(const struct arguments *arguments, struct console *console, snug_error *error) {
    snug_options *options = arguments->options;
    if (!take_piped_prompt(options, &console->observer, error)) {
        return error->status;
    }
    /* A person reads the prompt and its continuation as one text. A script already has the prompt. */
    bool shows_prompt = console->prints_to_terminal && !options_ask_for_chat(options);
    console->lead_in = shows_prompt ? option_text(&options->prompt) : NULL;
    return snug_generate(options, &console->observer, error);
}

static snug_status run_verify(const struct arguments *arguments, struct console *console, snug_error *error) {
    if (!arguments->operand) {
        error_set(error, SNUG_INVALID, "say which folder to verify, such as: snug verify run");
        return SNUG_INVALID;
    }
    return snug_verify(arguments->operand, &console->observer, error);
}

static snug_status run_report(const struct arguments *arguments, struct console *console, snug_error *error) {
    bool needs_file = console->prints_to_terminal && !arguments->options->page.known;
    snug_status status = needs_file ? snug_options_set(arguments->options, "out", "report.html", error) : SNUG_OK;
    return status == SNUG_OK ? snug_report(arguments->options, &console->observer, error) : status;
}

// clang-format off
const struct cli_command cli_commands[] = {
    {.name = "train", .call = snug_train, .takes_operand = true,
     .synonyms = "finetune fine-tune tune pretrain sft lora fit resume",
     .summary = "Pretrain or fine-tune a model, or resume a run",
     .usage = "snug train [RUN.yml] [options]",
     .description =
         "Tokenizes the data, prints the memory plan, trains, validates and writes OUT/model. Ctrl-C saves a\n"
         "checkpoint and stops, and the same command resumes. Every option is also a key of the YAML run file;\n"
         "flags override the file.",
     .example = "snug train --data shakespeare.txt --minutes 2"},

    {.name = "plan", .call = snug_plan, .takes_operand = true,
     .synonyms = "estimate estimate-memory dry-run",
     .summary = "Predict the memory and the speed of a training run",
     .usage = "snug plan [RUN.yml] [options]",
     .description =
         "Compiles the run that snug train would make with these options, for this machine or for --hardware,\n"
         "and prints its memory, its speed and its bottleneck. It needs no data and no weights. It exits with\n"
         "status 3 if the run would be out of memory on all of the hardware.",
     .example = "snug plan --arch gpt2-large --tokens 1B --hardware rtx-3090 --hardware 2xrtx-3060"},

    {.name = "bench", .call = snug_bench, .takes_operand = true,
     .synonyms = "benchmark profile",
     .summary = "Time a few training updates on this machine",
     .usage = "snug bench [RUN.yml] [options]",
     .description =
         "Runs the updates that snug train would make with these options, on random weights and tokens, and\n"
         "prints the measured speed and memory beside the predicted ones. It reads no data and no weights, and\n"
         "saves nothing. It runs for --steps updates or for --minutes, by default for ten seconds.",
     .example = "snug bench --arch gpt2 --context 256 --memory 1G"},

    {.name = "prepare", .call = snug_prepare, .takes_operand = true,
     .synonyms = "preprocess build-vocab vocab",
     .summary = "Train the tokenizer and tokenize a dataset ahead of training",
     .usage = "snug prepare [RUN.yml] [options]",
     .description =
         "Writes the tokenizer and the token store to OUT/data, as snug train would, and prints a summary. If\n"
         "the options name no model, it prepares for --arch auto. The same command resumes\n"
         "after a stop. Any run can then take --data OUT/data.",
     .example = "snug prepare --data reviews.csv --vocab-size 8192 --out reviews"},

    {.name = "peek", .call = snug_peek, .takes_operand = true,
     .synonyms = "inspect preview head show",
     .summary = "Show how snug reads a dataset",
     .usage = "snug peek [RUN.yml] [options]",
     .description =
         "Says which format and fields it found in each file, and shows the start of the first five documents.\n"
         "From a run file, it takes only the options that say how to read the data.",
     .example = "snug peek --data reviews.csv"},

    {.name = "tokenize", .call = snug_tokenize,
     .synonyms = "encode",
     .summary = "Print the token ids of documents",
     .usage = "snug tokenize --tokenizer PATH --data PATH... [options]",
     .description = "Prints one JSON array for each document, with no special tokens added.",
     .example = "snug tokenize --tokenizer run/model --data lines.txt --documents line"},

    {.name = "eval", .call = snug_eval,
     .synonyms = "evaluate test validate perplexity ppl",
     .summary = "Measure a model's loss, and its BLEU, accuracy or recall",
     .usage = "snug eval --model DIR (--data PATH... | --source FILE --target FILE...) [options]",
     .description =
         "Cuts the text into windows of --context tokens that do not overlap, so that every token but the\n"
         "first is predicted once. No special token is added to a single document. Sentence pairs are also\n"
         "translated, and scored by BLEU and chrF. A classifier gets its accuracy and macro F1, and an embedding\n"
         "model its recall and MRR.",
     .example = "snug eval --model run/model --data test.txt"},

    {.name = "generate", .run = run_generate,
     .synonyms = "sample infer inference predict complete run",
     .summary = "Continue a prompt, or answer it with --chat",
     .usage = "snug generate --model DIR [--prompt TEXT | < FILE] [options]",
     .description =
         "Streams the generated text to standard output. On a terminal, a prompt that is continued is shown\n"
         "before it. Without --prompt, standard input is the prompt if it is a pipe or a file, up to 1 MiB.",
     .example = "snug generate --model run/model --prompt \"ROMEO:\""},

    {.name = "chat", .run = run_chat,
     .synonyms = "talk converse conversation interactive repl",
     .summary = "Hold a conversation with a chat model",
     .usage = "snug chat --model DIR [options]",
     .description =
         "Answers each line of standard input as the next message of one conversation, and keeps the KV cache\n"
         "between turns. Write a message of several lines between \"\"\" and \"\"\". /clear starts a new conversation,\n"
         "and /system TEXT sets the system message. Ctrl-C stops an answer, and Ctrl-D or /exit ends the chat.",
     .example = "snug chat --model HuggingFaceTB/SmolLM2-135M-Instruct --system \"Answer briefly.\""},

    {.name = "translate", .call = snug_translate,
     .synonyms = "decode",
     .summary = "Translate lines of text",
     .usage = "snug translate --model DIR [options] < INPUT",
     .description =
         "Reads standard input or --source, and prints one translation for each line, in order, as lines\n"
         "arrive. A line that is longer than the model's context is translated in parts.",
     .example = "snug translate --model run/model < test.fr > output.en"},

    {.name = "classify", .call = snug_classify,
     .synonyms = "label categorize",
     .summary = "Predict the label of each line of text",
     .usage = "snug classify --model DIR [options] < INPUT",
     .description =
         "Reads standard input or --source, and prints each line's label and its probability, with a tab between\n"
         "them, as lines arrive. A tab in a line separates the two texts of a pair.",
     .example = "snug classify --model run/model < tickets.txt > teams.tsv"},

    {.name = "embed", .call = snug_embed,
     .synonyms = "embedding embeddings vectorize",
     .summary = "Compute the embedding of each line of text",
     .usage = "snug embed --model DIR [options] < INPUT",
     .description =
         "Reads standard input or --source, and prints each line's vector as numbers between commas, as lines\n"
         "arrive. It pools and normalizes as sentence-transformers does.",
     .example = "snug embed --model sentence-transformers/all-MiniLM-L6-v2 < passages.txt > vectors.csv"},

    {.name = "score", .call = snug_score,
     .synonyms = "bleu chrf sacrebleu",
     .summary = "Score translations by BLEU and chrF",
     .usage = "snug score --hyp FILE --ref FILE... [options]",
     .description =
         "Prints the corpus scores that sacreBLEU gives by default. Give it plain text, not tokenized text.",
     .example = "snug score --hyp output.en --ref test.en"},

    {.name = "export", .call = snug_export,
     .synonyms = "convert merge merge-lora save gguf ollama quantize",
     .summary = "Convert a model for transformers, llama.cpp or Ollama, merging a LoRA adapter",
     .usage = "snug export --model DIR --out PATH [options]",
     .description =
         "Writes a folder that transformers loads, a GGUF file for llama.cpp, or that file with a Modelfile\n"
         "for Ollama. The weights keep their type unless --precision or --quantize is given. It converts a few\n"
         "rows at a time, so the model need not fit in memory. It never overwrites a file.",
     .example = "snug export --model run/model --quantize q4_k_m --out tuned.gguf"},

    {.name = "import", .call = snug_import, .operands_option = "config",
     .synonyms = "migrate",
     .summary = "Turn an OpenNMT-tf configuration into a run file",
     .usage = "snug import CONFIG.yml... --arch NAME",
     .description =
         "Prints the run file that is equivalent to an OpenNMT-tf 1 or 2 configuration with auto_config.\n"
         "Comments in the run file say what became of each key. Save it in the folder that OpenNMT was run\n"
         "from.",
     .example = "snug import config.yml --arch transformer-big > snug.yml"},

    {.name = "verify", .run = run_verify, .takes_operand = true, .has_no_options = true,
     .synonyms = "check checksum",
     .summary = "Check a run's files against their checksums",
     .usage = "snug verify DIR [--json]",
     .description =
         "Reads every file of a run's token store, checkpoints and model, or of one such folder, and changes\n"
         "nothing. It exits with status 1 if a file is damaged.",
     .example = "snug verify run"},

    {.name = "report", .run = run_report, .operands_option = "runs",
     .synonyms = "plot tensorboard dashboard compare",
     .summary = "Make a web page with the loss curves of one or more runs",
     .usage = "snug report DIR... [options]",
     .description =
         "Writes one self-contained HTML page with curves, samples, memory, devices and warnings. The curves\n"
         "of several runs share each chart. A run may still be training, and is not disturbed.",
     .example = "snug report run other-run --out report.html"},

    {.name = "doctor", .call = snug_doctor,
     .synonyms = "env devices gpus info diagnose",
     .summary = "List the GPUs, and check each against the CPU",
     .usage = "snug doctor [options]",
     .description =
         "Lists the GPUs, their drivers and any missing library. Then it runs every op on each GPU, in each\n"
         "precision that the GPU has, and compares the results with the CPU's. It exits with status 1 if they\n"
         "differ.",
     .example = "snug doctor --device cuda:0"},
    {0},
};
// clang-format on

const struct cli_command *command_find(const char *name, snug_error *error) {
    const char *nearest = "--version";
    int distance = typo_distance(name, "--version version -v");
    EACH_COMMAND(command) {
        if (strcmp(command->name, name) == 0) {
            return command;
        }
        int edits = typo_distance(name, path_format("%s %s", command->name, command->synonyms).text);
        nearest = edits < distance ? command->name : nearest;
        distance = edits < distance ? edits : distance;
    }
    if (distance < NOT_CLOSE) {
        error_set(error, SNUG_INVALID, "there is no command '%.60s'. The nearest is %s; snug --help lists them all.",
                  name, nearest);
    } else {
        error_set(error, SNUG_INVALID,
                  "there is no command '%.60s', and none is close to it. snug --help lists them all.", name);
    }
    return NULL;
}
