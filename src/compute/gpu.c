/* Finding a GPU and the CUDA module. The driver is asked first, since the module's libraries are large. Neither is
 * ever unloaded: both keep threads and handlers for the process's exit. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/folder.h"
#include "compute/module.h"

typedef int driver_start(unsigned flags), driver_count(int *count);

enum { NO_DEVICE = 100, STUB_DRIVER = 34 }; /* of the driver's results */

static qn_status probe_driver(qn_error *err) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    driver_start *start = driver ? (driver_start *)dlsym(driver, "cuInit") : NULL;
    driver_count *count = driver ? (driver_count *)dlsym(driver, "cuDeviceGetCount") : NULL;
    int cards = 0, result = start && count ? start(0) : STUB_DRIVER;
    if (result == STUB_DRIVER) return qn_fail(err, QUERN_EUNSUPPORTED, "there is no NVIDIA driver (libcuda.so.1)");
    if (!result) result = count(&cards);
    if (result && result != NO_DEVICE)
        return qn_fail(err, QUERN_EIO, "the NVIDIA driver does not start (error %d)", result);
    return cards ? QUERN_OK : qn_fail(err, QUERN_EUNSUPPORTED, "the NVIDIA driver shows no GPU");
}

/* Of the program or shared library that this code is in. */
static char *own_folder(void) {
    Dl_info info;
    struct link_map *map = NULL;
    bool in_library = dladdr1((void *)own_folder, &info, (void **)&map, RTLD_DL_LINKMAP) && map && *map->l_name;
    char *path = realpath(in_library ? map->l_name : "/proc/self/exe", NULL);
    if (path) *strrchr(path, '/') = '\0';
    return path;
}

static qn_status find_module(qn_path *path, qn_error *err) {
    static const char *const beside[] = {".", "quern", QN_BIN_TO_MODULES};
    const char *named = secure_getenv("QUERN_CUDA_MODULE");
    if (named && *named)
        return *named == '/' ? qn_path_format(path, err, "%s", named)
                             : qn_fail(err, QUERN_EINPUT, "QUERN_CUDA_MODULE is not an absolute path");
    char *folder = own_folder();
    bool found = false;
    for (size_t i = 0; folder && !found && i < QN_COUNT(beside); i++)
        found = !qn_path_format(path, err, "%s/%s/" QN_CUDA_MODULE_FILE, folder, beside[i]) && qn_is_file(path->text);
    free(folder);
    if (found) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "there is a GPU, but this quern lacks " QN_CUDA_MODULE_FILE
                   ", which is built where the CUDA toolkit is installed (QUERN_CUDA_MODULE can name its file)");
}

qn_status qn_device_open_gpu(qn_device **out, qn_device *cpu, qn_error *err) {
    qn_path path;
    qn_status rc = probe_driver(err);
    if (rc || (rc = find_module(&path, err))) return rc;
    void *library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!library) return qn_fail(err, QUERN_EINPUT, "the CUDA module does not load (%s)", dlerror());
    const qn_gpu_module *module = dlsym(library, QN_CUDA_MODULE_SYMBOL);
    if (!module || module->table_size != sizeof(qn_device) || strcmp(module->release, QUERN_VERSION) != 0)
        return qn_fail(err, QUERN_EINPUT, "%s is not the CUDA module of quern " QUERN_VERSION, path.text);
    return module->open(out, cpu, err);
}
