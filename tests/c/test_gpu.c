/* What only a GPU has: memory of its own, queued work, reading ahead, and rougher products. */
#include "gpu.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "numbers.h"

static qn_device *gpu;

static int open_device(void **state) {
    (void)state;
    return !(gpu = open_gpu());
}

static int close_device(void **state) {
    (void)state;
    qn_device_close(gpu);
    return 0;
}

static QN_DEV float *uploaded(const float *values, size_t count) {
    float *buffer = gpu->alloc(gpu, count, sizeof(float));
    assert_non_null(buffer);
    gpu->upload(gpu, buffer, values, QN_F32, count);
    return buffer;
}

TEST(the_table_is_whole_and_passes_the_check) {
    void *entries[(sizeof *gpu - offsetof(qn_device, close)) / sizeof(void *)];
    memcpy(entries, (char *)gpu + offsetof(qn_device, close), sizeof entries);
    for (size_t i = 0; i < QN_COUNT(entries); i++) assert_non_null(entries[i]);
    assert_ok(qn_device_check(gpu, &test_error));
}

static void forget_gate(qn_device *device, float *y, qn_activation activation, qn_view gates, qn_view values,
                        size_t rows, size_t cols) {
    (void)device, (void)y, (void)activation, (void)gates, (void)values, (void)rows, (void)cols;
}

static void forget_moments(qn_device *device, double *sums, const float *x, size_t tokens, size_t width) {
    (void)device, (void)sums, (void)x, (void)tokens, (void)width;
}

static qn_device sound;

static qn_status forget_search(qn_device *device, const qn_packed *out, const float *w, const qn_scale_source *source,
                               qn_error *err) {
    return sound.quantize(device, out, w, &(qn_scale_source){.feedback = source->feedback}, err);
}

static qn_status forget_feedback(qn_device *device, const qn_packed *out, const float *w, const qn_scale_source *source,
                                 qn_error *err) {
    return sound.quantize(device, out, w, &(qn_scale_source){.search = source->search}, err);
}

/* Each fault comes earlier in the check than the one before it. */
TEST(the_check_finds_an_operation_that_is_wrong) {
    sound = *gpu;
    gpu->quantize = forget_feedback;
    assert_fails(qn_device_check(gpu, &test_error), QUERN_EINTERNAL, "GPTQ");
    gpu->quantize = forget_search;
    assert_fails(qn_device_check(gpu, &test_error), QUERN_EINTERNAL, "search");
    gpu->add_moments = forget_moments;
    assert_fails(qn_device_check(gpu, &test_error), QUERN_EINTERNAL, "sum");
    gpu->gate = forget_gate;
    assert_fails(qn_device_check(gpu, &test_error), QUERN_EINTERNAL, "forward pass");
}

/* More than all pinned pieces hold. */
enum { MANY = 700001 };

TEST(host_arguments_may_change_once_an_operation_has_returned) {
    float *host = qn_calloc(MANY, sizeof *host), *buffer = gpu->alloc(gpu, MANY, sizeof(float));
    for (size_t i = 0; i < MANY; i++) host[i] = (float)i;
    gpu->upload(gpu, buffer, host, QN_F32, MANY);
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < MANY; i++) host[i] = (int)(i % 4) == round ? -2 : 1;
        gpu->scale_columns(gpu, buffer, host, 1, MANY);
    }
    assert_ok(gpu->download(gpu, host, QN_F32, buffer, MANY, &test_error));
    for (size_t i = 0; i < MANY; i++) assert_true(host[i] == -2 * (float)i);
    gpu->release(gpu, buffer), free(host);
}

static uint16_t element_at(size_t index) { return qn_to_bf16((float)(index % 251)); }

/* The context is the first element that cannot be read. */
static qn_status read_elements(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    size_t end = *(const size_t *)context;
    if (first % QN_FEED_STEP || first + count > end) return qn_fail(err, QUERN_EIO, "element %zu", qn_max(first, end));
    for (size_t i = 0; i < count; i++) ((uint16_t *)to)[i] = element_at(first + i);
    return QUERN_OK;
}

static void assert_holds_the_elements(const QN_DEV float *buffer) {
    uint16_t *host = qn_calloc(MANY, sizeof *host);
    assert_ok(gpu->download(gpu, host, QN_BF16, buffer, MANY, &test_error));
    for (size_t i = 0; i < MANY; i++) assert_int_equal(host[i], element_at(i));
    free(host);
}

static const size_t SOUND = SIZE_MAX, ALSO_SOUND = SIZE_MAX - 1, BROKEN = 200000;
static qn_feed feed_of(const size_t *end) { return (qn_feed){read_elements, end, QN_BF16}; }

TEST(a_feed_is_widened_and_its_first_failure_reported) {
    float *buffer = gpu->alloc(gpu, MANY, sizeof(float));
    assert_fails(gpu->upload_feed(gpu, buffer, feed_of(&BROKEN), MANY, &test_error), QUERN_EIO, "element 200000");
    assert_fails(gpu->upload_feed(gpu, NULL, feed_of(&BROKEN), MANY, &test_error), QUERN_EIO, "element 200000");
    assert_ok(gpu->upload_feed(gpu, buffer, feed_of(&SOUND), MANY, &test_error));
    assert_holds_the_elements(buffer);
    gpu->release(gpu, buffer);
}

TEST(what_is_read_ahead_can_be_taken_once_unless_it_failed) {
    float *buffer = gpu->alloc(gpu, MANY, sizeof(float));
    gpu->read_ahead(gpu, feed_of(&BROKEN), MANY);
    gpu->read_ahead(gpu, feed_of(&SOUND), MANY);
    gpu->read_ahead(gpu, feed_of(&ALSO_SOUND), MANY); /* and is left for the device to drop */
    assert_true(gpu->take_ahead(gpu, buffer, &SOUND));
    assert_false(gpu->take_ahead(gpu, buffer, &SOUND));
    assert_false(gpu->take_ahead(gpu, buffer, &BROKEN));
    assert_holds_the_elements(buffer);
    gpu->release(gpu, buffer);
}

TEST(a_refused_buffer_is_no_failure_and_reading_ahead_gives_way) {
    size_t room = gpu->room(gpu), spare = 2 * (size_t)MANY - 1;
    assert_false(gpu->ran_out);
    assert_null(gpu->alloc(gpu, room + 1, 1));
    assert_true(gpu->ran_out);
    assert_null(gpu->alloc(gpu, SIZE_MAX / 2, 4));
    gpu->read_ahead(gpu, feed_of(&SOUND), MANY);
    assert_in_range(gpu->room(gpu), room - spare, room);
    float *all = gpu->alloc(gpu, room - spare, 1), last = 1;
    assert_non_null(all);
    assert_false(gpu->take_ahead(gpu, all, &SOUND));
    assert_ok(gpu->download(gpu, &last, QN_F32, all + (room - spare) / sizeof last - 1, 1, &test_error));
    assert_true(last == 0);
    gpu->release(gpu, all);
}

TEST(a_failed_operation_is_reported_by_the_next_download) {
    float value = 1, *buffer = uploaded(&value, 1);
    gpu->add_moments(gpu, (double *)buffer, buffer, 1, (size_t)1 << 40);
    gpu->soft_cap(gpu, buffer, 1, 1);
    assert_fails(gpu->download(gpu, &value, QN_F32, buffer, 1, &test_error), QUERN_ENOMEM, "GPU: out of memory");
    gpu->release(gpu, buffer);
}

/* A card may be more exact than it is asked to be. */
TEST(products_are_no_rougher_than_allowed) {
    enum { SIDE = 128, SQUARE = SIDE * SIDE };
    const double most[] = {[QN_EXACT] = 2e-5, [QN_FINE] = 2e-2, [QN_FITTING] = 2e-2, [QN_COARSE] = 2e-2};
    float *x = random_array(SQUARE), *got = random_array(SQUARE), *want = random_array(SQUARE);
    float *on_gpu = uploaded(x, SQUARE), *y = uploaded(x, SQUARE);
    gpu->host->linear(gpu->host, want, x, x, NULL, SIDE, SIDE, SIDE, false);
    for (int precision = QN_COARSE; precision >= QN_EXACT; precision--) {
        gpu->set_precision(gpu, (qn_precision)precision);
        gpu->linear(gpu, y, on_gpu, on_gpu, NULL, SIDE, SIDE, SIDE, false);
        assert_ok(gpu->download(gpu, got, QN_F32, y, SQUARE, &test_error));
        assert_all_near(got, want, SQUARE, most[precision]);
    }
    gpu->release(gpu, on_gpu), gpu->release(gpu, y);
    free(x), free(got), free(want);
}

/* The emulation's own checks must be able to fail. */
typedef enum { HOST_READS, HOST_POINTER, HOST_MATRIX, FREED_BUFFER, BEYOND_BUFFER, MISTAKES } mistake;

static void commit(mistake kind) {
    float host[4] = {0}, *buffer = uploaded(host, 4);
    if (kind == HOST_READS && !gpu->download(gpu, host, QN_F32, buffer, 4, &test_error))
        host[0] = *(volatile float *)buffer;
    if (kind == HOST_POINTER) gpu->blend(gpu, buffer, 1, host, 1, 4);
    if (kind == HOST_MATRIX) gpu->linear(gpu, buffer, host, host, NULL, 2, 2, 2, false);
    if (kind == BEYOND_BUFFER) gpu->clamp(gpu, buffer + 1, buffer, 1, 1, 4);
    gpu->release(gpu, buffer);
    if (kind == FREED_BUFFER) gpu->soft_cap(gpu, buffer, 1, 4);
    gpu->room(gpu);
}

TEST(the_emulation_ends_a_process_that_mixes_up_its_memory) {
    if (!is_emulated(gpu)) skip();
    for (mistake kind = 0; kind <= MISTAKES; kind++) {
#ifdef __clang__
        if (kind == HOST_POINTER || kind == FREED_BUFFER) continue;
#endif
        pid_t child = fork();
        if (!child) {
            signal(SIGSEGV, SIG_DFL);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            close(STDERR_FILENO);
            commit(kind);
            _exit(0);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status == 0, kind == MISTAKES);
    }
}

#define ON_GPU(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_GPU(the_emulation_ends_a_process_that_mixes_up_its_memory), /* first, before there are threads */
        ON_GPU(the_table_is_whole_and_passes_the_check),
        ON_GPU(the_check_finds_an_operation_that_is_wrong),
        ON_GPU(host_arguments_may_change_once_an_operation_has_returned),
        ON_GPU(a_feed_is_widened_and_its_first_failure_reported),
        ON_GPU(what_is_read_ahead_can_be_taken_once_unless_it_failed),
        ON_GPU(a_refused_buffer_is_no_failure_and_reading_ahead_gives_way),
        ON_GPU(a_failed_operation_is_reported_by_the_next_download),
        ON_GPU(products_are_no_rougher_than_allowed),
    };
    setenv("QUERN_CUDA_MIB", "32", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
