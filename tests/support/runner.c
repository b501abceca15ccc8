/* The main function of a test program. */
#include "support/testing.h"

static struct CMUnitTest tests[64];
static int test_count;

static int set_up(void **state) {
    (void)state;
    return !scratch_enter();
}

static int tear_down(void **state) {
    (void)state;
    return !scratch_leave();
}

void enter_test(const char *name, CMUnitTestFunction function) {
    if (test_count == COUNT_OF(tests)) {
        abort();
    }
    tests[test_count++] = (struct CMUnitTest){name, function, set_up, tear_down};
}

/* An argument, with * for any text, picks the tests to run. */
int main(int count, char **words) {
    cmocka_set_test_filter(count > 1 ? words[1] : NULL);
    return _cmocka_run_group_tests(path_name(words[0]), tests, (size_t)test_count, NULL, NULL) != 0;
}
