/* Reduces language codes to ISO 639-1, and compares their regions and scripts. */
#include "base/language_code.h"

#include "base/names.h"

#include <ctype.h>
#include <string.h>

/* The three-letter codes of ISO 639-2 that have two-letter ones. The members of a macrolanguage that NLLB and OPUS-MT
 * use for the whole, such as arb for Arabic, are listed too. */
static const char three_letter_codes[] =
    "aar:aa abk:ab afr:af aka:ak alb:sq als:sq amh:am ara:ar arb:ar arg:an arm:hy asm:as ava:av ave:ae aym:ay ayr:ay "
    "aze:az azj:az bak:ba bam:bm baq:eu bel:be ben:bn bih:bh bis:bi bod:bo bos:bs bre:br bul:bg bur:my cat:ca ces:cs "
    "cha:ch che:ce chi:zh chu:cu chv:cv cmn:zh cor:kw cos:co cre:cr cym:cy cze:cs dan:da deu:de div:dv dut:nl dzo:dz "
    "ekk:et ell:el eng:en epo:eo est:et eus:eu ewe:ee fao:fo fas:fa fij:fj fin:fi fra:fr fre:fr fry:fy ful:ff fuv:ff "
    "gaz:om geo:ka ger:de gla:gd gle:ga glg:gl glv:gv gre:el grn:gn guj:gu hat:ht hau:ha heb:he her:hz hin:hi hmo:ho "
    "hrv:hr hun:hu hye:hy ibo:ig ice:is ido:io iii:ii iku:iu ile:ie ina:ia ind:id ipk:ik isl:is ita:it jav:jv jpn:ja "
    "kal:kl kan:kn kas:ks kat:ka kau:kr kaz:kk khk:mn khm:km kik:ki kin:rw kir:ky kmr:ku knc:kr kom:kv kon:kg kor:ko "
    "kua:kj kur:ku lao:lo lat:la lav:lv lim:li lin:ln lit:lt ltz:lb lub:lu lug:lg lvs:lv mac:mk mah:mh mal:ml mao:mi "
    "mar:mr may:ms mkd:mk mlg:mg mlt:mt mon:mn mri:mi msa:ms mya:my nau:na nav:nv nbl:nr nde:nd ndo:ng nep:ne nld:nl "
    "nno:nn nob:no nor:no npi:ne nya:ny oci:oc oji:oj ori:or orm:om ory:or oss:os pan:pa pbt:ps per:fa pes:fa pli:pi "
    "plt:mg pol:pl por:pt pus:ps que:qu quy:qu roh:rm ron:ro rum:ro run:rn rus:ru sag:sg san:sa sin:si slk:sk slo:sk "
    "slv:sl sme:se smo:sm sna:sn snd:sd som:so sot:st spa:es sqi:sq srd:sc srp:sr ssw:ss sun:su swa:sw swe:sv swh:sw "
    "tah:ty tam:ta tat:tt tel:te tgk:tg tgl:tl tha:th tib:bo tir:ti ton:to tsn:tn tso:ts tuk:tk tur:tr twi:tw uig:ug "
    "ukr:uk urd:ur uzb:uz uzn:uz ven:ve vie:vi vol:vo wel:cy wln:wa wol:wo xho:xh ydd:yi yid:yi yor:yo zha:za zho:zh "
    "zsm:ms zul:zu ";

static struct label lower_case(const char *text, size_t length) {
    struct label lower = format_label("%.*s", (int)length, text);
    for (char *at = lower.text; *at; at++) {
        *at = (char)tolower((unsigned char)*at);
    }
    return lower;
}

struct label language_of_code(const char *code) {
    struct label language = lower_case(code, strcspn(code, "-_"));
    const char *entry =
        strlen(language.text) == 3 ? strstr(three_letter_codes, format_label("%s:", language.text).text) : NULL;
    return entry                              ? format_label("%.2s", entry + strlen("deu:"))
           : strcmp(language.text, "nb") == 0 ? format_label("no")
                                              : language;
}

/* The first subtag after the language. A region of Chinese stands for the script that is written there. */
static struct label variant_of(const char *code) {
    const char *rest = code + strcspn(code, "-_");
    rest += *rest != '\0';
    struct label variant = lower_case(rest, strcspn(rest, "-_"));
    if (strcmp(language_of_code(code).text, "zh") != 0 || strlen(variant.text) != 2) {
        return variant;
    }
    return format_label("%s", strstr("tw hk mo", variant.text) ? "hant" : "hans");
}

enum language_match language_codes_match(const char *first, const char *second) {
    if (strcmp(language_of_code(first).text, language_of_code(second).text) != 0) {
        return MATCH_NONE;
    }
    return name_distance(first, second) == 0                              ? MATCH_EXACT
           : strcmp(variant_of(first).text, variant_of(second).text) == 0 ? MATCH_VARIANT
                                                                          : MATCH_LANGUAGE;
}
