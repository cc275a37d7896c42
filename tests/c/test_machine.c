/* Limits are read from made-up /proc and /sys trees in the test's folder. */
#include <omp.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/folder.h"
#include "base/machine.h"
#include "support.h"

#define MIB(count) ((size_t)(count) << 20)

static void put(const char *folder, const char *name, const char *text) {
    qn_path path;
    assert_ok(qn_folder_make(folder, &test_error));
    assert_ok(qn_path_format(&path, &test_error, "%s/%s", folder, name));
    put_text(path.text, text);
}

/* 1000 MiB are available, and the process has 30, of which 20 are not files. */
static void put_process(const char *groups, const char *mounts) {
    put("proc", "meminfo", "MemTotal:  4096000 kB\nMemFree:  1 kB\nMemAvailable:    1024000 kB\n");
    put("proc/self", "status", "Name:\tquern\nVmHWM:\t 99999 kB\nVmRSS:\t   30720 kB\nRssAnon:\t   20480 kB\n");
    put("proc/self", "cgroup", groups);
    put("proc/self", "mountinfo", mounts);
}

static const char UNIFIED[] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                              "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

TEST(without_a_limit_memory_is_what_is_available_and_what_the_process_has) {
    assert_int_equal(qn_machine_free_memory_under("."), SIZE_MAX);
    assert_int_equal(qn_machine_processors_under(".", 8), 8);
    put_process("0::/job\n", UNIFIED);
    put("sys/fs/cgroup/job", "memory.max", "max\n");
    put("sys/fs/cgroup/job", "memory.current", "999999999999\n");
    put("sys/fs/cgroup/job", "cpu.max", "max 100000\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(1030));
    assert_int_equal(qn_machine_processors_under(".", 8), 8);
}

TEST(the_tightest_group_bounds_memory_less_what_others_hold) {
    put_process("0::/pod/job\n", UNIFIED);
    put("sys/fs/cgroup/pod/job", "memory.max", "524288000\n");
    put("sys/fs/cgroup/pod/job", "memory.current", "20971520\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(500));
    put("sys/fs/cgroup/pod/job", "memory.high", "419430400\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(400));
    put("sys/fs/cgroup/pod", "memory.max", "629145600\n");
    put("sys/fs/cgroup/pod", "memory.current", "524288000\n");
    put("sys/fs/cgroup/pod", "memory.stat", "file 314572800\ninactive_file 104857600\nactive_file 52428800\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(600 - (500 - 150 - 20)));
    put("sys/fs/cgroup", "memory.max", "104857600\n");
    put("sys/fs/cgroup", "memory.current", "209715200\n");
    assert_int_equal(qn_machine_free_memory_under("."), 0);
}

TEST(the_tightest_quota_bounds_processors_rounded_up) {
    put_process("0::/pod/job\n", UNIFIED);
    put("sys/fs/cgroup/pod/job", "cpu.max", "450000 100000\n");
    assert_int_equal(qn_machine_processors_under(".", 64), 5);
    assert_int_equal(qn_machine_processors_under(".", 4), 4);
    put("sys/fs/cgroup/pod", "cpu.max", "100000 50000\n");
    assert_int_equal(qn_machine_processors_under(".", 64), 2);
    put("sys/fs/cgroup", "cpu.max", "1000 100000\n");
    assert_int_equal(qn_machine_processors_under(".", 64), 1);
}

TEST(version_1_is_read_where_a_container_mounts_its_own_part) {
    put_process("5:cpuset:/other\n4:memory:/docker/a:b/job\n3:cpu,cpuacct:/docker/a:b\n0::/\n",
                "40 36 0:36 /docker/a:b /sys/my\\040memory rw - cgroup cgroup rw,memory\n"
                "41 36 0:37 /docker/a:b /sys/cpuset rw - cgroup cgroup rw,cpuset\n"
                "42 36 0:38 /docker/a:b /sys/cpu rw master:3 - cgroup cgroup rw,cpu,cpuacct\n");
    put("sys/my memory/job", "memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/cpu", "cpu.cfs_quota_us", "-1\n");
    put("sys/cpu", "cpu.cfs_period_us", "100000\n");
    put("sys/cpuset", "cpu.max", "1 1\n");
    put("sys", "memory.limit_in_bytes", "1\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(1030));
    assert_int_equal(qn_machine_processors_under(".", 8), 8);
    put("sys/cpu", "cpu.cfs_quota_us", "250000\n");
    assert_int_equal(qn_machine_processors_under(".", 8), 3);
    put("sys/my memory", "memory.limit_in_bytes", "524288000\n");
    put("sys/my memory", "memory.usage_in_bytes", "314572800\n");
    put("sys/my memory", "memory.stat",
        "inactive_file 0\nactive_file 0\ntotal_inactive_file 104857600\ntotal_active_file 10485760\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(500 - (300 - 110 - 20)));
    put("sys/my memory/job", "memory.stat", "hierarchical_memory_limit 209715200\n");
    assert_int_equal(qn_machine_free_memory_under("."), MIB(200));
}

TEST(groups_that_do_not_enclose_the_process_and_broken_lines_bound_nothing) {
    const char *const groups[] = {"0::/jobs\n", "0::/\n", "0::/job/../other\n", "0\n\n:\n", ""};
    put("sys/fs/cgroup", "memory.max", "1\n");
    put("sys/fs/cgroup", "cpu.max", "1 1\n");
    for (size_t i = 0; i < QN_COUNT(groups); i++) {
        put_process(groups[i], " - \n1 - cgroup\n1 2 - cgroup2\n30 22 0:26 /job /sys/fs/cgroup rw - cgroup2 none rw\n");
        assert_int_equal(qn_machine_free_memory_under("."), MIB(1030));
        assert_int_equal(qn_machine_processors_under(".", 8), 8);
    }
    put_process("0::/\n", UNIFIED);
    put("sys/fs/cgroup", "cpu.max", "5 0\n");
    assert_int_equal(qn_machine_processors_under(".", 8), 8);
    assert_int_equal(qn_machine_free_memory_under("."), 1);
}

TEST(resident_memory_follows_touched_pages_and_the_peak_stays) {
    size_t before = qn_machine_resident();
    char *pages = mmap(NULL, MIB(64), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    memset(pages, 1, MIB(64));
    assert_in_range(qn_machine_resident(), before + MIB(56), before + MIB(96));
    munmap(pages, MIB(64));
    assert_in_range(qn_machine_resident(), 1, before + MIB(32));
    assert_in_range(qn_machine_peak_resident(), before + MIB(56), before + MIB(128));
}

TEST(threads_follow_the_processors_unless_the_user_chose) {
    omp_set_num_threads(4000);
    setenv("OMP_NUM_THREADS", "4000", 1);
    assert_int_equal(qn_machine_default_threads(), 4000);
    unsetenv("OMP_NUM_THREADS");
    assert_in_range(qn_machine_default_threads(), 1, omp_get_num_procs());
}

TEST(a_path_that_does_not_exist_yet_has_its_parents_disk) {
    struct statvfs disk;
    assert_int_equal(statvfs(".", &disk), 0);
    put_text("file", "");
    const char *const paths[] = {".", "new", "new/deeper/", "file/below"};
    size_t free_bytes = disk.f_bavail * disk.f_frsize; /* others write meanwhile */
    for (size_t i = 0; i < QN_COUNT(paths); i++)
        assert_in_range(qn_machine_free_disk(paths[i]), free_bytes / 2, free_bytes * 2);
    assert_int_equal(qn_machine_free_disk("/proc/new"), SIZE_MAX);
    assert_true(qn_machine_is_in_memory("/dev/shm/new/deeper"));
    assert_false(qn_machine_is_in_memory("/proc/new"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(without_a_limit_memory_is_what_is_available_and_what_the_process_has),
        IN_FOLDER(the_tightest_group_bounds_memory_less_what_others_hold),
        IN_FOLDER(the_tightest_quota_bounds_processors_rounded_up),
        IN_FOLDER(version_1_is_read_where_a_container_mounts_its_own_part),
        IN_FOLDER(groups_that_do_not_enclose_the_process_and_broken_lines_bound_nothing),
        cmocka_unit_test(resident_memory_follows_touched_pages_and_the_peak_stays),
        cmocka_unit_test(threads_follow_the_processors_unless_the_user_chose),
        IN_FOLDER(a_path_that_does_not_exist_yet_has_its_parents_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
