/* Tests the reading of translation memories. */
#include "base/language_code.h"
#include "support/documents.h"
#include "support/process.h"

#define HEAD "<tmx version='1.4'><header srclang='en-US'/><body>\n"
#define VARIANT(language, text) "<tuv xml:lang='" language "'><seg>" text "</seg></tuv>"
#define UNIT(english, german) "<tu>" VARIANT("en-US", english) VARIANT("de-DE", german) "</tu>\n"
#define TAIL "</body></tmx>\n"
#define PAIRED .fields = {"source", "target"}

TEST(a_memory_as_tools_save_it_gives_the_pairs_of_a_clean_one) {
    static const char *const files[] = {
        HEAD UNIT("a &amp; b", "gr\u00FCn") TAIL,
        "\xEF\xBB\xBF<?xml version='1.0' encoding='UTF-8'?>\r\n<!DOCTYPE tmx SYSTEM 'tmx14.dtd'>\r\n" HEAD UNIT(
            "a &amp; b", "gr&#252;n") TAIL,
        "<?xml version='1.0' encoding='windows-1252'?>" HEAD UNIT("<![CDATA[a & b]]>", "gr\xFCn") TAIL,
        "\n\n<?xml version='1.0' encoding='UTF-16'?>" HEAD UNIT("\n    a &amp;\n    b\n  ", "gr\u00FCn") TAIL,
        "<!DOCTYPE tmx [<!ENTITY green 'gr\u00FCn'>]>" HEAD "<!-- <tu> -->" UNIT("a &amp; b", "&green;") TAIL,
        "<tmx><header srclang='EN'/><body><tu tuid='1'><prop type='x'>y</prop><note>z</note>"
        "<tuv lang='DE'><seg>gr\u00FCn</seg></tuv><tuv lang='EN'><note>z</note><seg>a &amp; b</seg></tuv></tu>" TAIL,
    };
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_text("a.tmx", files[i]);
        assert_documents("a.tmx", "a & b>gr\u00FCn|", PAIRED);
        assert_documents("a.tmx", "gr\u00FCn>a & b|", PAIRED, .languages = {"deu_Latn", "en"});
        assert_documents("a.tmx", "gr\u00FCn>a & b|", PAIRED, .languages = {NULL, "en-GB"});
        assert_documents("a.tmx", "gr\u00FCn|", .fields = {"de"});
    }
    write_text("a.tmx", files[0]);
    program_expect(0, "/usr/bin/iconv", "-f UTF-8 -t UTF-16LE -o b.tmx a.tmx");
    assert_documents("b.tmx", "a & b>gr\u00FCn|", PAIRED);
    write_text("memory.xml", files[1]);
    assert_documents("memory.xml", "a & b>gr\u00FCn|", PAIRED);
}

TEST(short_tags_and_placeholders_stay_and_other_formatting_goes) {
    write_text(
        "a.tmx",
        HEAD UNIT("<bpt i='1'>&lt;b&gt;</bpt>Save<ept i='1'>&lt;/b&gt;</ept> <ph>{0}</ph><ph x='2'/>",
                  "<bpt i='1'>{\\b </bpt><hi>Sichern</hi><ept i='1'>}</ept><ph>{\\footnote <sub>so</sub>}</ph>")
            UNIT("<bpt i='1'>&lt;cf font='Times New Roman' size='10' bold='on'&gt;</bpt>a<ept i='1'>&lt;/cf&gt;</ept>",
                 "b") TAIL);
    assert_documents("a.tmx", "<b>Save</b> {0}>Sichern|a>b|", PAIRED);
    write_text("a.tmx",
               HEAD UNIT("one<ph type='lb'/>two <ph>\\tab </ph> three<ph/>.",
                         "<bpt>{}</bpt>a<ept>{}</ept>b <ph>&lt;mq:rxt displaytext='%s' val='%s' /&gt;</ph>") TAIL);
    assert_documents("a.tmx", "one two three.>ab %s|", PAIRED);
}

TEST(a_region_that_the_file_has_excludes_the_others_and_two_that_fit_are_named) {
    write_text("a.tmx", HEAD "<tu>" VARIANT("en-US", "bus") VARIANT("pt-PT", "autocarro")
                            VARIANT("pt-BR", "onibus") "</tu>"
                                                       "<tu>" VARIANT("en-GB", "train")
                                                           VARIANT("pt-PT", "comboio") "</tu>" TAIL);
    assert_documents("a.tmx", "bus>onibus|", PAIRED, .languages = {"en", "pt_br"});
    assert_int_equal(read_tally.dropped[DROP_ONE_SIDED], 1);
    assert_documents("a.tmx", "bus>autocarro|train>comboio|", PAIRED, .languages = {"en", "pt-PT"});
    assert_refused(documents_of("a.tmx", PAIRED, .languages = {"en", "pt"}), SNUG_INVALID, "both pt-PT and pt-BR");
    assert_refused(documents_of("a.tmx", PAIRED, .languages = {"en", "fr"}), SNUG_INVALID,
                   "has en-US, pt-PT, pt-BR, en-GB");
    write_text("a.tmx", HEAD "<tu>" VARIANT("en-US", "color") VARIANT("en-GB", "colour") "</tu>" TAIL);
    assert_documents("a.tmx", "color>colour|", PAIRED);
    write_text("a.tmx", HEAD "<tu>" VARIANT("en-US", "a") VARIANT("de", "b") VARIANT("fr", "c") "</tu>" TAIL);
    assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, "with en-US, de, fr. Give --source-language");
}

TEST(a_region_that_comes_late_is_read_and_no_language_is_read_into_itself) {
    write_repeated("a.tmx", HEAD, UNIT("1", "2"), 20000,
                   "<tu>" VARIANT("en-GB", "3") VARIANT("de-AT", "4") "</tu>" TAIL);
    assert_contains(snug_ok("peek --data a.tmx --all").out, "\"4\"");
    assert_refused(documents_of("a.tmx", PAIRED, .languages = {"en", "eng"}), SNUG_INVALID, "from en to eng");
}

TEST(codes_match_across_their_spellings) {
    assert_int_equal(language_codes_match("de-DE", "DE_de"), MATCH_EXACT);
    assert_int_equal(language_codes_match("zh-TW", "zho_Hant"), MATCH_VARIANT);
    assert_int_equal(language_codes_match("zh-CN", "zho_Hant"), MATCH_LANGUAGE);
    assert_int_equal(language_codes_match("ar", "arb_Arab"), MATCH_LANGUAGE);
    assert_int_equal(language_codes_match("fre", "fr_XX"), MATCH_LANGUAGE);
    assert_int_equal(language_codes_match("ast", "as"), MATCH_NONE);
}

TEST(a_broken_unit_is_named_by_its_line_and_can_be_skipped) {
    static const char *const units[][2] = {{UNIT("a & b", "x"), "line 3: invalid XML"},
                                           {UNIT("a&#11;", "x"), "line 3: invalid XML"},
                                           {UNIT("<b>a", "x"), "line 3: invalid XML: mismatched tag"},
                                           {UNIT("gr\xFCn", "x"), "line 3: bytes that are not valid UTF-8"}};
    for (int i = 0; i < COUNT_OF(units); i++) {
        write_repeated("a.tmx", HEAD UNIT("1", "2"), units[i][0], 2, UNIT("3", "4") TAIL);
        assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, units[i][1]);
        assert_documents("a.tmx", "1>2|3>4|", PAIRED, .skips_broken = true);
        assert_int_equal(read_tally.dropped[DROP_BROKEN], 2);
    }
    write_text("a.tmx", HEAD UNIT("1", "2") "<tu><tuv xml:lang='en-US'><seg>3");
    assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, "may have been cut short");
    write_text("a.tmx", "<xliff><file/></xliff>");
    assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, "its root is <xliff>");
}

TEST(no_external_entity_is_read_and_entities_cannot_expand_without_limit) {
    write_text("private.txt", "private");
    write_text("a.tmx",
               "<!DOCTYPE tmx [<!ENTITY other SYSTEM 'private.txt'>]>" HEAD UNIT("&other;", "x") UNIT("1", "2") TAIL);
    assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, "external entity");
    assert_documents("a.tmx", "1>2|", PAIRED, .skips_broken = true);
    write_text("a.tmx", "<!DOCTYPE tmx SYSTEM 'tmx14.dtd'>" HEAD UNIT("a&nbsp;b", "x") TAIL);
    assert_refused(documents_of("a.tmx", PAIRED), SNUG_INVALID, "does not define the entity &nbsp;");
    struct path entities = {"<!DOCTYPE tmx [<!ENTITY e0 'some text'>"};
    for (int i = 1; i <= 40; i++) {
        entities = path_format("%s<!ENTITY e%d '&e%d;&e%d;'>", entities.text, i, i - 1, i - 1);
    }
    write_text("a.tmx", path_format("%s]>" HEAD UNIT("&e40;", "x") TAIL, entities.text).text);
    assert_refused(documents_of("a.tmx", PAIRED, .skips_broken = true), SNUG_INVALID, "entities expand too far");
}

TEST(all_memories_of_a_run_are_read_in_the_direction_of_the_first) {
    write_repeated("a.tmx", HEAD, UNIT("one", "eins"), 20000, TAIL);
    write_text("b.tmx",
               "<tmx><header srclang='de'/><body><tu>" VARIANT("de", "zwei") VARIANT("en", "two") "</tu>" TAIL);
    snug_ok("train --arch transformer-tiny --layers 1 --width 16 --heads 2 --context 8 --vocab-size 270 --data a.tmx "
            "--valid b.tmx --steps 1 --out run");
    assert_contains(read_file("run/data/valid-text-00000.tokens", NULL), "two\xFFzwei");
    assert_snug_says(2, "translates only into de", "translate --model run/model --target-language fr <a.tmx");
    assert_contains(read_file("run/model/tokenizer_config.json", NULL), "\"tgt_lang\": \"de\"");
}
